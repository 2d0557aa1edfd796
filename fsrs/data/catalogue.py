"""From a name or a path to a verified dataset."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fsrs.data.coco_dataset import find_coco, read_coco
from fsrs.data.nwpu import find_nwpu, read_nwpu
from fsrs.data.scenes import Dataset, Object
from fsrs.errors import FsrsError, abridge, unknown
from fsrs.files import data_root
from fsrs.progress import say, track
from fsrs.registry import DATASETS


def load_dataset(source: str | Path, data_dir: Path | None = None) -> Dataset:
    """Read a dataset, decode every image once, and drop the boxes that cannot be used.

    Args:
        source: A registered name, a COCO file, or a folder in COCO's or NWPU's layout.
        data_dir: The folder of named datasets. Default: ``FSRS_DATA``.

    Raises:
        FsrsError: If the dataset is unknown, malformed or lacks an image.
    """
    dataset = _verified(_read(source, data_dir))
    for note in dataset.notes:
        say(note)
    return dataset


def _read(source: str | Path, data_dir: Path | None) -> Dataset:
    if isinstance(source, str) and source in DATASETS:
        return DATASETS.load(source)(data_root(data_dir) / source)
    path = Path(source).expanduser()
    if not source or not path.exists():
        raise unknown("dataset or path", str(source), DATASETS.summaries())
    if root := find_nwpu(path):
        return read_nwpu(root)
    if find_coco(path):
        return read_coco(path)
    raise FsrsError(f"{path} holds neither a COCO JSON file nor NWPU's 'ground truth' folder.")


def _verified(dataset: Dataset) -> Dataset:
    scenes, dropped, failures = [], [], []
    for scene in track(dataset.scenes, "Checking images"):
        try:
            size = scene.picture.verify()
        except FsrsError as error:
            failures.append(error)
            continue
        objects = tuple(each for each in scene.objects if _usable(each, size))
        dropped += [scene.source or scene.id] * (len(scene.objects) - len(objects))
        scenes.append(replace(scene, objects=objects))
    if failures:
        others = f" {len(failures) - 1} more images fail too." if len(failures) > 1 else ""
        raise FsrsError(f"{failures[0]}{others}")
    return replace(dataset, scenes=tuple(scenes), notes=dataset.notes + dropped_note(dropped))


def _usable(each: Object, size: tuple[int, int]) -> bool:
    left, top, right, bottom = each.box
    return min(right, size[0]) > max(left, 0) and min(bottom, size[1]) > max(top, 0)


def dropped_note(sources: Sequence[str]) -> tuple[str, ...]:
    """Report dropped boxes, given where each one was written."""
    if not sources:
        return ()
    places = abridge(dict.fromkeys(sources), 10)
    return (f"Boxes dropped for having no area in their image: {len(sources)}, in {places}.",)
