from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import fsrs
from fsrs.data.scenes import Object
from fsrs.errors import FsrsError
from fsrs.harness.average_precision import score_classes
from fsrs.harness.detection_metrics import episode_scores
from tests.helpers import coco, found, grid, scene, write

BOX, MISS = (0, 0, 20, 20), (900, 900, 920, 920)


def one_class(boxes, *detections):
    truth = [Object("a", box) for box in boxes]
    return score_classes(["a"], [truth], [found(*((*each, 0) for each in detections))])["a"]


def test_hit_miss_hit_of_three():
    # Precision is 1 up to recall 1/3 (four of the 11 points), then 2/3 up to 2/3 (three more).
    boxes = grid(3)
    score = one_class(boxes, (boxes[0], 0.9), (MISS, 0.8), (boxes[1], 0.4))
    assert score.ap50 == pytest.approx(100 * (4 + 3 * 2 / 3) / 11)
    assert (score.truths, score.hits, score.false_alarms) == (3, 1, 1)


def test_a_duplicate_is_a_false_alarm():
    boxes = grid(2)
    score = one_class(boxes, (boxes[0], 0.9), (boxes[0], 0.8), (boxes[1], 0.7))
    assert score.ap50 == pytest.approx(100 * (6 + 5 * 2 / 3) / 11)


@pytest.mark.parametrize(
    ("height", "ap50", "coco_ap"), [(9.9, 0, 0), (10, 100, 10), (15.5, 100, 60)]
)
def test_overlap_thresholds(height, ap50, coco_ap):
    score = one_class([BOX], ((0, 0, 20, height), 1))
    assert (score.ap50, score.coco_ap) == pytest.approx((ap50, coco_ap))


@pytest.mark.parametrize("hits", range(1, 11))
def test_a_recall_of_exactly_some_tenths_counts(hits):
    score = one_class(grid(10), *((box, 1) for box in grid(hits)))
    assert score.ap50 == pytest.approx(100 * (hits + 1) / 11)


@given(st.lists(st.booleans(), max_size=25), st.integers(1, 5))
def test_any_ranking_agrees_with_the_definition(outcomes, missed):
    boxes = grid(len(outcomes) + missed)[: sum(outcomes) + missed]
    unclaimed = iter(boxes)
    ranked = [(next(unclaimed) if hit else MISS, 1 - i / 100) for i, hit in enumerate(outcomes)]
    hits = [sum(outcomes[: i + 1]) for i in range(len(outcomes))]
    curve = [(Fraction(h, len(boxes)), h / (i + 1)) for i, h in enumerate(hits)]
    best = [max([p for r, p in curve if r >= Fraction(t, 10)], default=0) for t in range(11)]
    assert one_class(boxes, *ranked[::-1]).ap50 == pytest.approx(100 * sum(best) / 11)


@pytest.mark.parametrize("count", [1, 150, 1100])
def test_pitfalls_1_and_2_no_cap_lowers_a_dense_scene(count):
    score = one_class(grid(count), *((box, 0.9) for box in grid(count)))
    assert (score.ap50, score.coco_ap) == (100, 100)


def test_pitfalls_3_and_5_ids_from_zero_and_no_info_key():
    truth = coco([scene("a", "ship")], ["ship", "absent"])
    detections = [truth["annotations"][0] | {"score": 1}]
    result = fsrs.score(write("truth.json", truth), write("found.json", detections))
    assert (result["ap50"], result["classes"]) == (100, {"ship": 100, "absent": None})


def test_pitfall_4_no_detections():
    truth = write("truth.json", coco([scene("a", "ship")], ["ship"]))
    result = fsrs.score(truth, write("found.json", []))
    assert (result["ap50"], result["precision"], result["recall"], result["f1"]) == (0, None, 0, 0)


def test_pitfall_10_a_detection_on_an_empty_image_is_a_false_alarm():
    detections = [found((BOX, 0.6, 0)), found((BOX, 0.9, 0))]
    assert score_classes(["a"], [[Object("a", BOX)], []], detections)["a"].ap50 == 50


@pytest.mark.parametrize("classes", ["abc", "bac", "cab"])
def test_pitfall_24_class_order_does_not_matter(classes):
    truth = [Object(name, box) for name, box in zip("abc", grid(3), strict=True)]
    scores = episode_scores(classes, ["b"], [truth], [found((grid(3)[1], 1, classes.index("b")))])
    assert (scores["nap"], scores["bap"], scores["ap/b"]) == (100, 0, 100)
    assert (scores["precision"], scores["recall"], scores["f1"]) == pytest.approx(
        (100, 100 / 3, 50)
    )
    assert (scores["novel_f1"], scores["recall@100"]) == (100, None)


def test_a_crowd_is_neither_hit_nor_miss():
    truth = [Object("a", BOX), Object("a", (100, 100, 300, 300), crowd=True)]
    score = score_classes(["a"], [truth], [found(((110, 110, 130, 130), 1, 0), (BOX, 0.9, 0))])["a"]
    assert (score.ap50, score.truths, score.hits, score.false_alarms) == (100, 1, 1, 0)


def test_proposal_recall_by_hand():
    boxes = grid(4)
    proposals = [MISS] * 1200
    proposals[99], proposals[100], proposals[999], proposals[1000] = boxes
    truth = [[Object(name, box) for name, box in zip("abab", boxes, strict=True)], []]
    scores = episode_scores("ab", ["b"], truth, [found(proposals=proposals), found(proposals=[])])
    assert [scores[f"recall@{n}"] for n in (100, 300, 1000)] == [25, 50, 75]
    assert [scores[f"novel_recall@{n}"] for n in (100, 300, 1000)] == [0, 50, 50]


def test_coco_ap_equals_stock_pycocotools_on_a_real_file(real):
    path = real("samples/nwpu-coco.json")
    truth, rng = COCO(path), np.random.default_rng(0)
    detections = [
        {key: each[key] for key in ("image_id", "category_id")}
        | {"bbox": np.abs(each["bbox"] + rng.normal(0, 5, 4)).tolist(), "score": rng.random()}
        for each in truth.dataset["annotations"]
    ]
    result = fsrs.score(path, write("found.json", detections))
    for each in truth.dataset["annotations"]:
        each["id"] += 1
    truth.createIndex()
    stock = COCOeval(truth, truth.loadRes(detections), "bbox")
    stock.evaluate()
    stock.accumulate()
    stock.summarize()
    assert [result["coco_ap"], result["coco_ap50"]] == pytest.approx(100 * stock.stats[:2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 5}, "image_id 5"),
        ({"category_id": 1}, "category_id 1"),
        ({"score": None}, "score"),
        ({"bbox": [5, 5, -1, 2]}, "width, height"),
    ],
)
def test_detections_that_do_not_fit_are_refused(change, message):
    truth = coco([scene("a", "ship")], ["ship"])
    detections = [truth["annotations"][0] | {"score": 1} | change]
    with pytest.raises(FsrsError, match=message):
        fsrs.score(write("truth.json", truth), write("found.json", detections))
