"""Cutting a sequence into batches."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def batches(items: Sequence[T], size: int) -> list[Sequence[T]]:
    """Return consecutive slices of ``size`` items; the last may be shorter."""
    return [items[start : start + size] for start in range(0, len(items), size)]
