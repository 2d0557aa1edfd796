"""Average precision, precision and recall of each class, through pycocotools."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools.cocoeval import COCOeval

from fsrs.data.detections import Detections
from fsrs.data.scenes import Object
from fsrs.harness.matching import FALSE_ALARM, HIT, IGNORED, THRESHOLDS, match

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
    truths = np.zeros(len(classes), int)
    parts = [(np.zeros(0), np.zeros(0, int), np.zeros((0, len(THRESHOLDS)), np.uint8))]
    for objects, each in zip(truth, found, strict=True):
        order = np.argsort(-each.scores, kind="stable")
        true_labels, crowd = [label[o.name] for o in objects], [o.crowd for o in objects]
        np.add.at(truths, [label[o.name] for o in objects if not o.crowd], 1)
        boxes, labels = each.boxes[order], each.labels[order]
        verdicts = match(boxes, labels, [o.box for o in objects], true_labels, crowd)
        parts.append((each.scores[order], labels, verdicts))
    scores, labels, verdicts = map(np.concatenate, zip(*parts, strict=True))
    return {
        name: _score(scores[labels == index], verdicts[labels == index], int(truths[index]))
        for name, index in label.items()
    }


def _score(scores: NDArray[Any], verdicts: NDArray[Any], truths: int) -> ClassScore:
    confident = verdicts[scores >= CONFIDENT, 0]
    counts = truths, int((confident == HIT).sum()), int((confident == FALSE_ALARM).sum())
    if not truths:
        return ClassScore(None, None, None, *counts)
    precision = 100 * _precision(scores, verdicts, truths)
    coco = precision[:, np.isin(_RECALLS, _HUNDREDTHS)]
    curves = precision[0, np.isin(_RECALLS, _TENTHS)], coco[0], coco
    # pycocotools pads its divisions with an epsilon, so a perfect score is a hair under 100.
    ap50, coco_ap50, coco_ap = (round(float(curve.mean()), 10) for curve in curves)
    return ClassScore(ap50, coco_ap50, coco_ap, *counts)


def _precision(scores: NDArray[Any], verdicts: NDArray[Any], truths: int) -> NDArray[Any]:
    """Have pycocotools accumulate one class's matches, given as those of one large image."""
    evaluation = COCOeval(iouType="bbox")
    params = evaluation._paramsEval = evaluation.params
    params.imgIds, params.catIds, params.maxDets = [0], [0], [max(len(scores), 1)]
    params.iouThrs, params.recThrs, params.areaRng = THRESHOLDS, _RECALLS, [[0, np.inf]]
    evaluation.evalImgs = [
        {
            "dtScores": scores,
            "dtMatches": verdicts.T == HIT,
            "dtIgnore": verdicts.T == IGNORED,
            "gtIgnore": np.zeros(truths),
        }
    ]
    with redirect_stdout(io.StringIO()):
        evaluation.accumulate()
    return evaluation.eval["precision"][:, :, 0, 0, 0]
