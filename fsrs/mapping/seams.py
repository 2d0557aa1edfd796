"""Merging the detections of overlapping tiles."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from fsrs.data.detections import Detections
from fsrs.data.windows import Size, Window, areas

SAME_IOU = 0.4
"""Two tiles have seen one object if their boxes agree this well, within the ground they share."""

type Boxes = NDArray[Any]
type Place = tuple[int, int]
"""A tile's row and column. Only tiles that touch in this grid overlap."""


class Tile(NamedTuple):
    """A window, and its detections in the scene's pixels."""

    window: Window
    found: Detections


def merge(tiles: Mapping[Place, Tile], size: Size, margin: float) -> Detections:
    """Give each object one box. Boxes of one tile are never joined by their overlap.

    An object takes the best box that shows it whole, or else the union of its pieces. A piece is
    dropped if a neighbour saw all of its ground, and found nothing there.

    Args:
        tiles: What each tile found.
        size: The scene's size.
        margin: A box this near a seam is a piece.
    """
    cut = {at: ~_within(tile.found.boxes, tile.window, size, margin) for at, tile in tiles.items()}
    objects = DisjointSet((at, index) for at in tiles for index in range(len(cut[at])))
    overruled = set()
    for one, other in _neighbours(tiles):
        for index, match in _matches(tiles[one], tiles[other]):
            objects.merge((one, index), (other, match))
        for at, judge in ((one, other), (other, one)):
            seen = _within(tiles[at].found.boxes, tiles[judge].window, size, margin)
            overruled |= {(at, index) for index in np.flatnonzero(cut[at] & seen).tolist()}
    rows, tables = [], {at: tile.found.table() for at, tile in tiles.items()}
    for members in objects.subsets():
        if len(members) == 1 and members <= overruled:
            continue
        whole = [(at, index) for at, index in members if not cut[at][index]]
        own = np.array([tables[at][index] for at, index in sorted(whole or members)])
        best = own[own[:, 4].argmax()]
        rows.append(best if whole else [*own[:, :2].min(0), *own[:, 2:4].max(0), *best[4:]])
    found = Detections.from_table(rows, capped=any(each.found.capped for each in tiles.values()))
    return found.where(np.lexsort((found.boxes[:, 0], found.boxes[:, 1], -found.scores)))


def _neighbours(tiles: Mapping[Place, Tile]) -> Iterator[tuple[Place, Place]]:
    for row, column in tiles:
        for down, across in ((0, 1), (1, -1), (1, 0), (1, 1)):
            if (row + down, column + across) in tiles:
                yield (row, column), (row + down, column + across)


def _within(boxes: Boxes, window: Window, size: Size, margin: float) -> NDArray[np.bool_]:
    """Flag the boxes that keep clear of those edges of a window that are not the scene's."""
    low, high = np.array(window[:2]), np.array(window[2:])
    clear_low = (boxes[:, :2] > low + margin) | (low == 0)
    clear_high = (boxes[:, 2:] < high - margin) | (high == size)
    return (clear_low & clear_high).all(1)


def _matches(one: Tile, other: Tile) -> Iterator[tuple[int, int]]:
    """Pair two tiles' boxes of one class, best first and each once."""
    low = np.maximum(one.window[:2], other.window[:2])
    high = np.minimum(one.window[2:], other.window[2:])
    a, b = (tile.found.boxes.clip([*low, *low], [*high, *high]) for tile in (one, other))
    rows, columns = (np.flatnonzero(areas(each)) for each in (a, b))
    a, b = a[rows, None], b[columns]
    shared = (np.minimum(a[..., 2:], b[:, 2:]) - np.maximum(a[..., :2], b[:, :2])).clip(0).prod(2)
    iou = shared / (areas(a) + areas(b) - shared)
    iou *= one.found.labels[rows, None] == other.found.labels[columns]
    pairs = np.argwhere(iou >= SAME_IOU)
    for row, column in pairs[np.argsort(-iou[*pairs.T], kind="stable")].tolist():
        if iou[row, column]:
            iou[row], iou[:, column] = 0, 0
            yield int(rows[row]), int(columns[column])
