"""One value where the Python API takes several."""

from collections.abc import Sequence
from typing import Any


def listed(values: Sequence[Any] | int) -> Sequence[Any]:
    """Wrap a lone name or number, so that a name is never read letter by letter."""
    return [values] if isinstance(values, str | int) else values
