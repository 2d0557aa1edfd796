"""From a name or a path to a verified dataset."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fsrs.data import mtarsi, patternnet
from fsrs.data.coco_dataset import find_coco, read_coco
from fsrs.data.dior import find_dior, read_dior
from fsrs.data.eurosat import as_eurosat
from fsrs.data.fair1m import find_fair1m, read_fair1m
from fsrs.data.folders import Listing, list_images, read_folders
from fsrs.data.imagery import Facts, FilePicture, inspect
from fsrs.data.index import read_each
from fsrs.data.isaid import find_isaid, read_isaid
from fsrs.data.nwpu import find_nwpu, read_nwpu
from fsrs.data.scenes import Dataset
from fsrs.data.voc import find_voc, read_voc
from fsrs.errors import FsrsError, abridge, unknown
from fsrs.files import data_root
from fsrs.progress import say
from fsrs.registry import DATASETS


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
    if root := find_nwpu(path):
        return read_nwpu(root)
    if find_fair1m(path):
        return read_fair1m(path)
    if root := find_dior(path):
        return read_dior(root)
    if root := find_isaid(path):
        return read_isaid(root)
    # Class folders may have other JSON beside them, such as a map of labels.
    documents = find_coco(path)
    labelled = any(b'"annotations"' in each.read_bytes() for each in documents)
    if not labelled and find_voc(path):
        return read_voc(path)
    listing = {} if labelled else list_images(path)
    return read_coco(path) if documents and len(listing) < 2 else _class_folders(path, listing)


def _class_folders(path: Path, listing: Listing) -> Dataset:
    if not listing:
        raise FsrsError(f"{path} holds no images, and no labels in a format that fsrs reads.")
    wrappers = {part for folder in listing for part in folder.parts[-3:-1]}
    if mtarsi.FOLDER in wrappers:
        return mtarsi.read_mtarsi(path, listing)
    folders = read_folders(path, listing)
    missing = set(patternnet.CLASSES) - set(folders.classes)
    if set(folders.classes) <= set(patternnet.CLASSES) and (
        "PatternNet" in wrappers or not missing
    ):
        return patternnet.as_patternnet(folders)
    return as_eurosat(folders) or folders


def _verified(dataset: Dataset) -> Dataset:
    files = [each.picture for each in dataset.scenes if isinstance(each.picture, FilePicture)]
    title = f"Checking {len(dataset.bands)}-band {'scenes' if dataset.boxes else 'images'}"
    answers = read_each(title, [(picture.path, picture) for picture in files], inspect)
    for picture, facts in zip(files, answers, strict=True):
        picture.facts = Facts(*facts)
    if not dataset.boxes:
        return dataset
    scenes, dropped = [], []
    for scene in dataset.scenes:
        image = (0, 0, *scene.picture.verify())
        objects = tuple(each for each in scene.objects if each.has_area(image))
        dropped += [scene.source or scene.id] * (len(scene.objects) - len(objects))
        scenes.append(replace(scene, objects=objects))
    return replace(dataset, scenes=tuple(scenes), notes=dataset.notes + dropped_note(dropped))


def dropped_note(sources: Sequence[str]) -> tuple[str, ...]:
    """Report dropped boxes, given where each one was written."""
    if not sources:
        return ()
    places = abridge(dict.fromkeys(sources), 10)
    return (f"Boxes dropped for having no area in their image: {len(sources)}, in {places}.",)
