"""From a name or a path to a verified dataset."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fsrs.data.formats import read_path
from fsrs.data.imagery import FilePicture, inspect_all
from fsrs.data.scenes import Dataset
from fsrs.data.sources import LARGE_PIXELS
from fsrs.data.windows import Tiling
from fsrs.errors import abridge, unknown
from fsrs.files import data_root
from fsrs.progress import say
from fsrs.registry import DATASETS

TILING = Tiling(side=1024, overlap=200)
"""For a dataset with a scene of over `LARGE_PIXELS`, unless it has a tiling of its own."""


def load_dataset(source: str | Path | Dataset, data_dir: Path | None = None) -> Dataset:
    """Read a dataset, check that every image decodes, and drop the boxes that cannot be used.

    Args:
        source: A registered name; a path, from here or from the data folder; or a dataset that
            needs only the checks.
        data_dir: The folder of named datasets. Default: ``FSRS_DATA``.

    Raises:
        FsrsError: If the dataset is unknown, malformed or lacks an image.
    """
    dataset = _verified(source if isinstance(source, Dataset) else _read(source, data_dir))
    for note in dataset.notes:
        say(note)
    return dataset


def _read(source: str | Path, data_dir: Path | None) -> Dataset:
    if isinstance(source, str) and source in DATASETS:
        return DATASETS.load(source)(data_root(data_dir) / source)
    places = Path(source).expanduser(), data_root(data_dir) / source
    path = next((place for place in places if source and place.exists()), None)
    if path is None:
        raise unknown("dataset or path", str(source), DATASETS.names())
    return read_path(path)


def _verified(dataset: Dataset) -> Dataset:
    files = [each.picture for each in dataset.scenes if isinstance(each.picture, FilePicture)]
    title = f"Checking {len(dataset.bands)}-band {'scenes' if dataset.boxes else 'images'}"
    inspect_all(files, title)
    if not dataset.boxes:
        return dataset
    scenes, dropped = [], []
    for scene in dataset.scenes:
        image = (0, 0, *scene.picture.verify())
        objects = tuple(each for each in scene.objects if each.has_area(image))
        dropped += [scene.source or scene.id] * (len(scene.objects) - len(objects))
        scenes.append(replace(scene, objects=objects))
    large = any(each.facts.width * each.facts.height > LARGE_PIXELS for each in files)
    tiling = dataset.tiling or (TILING if large else None)
    notes = dataset.notes + dropped_note(dropped)
    return replace(dataset, scenes=tuple(scenes), notes=notes, tiling=tiling)


def dropped_note(sources: Sequence[str]) -> tuple[str, ...]:
    """Report dropped boxes, given where each one was written."""
    if not sources:
        return ()
    places = abridge(dict.fromkeys(sources), 10)
    return (f"Boxes dropped for having no area in their image: {len(sources)}, in {places}.",)
