"""Average precision, precision and recall of each class, through pycocotools."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fsrs.data.detections import Detections
from fsrs.data.scenes import Object

CONFIDENT = 0.5
"""The score from which a detection counts for precision, recall and F1, and is drawn."""

# COCO's own recall grid has 0.7000000000000001, which seven hits in ten would miss.
_TENTHS = np.arange(11) / 10
_HUNDREDTHS = np.linspace(0, 1, 101)
_RECALLS = np.union1d(_TENTHS, _HUNDREDTHS)


@dataclass(frozen=True)
class ClassScore:
    """One class's result. The APs are percentages, and None if it has no true box.

    Attributes:
        ap50: 11-point AP at IoU 0.5.
        coco_ap50: 101-point AP at IoU 0.5.
        coco_ap: 101-point AP, averaged over IoU 0.5 to 0.95.
        truths: True boxes.
        hits: Confident detections that match one at IoU 0.5.
        false_alarms: Confident detections that do not.
    """

    ap50: float | None
    coco_ap50: float | None
    coco_ap: float | None
    truths: int
    hits: int
    false_alarms: int


def score_classes(
    classes: Sequence[str], truth: Sequence[Sequence[Object]], found: Sequence[Detections]
) -> dict[str, ClassScore]:
    """Score each image's detections against its objects. No detection is left out."""
    label = {name: index for index, name in enumerate(classes)}
    objects = [
        _annotation(image, label[each.name], each.box, iscrowd=int(each.crowd))
        for image, image_objects in enumerate(truth)
        for each in image_objects
    ]
    detections = [
        _annotation(image, index, box, score=score)
        for image, each in enumerate(found)
        for index, box, score in zip(
            each.labels.tolist(), each.boxes.tolist(), each.scores.tolist(), strict=True
        )
    ]
    with redirect_stdout(io.StringIO()):
        sets = (_coco(each, len(truth), len(classes)) for each in (objects, detections))
        evaluation = COCOeval(*sets, iouType="bbox")
        evaluation.params.recThrs = _RECALLS
        evaluation.params.areaRng = [[-np.inf, np.inf]]
        evaluation.params.areaRngLbl = ["all"]
        evaluation.params.maxDets = [max(len(detections), 1)]
        evaluation.evaluate()
        evaluation.accumulate()

    counts = np.zeros((len(classes), 3), int)
    for cell in filter(None, evaluation.evalImgs):
        counted = (np.array(cell["dtScores"]) >= CONFIDENT) & ~cell["dtIgnore"][0].astype(bool)
        hits = (cell["dtMatches"][0][counted] > 0).sum()
        counts[cell["category_id"]] += (cell["gtIgnore"] == 0).sum(), hits, counted.sum() - hits

    scores = {}
    for index, name in enumerate(classes):
        precision = 100 * evaluation.eval["precision"][:, :, index, 0, 0]
        coco = precision[:, np.isin(_RECALLS, _HUNDREDTHS)]
        curves = precision[0, np.isin(_RECALLS, _TENTHS)], coco[0], coco
        # pycocotools pads its divisions with an epsilon, so a perfect score is a hair under 100.
        ap50, coco_ap50, coco_ap = (
            round(float(curve.mean()), 10) if counts[index, 0] else None for curve in curves
        )
        scores[name] = ClassScore(ap50, coco_ap50, coco_ap, *counts[index].tolist())
    return scores


def _annotation(image: int, label: int, box: Sequence[float], **extra: float) -> dict[str, Any]:
    left, top, right, bottom = box
    bbox = [left, top, right - left, bottom - top]
    return {"image_id": image, "category_id": label, "bbox": bbox, "area": 0, **extra}


def _coco(annotations: list[dict[str, Any]], images: int, classes: int) -> Any:
    """Index annotations directly: ``loadRes`` fails without detections or an ``info`` key."""
    coco = COCO()
    coco.dataset = {
        "images": [{"id": index} for index in range(images)],
        "categories": [{"id": index} for index in range(classes)],
        # Ids start at 1, because pycocotools takes 0 for "unmatched".
        "annotations": [each | {"id": number} for number, each in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco
