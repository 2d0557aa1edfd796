"""Cutting a sequence into batches."""

from collections.abc import Sequence


def batches[T](items: Sequence[T], size: int) -> list[Sequence[T]]:
    """Return consecutive slices of ``size`` items; the last may be shorter."""
    return [items[start : start + size] for start in range(0, len(items), size)]
