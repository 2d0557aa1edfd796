"""A test image with its boxes drawn."""

from collections.abc import Collection, Sequence
from pathlib import Path

from fsrs.data.detections import Detections
from fsrs.data.drawing import PALETTE, Mark, draw, save
from fsrs.data.scenes import Scene
from fsrs.files import safe_name
from fsrs.harness.average_precision import CONFIDENT

LONG_SIDE = 1024
TRUTH, NOVEL, BASE = "white", *PALETTE[:2]


def save_picture(
    scene: Scene, found: Detections, classes: Sequence[str], novel: Collection[str], folder: Path
) -> None:
    """Draw true boxes in white, and confident detections in amber if novel and blue if base."""
    marks = [Mark(each.box, TRUTH) for each in scene.objects]
    for box, score, label in zip(found.boxes.tolist(), found.scores, found.labels, strict=True):
        if score >= CONFIDENT:
            name = classes[label]
            marks.append(Mark(box, NOVEL if name in novel else BASE, f"{name} {score:.2f}"))
    save(draw(scene.picture.decode(), marks, LONG_SIDE), folder / f"{safe_name(scene.id)}.jpg")
