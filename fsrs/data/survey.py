"""What a dataset holds."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

from fsrs.data import drawing
from fsrs.data.bands import choose_bands
from fsrs.data.catalogue import load_dataset
from fsrs.data.contact_sheet import contact_sheet
from fsrs.data.scenes import count_objects
from fsrs.errors import FsrsError
from fsrs.files import cache_root, safe_name
from fsrs.listed import listed
from fsrs.progress import say


def survey(
    dataset: str | Path,
    data_dir: Path | None = None,
    *,
    bands: Sequence[str] = (),
    sheet: Path | str | None = None,
) -> dict[str, Any]:
    """Find or download a dataset, verify it, count it and draw a contact sheet.

    Args:
        dataset: A name or a path.
        data_dir: The folder of named datasets. Default: ``FSRS_DATA``.
        bands: The bands to read, by name or number.
        sheet: Where the contact sheet goes. Default: the cache.

    Returns:
        ``name``; ``images`` and ``test_images``; usable objects by class in ``classes`` and
        ``test_classes``; each split's novel classes in ``splits``; groups of identical images in
        ``duplicates``; each class's broad category in ``categories``; ``bands``; ``boxes``, false
        where labels belong to whole images; ``partial``; ``notes``; the least, median and
        greatest of ``widths``, of ``heights`` and of each class's ``box_sides``; and the path
        of the ``sheet``.
    """
    sheet = Path(sheet).expanduser() if sheet else None
    if sheet:
        drawing.require_picture_name(sheet, "--sheet")
    loaded = choose_bands(load_dataset(dataset, data_dir), listed(bands))
    if not loaded.scenes:
        raise FsrsError(f"{dataset} lists no images. Export the images with the labels.")
    sheet = sheet or cache_root() / "sheets" / f"{safe_name(loaded.name)}.jpg"
    drawing.save(contact_sheet(loaded), sheet)
    say(f"The contact sheet is {sheet}")
    widths, heights = zip(*(scene.picture.verify() for scene in loaded.scenes), strict=True)
    sides = defaultdict(list)
    for scene in loaded.scenes if loaded.boxes else ():
        for each in scene.objects:
            sides[each.name].append(each.side)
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
        "widths": _spread(widths),
        "heights": _spread(heights),
        "box_sides": {name: _spread(own) for name, own in sides.items()},
        "sheet": str(sheet),
    }


def _spread(values: Sequence[float]) -> list[int]:
    return [round(summary(values)) for summary in (min, median, max)]
