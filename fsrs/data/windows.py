"""Rectangles of pixels, and how they cover a scene."""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

type Size = tuple[int, int]
"""A width and a height."""


class Window(NamedTuple):
    """A rectangle's edges, in its scene's pixels."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> Size:
        return self.right - self.left, self.bottom - self.top

    @property
    def slices(self) -> tuple[slice, slice]:
        """The index of its rows and its columns in an array."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def holds(self, other: Window) -> bool:
        """Tell whether another window lies wholly in this one."""
        across = self.left <= other.left and other.right <= self.right
        return across and self.top <= other.top and other.bottom <= self.bottom

    @classmethod
    def around(cls, box: tuple[float, ...], size: Size) -> Window:
        """Return the pixels that a box touches in an image of some size."""
        left, top = (max(math.floor(edge), 0) for edge in box[:2])
        return cls(left, top, min(math.ceil(box[2]), size[0]), min(math.ceil(box[3]), size[1]))

    @classmethod
    def centred(cls, box: tuple[float, ...], side: int, size: Size) -> Window:
        """Return a square about a box's centre, moved or cut to fit into an image."""
        left, top = (
            max(min(round((box[axis] + box[axis + 2] - side) / 2), size[axis] - side), 0)
            for axis in (0, 1)
        )
        return cls(left, top, min(left + side, size[0]), min(top + side, size[1]))


def areas(boxes: NDArray[Any]) -> NDArray[Any]:
    """Measure (..., 4) rectangles, given by their edges."""
    return (boxes[..., 2:] - boxes[..., :2]).prod(-1)


class Tiling(NamedTuple):
    """The side of a square patch, and the least that neighbours overlap, in pixels."""

    side: int
    overlap: int


def windows(width: int, height: int, tiling: Tiling) -> list[Window]:
    """Cover a scene row by row. The last patch of a row or a column moves back to fit."""
    side = tiling.side

    def starts(length: int) -> list[int]:
        last = max(length - side, 0)
        return [*range(0, last, side - tiling.overlap), last]

    return [
        Window(left, top, min(left + side, width), min(top + side, height))
        for top in starts(height)
        for left in starts(width)
    ]


def even_spans(length: int, tiling: Tiling) -> list[range]:
    """Cover a length with the fewest spans, all equal and no longer than they need be."""
    count = max(math.ceil((length - tiling.overlap) / (tiling.side - tiling.overlap)), 1)
    side = math.ceil((length + tiling.overlap * (count - 1)) / count)
    starts = (number * (length - side) // max(count - 1, 1) for number in range(count))
    return [range(start, start + side) for start in starts]
