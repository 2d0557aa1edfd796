"""The matching against pycocotools' own, end to end."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fsrs.data.scenes import Object
from fsrs.harness import matching
from fsrs.harness.average_precision import score_classes
from fsrs.seeds import generator
from tests.helpers import found


def as_coco(rows):
    coco = COCO()
    annotations = [
        {"id": n, "image_id": i, "category_id": c, "bbox": [x, y, r - x, b - y], "area": 1} | extra
        for n, (i, c, (x, y, r, b), extra) in enumerate(rows, 1)
    ]
    lists = {"images": [{"id": i} for i in range(3)], "categories": [{"id": 0}, {"id": 1}]}
    coco.dataset = lists | {"annotations": annotations}
    coco.createIndex()
    return coco


@settings(max_examples=150)
@given(seed=st.integers(0, 10**6), pairs=st.sampled_from([1, 2**22]))
def test_crowded_scenes_with_ties_score_as_in_pycocotools(seed, pairs):
    rng = generator(seed)

    def boxes(count):
        """Small whole numbers, so that overlaps tie and fall exactly on thresholds."""
        corners = rng.integers(3, size=(count, 2))
        return np.hstack([corners, corners + rng.integers(3, 7, size=(count, 2))]).tolist()

    truth = [
        [Object("ab"[rng.integers(2)], box, rng.random() < 0.15) for box in boxes(rng.integers(9))]
        for _ in range(3)
    ]
    rows = [
        [(box, rng.integers(1, 6) / 5, int(rng.integers(2))) for box in boxes(rng.integers(1, 14))]
        for _ in range(3)
    ]
    true = [
        (i, "ab".index(o.name), o.box, {"iscrowd": int(o.crowd)})
        for i in range(3)
        for o in truth[i]
    ]
    given_ = [(i, c, box, {"score": s}) for i in range(3) for box, s, c in rows[i]]
    theirs = COCOeval(as_coco(true), as_coco(given_), "bbox")
    theirs.evaluate()
    theirs.accumulate()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matching, "PAIRS_AT_ONCE", pairs)
        ours = score_classes("ab", truth, [found(*each) for each in rows])
    for label, score in enumerate(ours.values()):
        precision = 100 * theirs.eval["precision"][:, :, label, 0, -1]
        expected = (precision.mean(), precision[0].mean()) if score.truths else (None, None)
        assert (score.coco_ap, score.coco_ap50) == pytest.approx(expected)
