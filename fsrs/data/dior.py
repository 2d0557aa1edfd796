"""DIOR, with upright boxes (Li, Wan, Cheng, Meng and Han, 2020)."""

from pathlib import Path

from fsrs.data.listing import by_stem
from fsrs.data.lists import read_ids
from fsrs.data.scenes import Dataset
from fsrs.data.voc import read_scenes
from fsrs.errors import FsrsError, abridge
from fsrs.files import find

SPLITS = {
    "1": ("baseballfield", "basketballcourt", "bridge", "chimney", "ship"),
    "2": ("airplane", "airport", "Expressway-toll-station", "harbor", "groundtrackfield"),
    "3": ("dam", "golffield", "storagetank", "tenniscourt", "vehicle"),
    "4": ("Expressway-Service-area", "overpass", "stadium", "trainstation", "windmill"),
}
VALIDATION = {"1": SPLITS["3"], "2": SPLITS["4"], "3": SPLITS["1"], "4": SPLITS["2"]}
CLASSES = tuple(sorted((name for novel in SPLITS.values() for name in novel), key=str.casefold))
IMAGES = 23_463
PARTS = "train", "val", "test"


def load_dior(folder: Path) -> Dataset:
    """DIOR: 23,463 aerial images with boxes of 20 classes; downloaded by hand."""
    roots = find(folder, "Annotations", "*/Annotations")
    if not roots:
        raise FsrsError(
            f"DIOR is not in {folder}. Download it from gcheng-nwpu.github.io, and unpack "
            "Annotations, ImageSets, JPEGImages-trainval and JPEGImages-test there."
        )
    return read_dior(min(roots, key=lambda each: len(each.parts)).parent)


def find_dior(folder: Path) -> Path | None:
    """Return the folder, at or just below this one, that has a name which only DIOR uses."""
    marks = "JPEGImages-trainval", "Annotations/Horizontal Bounding Boxes"
    roots = (root for root in (folder, *find(folder, "*/")) for m in marks if (root / m).is_dir())
    return next(roots, None)


def read_dior(root: Path) -> Dataset:
    """Read the listed images: ``train`` and ``val`` are for training. Stated sizes are ignored."""
    lists = next(iter(find(root, "ImageSets/Main", "Main")), root / "ImageSets" / "Main")
    train, val, test = ([*read_ids(lists / f"{part}.txt").values()] for part in PARTS)
    if shared := sorted({*train, *val} & {*test}):
        raise FsrsError(f"{lists} has {abridge(shared)} for both training and testing.")
    boxes = root / "Annotations" / "Horizontal Bounding Boxes"
    boxes = boxes if boxes.is_dir() else boxes.parent
    labels = {name: boxes / f"{name}.xml" for name in sorted({*train, *val, *test})}
    images = by_stem(find(root, "JPEGImages*/", "JPEGImages*/JPEGImages*/"))
    scenes = read_scenes(labels, images, root / "JPEGImages*", check_sizes=False)
    for scene in scenes:
        if foreign := {each.name for each in scene.objects}.difference(CLASSES):
            raise FsrsError(f"{labels[scene.id]}: {min(foreign)!r} is no DIOR class. Correct it.")
    dataset = Dataset("dior", CLASSES, scenes, frozenset(test), SPLITS, VALIDATION)
    return dataset.of_published(IMAGES)
