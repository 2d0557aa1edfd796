"""The scores of one detection episode, all in percent."""

from collections.abc import Collection, Iterable, Sequence
from statistics import fmean

import numpy as np

from fsrs.data.detections import Detections
from fsrs.data.scenes import Object
from fsrs.harness.average_precision import ClassScore, score_classes
from fsrs.harness.matching import overlaps
from fsrs.harness.records import Scores

PROPOSAL_COUNTS = (100, 300, 1000)


def episode_scores(
    classes: Sequence[str],
    novel: Collection[str],
    truth: Sequence[Sequence[Object]],
    found: Sequence[Detections],
) -> Scores:
    """Compute every detection metric; docs/protocols.md defines them."""
    by_class = score_classes(classes, truth, found)
    novel_scores = [by_class[name] for name in classes if name in novel]
    scores = {
        "nap": _mean(each.ap50 for each in novel_scores),
        "bap": _mean(by_class[name].ap50 for name in classes if name not in novel),
    }
    ranks = _proposal_ranks(truth, found)
    for prefix, names in (("", classes), ("novel_", novel)):
        summary = summarise([by_class[name] for name in classes if name in names])
        chosen = [rank for name, rank in ranks if name in names]
        for count in PROPOSAL_COUNTS:
            summary[f"recall@{count}"] = _percent(sum(r < count for r in chosen), len(chosen))
        scores |= {prefix + key: value for key, value in summary.items()}
    del scores["novel_ap50"]  # That is nAP.
    return scores | {f"ap/{name}": each.ap50 for name, each in by_class.items()}


def summarise(scores: Collection[ClassScore]) -> Scores:
    """Average the APs over classes, and pool their boxes for precision, recall and F1."""
    hits = sum(each.hits for each in scores)
    claims = hits + sum(each.false_alarms for each in scores)
    truths = sum(each.truths for each in scores)
    return {
        "ap50": _mean(each.ap50 for each in scores),
        "coco_ap50": _mean(each.coco_ap50 for each in scores),
        "coco_ap": _mean(each.coco_ap for each in scores),
        "precision": _percent(hits, claims),
        "recall": _percent(hits, truths),
        "f1": _percent(2 * hits, claims + truths),
    }


def _proposal_ranks(
    truth: Sequence[Sequence[Object]], found: Sequence[Detections]
) -> list[tuple[str, float]]:
    """Pair each object's class with the rank of the first proposal that covers it at IoU 0.5."""
    ranks = []
    for objects, detections in zip(truth, found, strict=True):
        if detections.proposals is None:
            return []
        single = [each for each in objects if not each.crowd]
        best = detections.proposals[: max(PROPOSAL_COUNTS)]
        table = overlaps(best, [each.box for each in single], [False] * len(single))
        for each, covered in zip(single, table.T >= 0.5, strict=True):
            ranks.append((each.name, float(covered.argmax()) if covered.any() else np.inf))
    return ranks


def _mean(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None
