"""What a dataset holds."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from fsrs.data.catalogue import load_dataset
from fsrs.data.scenes import count_objects


def survey(dataset: str | Path, data_dir: Path | None = None) -> dict[str, Any]:
    """Find or download a dataset, verify it and count it.

    Returns:
        ``name``; ``images`` and ``test_images``; usable objects by class in ``classes`` and
        ``test_classes``; each split's novel classes in ``splits``; groups of identical images in
        ``duplicates``; each class's broad category in ``categories``; ``bands``; ``boxes``, false
        where labels belong to whole images; ``partial``; and ``notes``.
    """
    loaded = load_dataset(dataset, data_dir)
    counts = count_objects(loaded.scenes)
    test_counts = count_objects(scene for scene in loaded.scenes if scene.id in loaded.test)
    copies = defaultdict(list)
    for scene in loaded.scenes:
        copies[scene.picture.twin].append(scene.id)
    return {
        "name": loaded.name,
        "images": len(loaded.scenes),
        "test_images": len(loaded.test),
        "classes": {name: counts[name] for name in loaded.classes},
        "test_classes": {name: test_counts[name] for name in loaded.classes},
        "splits": {split: list(novel) for split, novel in loaded.splits.items()},
        "duplicates": [ids for ids in copies.values() if len(ids) > 1],
        "categories": dict(loaded.categories),
        "bands": list(loaded.bands),
        "boxes": loaded.boxes,
        "partial": loaded.partial,
        "notes": list(loaded.notes),
    }
