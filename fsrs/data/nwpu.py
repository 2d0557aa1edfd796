"""NWPU VHR-10, version 1 (Cheng, Han, Zhou and Guo, 2014)."""

import re
from pathlib import Path

from fsrs.data.download import Archive, install
from fsrs.data.imagery import FilePicture
from fsrs.data.scenes import Dataset, Object, Scene
from fsrs.errors import FsrsError, abridge
from fsrs.files import find, read_text

CLASSES = (
    "airplane",
    "ship",
    "storage tank",
    "baseball diamond",
    "tennis court",
    "basketball court",
    "ground track field",
    "harbor",
    "bridge",
    "vehicle",
)
SPLITS = {
    "1": ("airplane", "baseball diamond", "tennis court"),
    "2": ("basketball court", "ground track field", "vehicle"),
}
VALIDATION = {
    "1": ("basketball court", "ship", "vehicle"),
    "2": ("bridge", "ship", "tennis court"),
}
IMAGES = 650
ARCHIVE = Archive(
    url="https://hf.co/datasets/isaaccorley/vhr10/resolve/"
    "60ecc4be33609184e2224606858cd00b7daba8df/NWPU%20VHR-10%20dataset.zip",
    md5="6add6751469c12dd8c8d6223064c6c4d",
    filename="NWPU VHR-10 dataset.zip",
    folder="NWPU VHR-10 dataset",
    terms="NWPU VHR-10 is for research only. Cite Cheng, Han, Zhou and Guo, ISPRS Journal of "
    "Photogrammetry and Remote Sensing 98, 2014.",
)

_NUMBER = r"\s*(-?\d+(?:\.\d+)?)\s*"
_CORNER = rf"\s*\({_NUMBER},{_NUMBER}\)\s*"
_LINE = re.compile(rf"{_CORNER},{_CORNER},\s*(\d+)\s*")


def load_nwpu(folder: Path) -> Dataset:
    """NWPU VHR-10: 650 aerial images with boxes of 10 classes; downloads on first use."""
    if find_nwpu(folder) is None:
        install(ARCHIVE, folder)
    return read_nwpu(find_nwpu(folder) or folder)


def find_nwpu(folder: Path) -> Path | None:
    """Return the folder that holds NWPU's layout, at or just below this one."""
    found = find(folder, "ground truth", "*/ground truth", "*/*/ground truth")
    if len(found) > 1:
        copies = abridge(str(path.parent) for path in found)
        raise FsrsError(f"{folder} holds several copies of NWPU: {copies}. Name one of them.")
    return found[0].parent if found else None


def read_nwpu(root: Path) -> Dataset:
    """Read the annotated images. Those whose number divides by four are the test set."""
    pictures = root / "positive image set"
    labels = {path.stem: path for path in find(root / "ground truth", "*.[tT][xX][tT]")}
    images = {path.stem: path for path in find(pictures, "*.[jJ][pP][gG]")}
    numbers = sorted(stem for stem in labels | images if stem.isdecimal())
    if not numbers:
        raise FsrsError(f"{root} holds no numbered images. Remove it to download NWPU again.")
    scenes = tuple(
        Scene(
            number,
            FilePicture(images.get(number, pictures / f"{number}.jpg")),
            _read_objects(labels.get(number, root / "ground truth" / f"{number}.txt")),
            f"ground truth/{number}.txt",
        )
        for number in numbers
    )
    notes = []
    if strays := sorted({*labels, *images} - {*numbers}):
        notes.append(f"Files that are not named by a number are not read: {abridge(strays)}.")
    if negatives := find(root / "negative image set", "*.jpg"):
        notes.append(f"The {len(negatives)} images of the negative set are not in the benchmark.")
    return Dataset(
        name="nwpu",
        classes=CLASSES,
        scenes=scenes,
        test=frozenset(number for number in numbers if int(number) % 4 == 0),
        splits=SPLITS,
        validation=VALIDATION,
        notes=tuple(notes),
    ).of_published(IMAGES)


def _read_objects(path: Path) -> tuple[Object, ...]:
    objects = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        match = _LINE.fullmatch(line)
        if not match or not 1 <= int(match[5]) <= len(CLASSES):
            raise FsrsError(
                f"{path}, line {number}: {line[:60]!r} is not (x1,y1),(x2,y2),class "
                f"with a class from 1 to {len(CLASSES)}. Correct or remove the line."
            )
        left, top, right, bottom = map(float, match.groups()[:4])
        objects.append(Object(CLASSES[int(match[5]) - 1], (left, top, right, bottom)))
    return tuple(objects)
