"""Scoring any tool's detections."""

from pathlib import Path
from typing import Any

from fsrs.data.catalogue import dropped_note
from fsrs.data.coco import CocoFile
from fsrs.errors import FsrsError
from fsrs.files import find
from fsrs.harness.average_precision import score_classes
from fsrs.harness.detection_metrics import summarise
from fsrs.progress import say


def score(truth: str | Path, detections: str | Path) -> dict[str, Any]:
    """Score COCO-format detections on every image of a COCO annotation file.

    Args:
        truth: The annotation file, or a folder that holds just one. Its images need not exist.
        detections: A COCO results list, or a COCO file whose annotations have scores.

    Returns:
        Percentages: ``ap50`` (11-point, the mean over classes) and the same by class in
        ``classes``; ``coco_ap``, ``coco_ap50``, ``precision``, ``recall`` and ``f1``. A class
        without a true box scores None. Also the counts of ``images`` and ``detections``.
    """
    top = Path(truth).expanduser()
    paths = [top] if top.is_file() else find(top, "*.json", "*/*.json", "*/[aA]nnotations/*.json")
    if len(paths) != 1:
        raise FsrsError(
            f"--truth {truth} stands for {len(paths)} JSON files. Name the COCO annotation file."
        )
    file = CocoFile(paths[0])
    if not file.images or not file.classes:
        raise FsrsError(f"{file.path} needs at least one image and one category.")
    found = file.read_detections(Path(detections).expanduser())
    flat = [
        f"{file.path.name} for {file.images[image_id].file_name or image_id}"
        for image_id, objects in file.objects.items()
        for each in objects
        if not each.has_area()
    ]
    for note in dropped_note(flat):
        say(note)
    objects = [[each for each in objects if each.has_area()] for objects in file.objects.values()]
    by_class = score_classes(file.classes, objects, found)
    return summarise(by_class.values()) | {
        "classes": {name: each.ap50 for name, each in by_class.items()},
        "images": len(file.images),
        "detections": sum(len(each.scores) for each in found),
    }
