"""COCO's greedy matching of one image's detections to its true boxes, at every IoU threshold.

pycocotools compares each detection with each box in Python, which takes minutes on a large test
set. This walks only the pairs that overlap enough to match, and gives the same answers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pycocotools import mask

THRESHOLDS = np.linspace(0.5, 0.95, 10)
FALSE_ALARM, HIT, IGNORED = 0, 1, 2
PAIRS_AT_ONCE = 2**22


def overlaps(boxes: ArrayLike, truths: ArrayLike, crowd: Sequence[bool]) -> NDArray[Any]:
    """Return (boxes, truths) IoUs; against a crowd, the share of the box that lies inside it."""
    tables = [np.array(each, float).reshape(-1, 4) for each in (boxes, truths)]
    for table in tables:
        table[:, 2:] -= table[:, :2]
    return np.reshape(mask.iou(*tables, list(map(int, crowd))), (len(tables[0]), len(tables[1])))


def match(
    boxes: NDArray[Any],
    labels: NDArray[Any],
    truths: ArrayLike,
    true_labels: Sequence[int],
    crowd: Sequence[bool],
) -> NDArray[np.uint8]:
    """Give each detection, best first, a verdict at each threshold: (detections, thresholds)."""
    verdicts = np.full((len(boxes), len(THRESHOLDS)), FALSE_ALARM, np.uint8)
    if not len(crowd):
        return verdicts
    # Sets of thresholds are the bits of an integer.
    taken, hits, step = [0] * len(crowd), [0] * len(boxes), max(PAIRS_AT_ONCE // len(crowd), 1)
    for start in range(0, len(boxes), step):
        rows = slice(start, start + step)
        table = overlaps(boxes[rows], truths, crowd) * np.equal.outer(labels[rows], true_labels)
        in_crowd = table[:, np.array(crowd, bool)].max(1, initial=0)
        verdicts[rows][in_crowd[:, None] >= THRESHOLDS] = IGNORED
        found, true = np.nonzero((table >= THRESHOLDS[0]) & np.logical_not(crowd))
        # Each detection tries its nearest box first, and the later of two equal ones.
        order = np.lexsort((-true, -table[found, true], found))
        found, true = found[order], true[order]
        reached = 2 ** np.searchsorted(THRESHOLDS, table[found, true], "right") - 1
        for i, j, bits in zip(
            (found + start).tolist(), true.tolist(), reached.tolist(), strict=True
        ):
            won = bits & ~hits[i] & ~taken[j]
            hits[i] |= won
            taken[j] |= won
    verdicts[np.array(hits, int)[:, None] >> np.arange(len(THRESHOLDS)) & 1 == 1] = HIT
    return verdicts
