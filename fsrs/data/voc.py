"""Pascal VOC: one XML file of boxes for each image."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fsrs.data.imagery import FilePicture
from fsrs.data.index import read_each
from fsrs.data.label_files import LabelFiles
from fsrs.data.lists import read_ids
from fsrs.data.scenes import Dataset, Object, Scene, tidy_name
from fsrs.data.xml_labels import coordinates, read_xml
from fsrs.errors import FsrsError, abridge
from fsrs.files import find, spelt

EDGES = "xmin", "ymin", "xmax", "ymax"


def read_voc(files: LabelFiles) -> Dataset:
    """Read VOC's layout, or any other in which labels are named like their images.

    ``ImageSets/Main/test.txt``, or else ``val.txt``, lists the test set if it is there.
    """
    scenes = read_scenes(files.labels, files.images, files.top, check_sizes=True)
    patterns = (f"{up}ImageSets/Main/{name}.txt" for name in ("test", "val") for up in ("", "*/"))
    listed = next((path for each in patterns for path in find(files.top, each)), None)
    test = listed and [spelt(each) for each in read_ids(listed).values()]
    if absent := [each for each in test or () if each not in files.labels]:
        raise FsrsError(f"{listed} lists {abridge(absent)} for testing, which have no labels.")
    return files.dataset(scenes, test or None)


def read_scenes(
    labels: Mapping[str, Path], images: Mapping[str, Path], home: Path, *, check_sizes: bool
) -> tuple[Scene, ...]:
    """Join label files to images by name. A missing image is expected in ``home``."""
    contents = read_each("Reading labels", [(path, path) for path in labels.values()], _read)
    return tuple(
        Scene(
            name,
            FilePicture(
                images.get(name) or home / f"{name}.jpg",
                (size[0], size[1]) if check_sizes and all(size) else None,
            ),
            tuple(
                Object(tidy_name(label), tuple(box), difficult) for label, box, difficult in objects
            ),
            path.name,
        )
        for (name, path), (size, objects) in zip(labels.items(), contents, strict=True)
    )


def _read(path: Path) -> tuple[Sequence[int], list[tuple[str, list[float], bool]]]:
    root, objects = read_xml(path), []
    if root.tag != "annotation" or root.find("objects") is not None:
        raise FsrsError(f"{path} is not a Pascal VOC file. Export the labels as Pascal VOC.")
    for number, element in enumerate(root.findall("object"), 1):
        name, corners = element.findtext("name", "").strip(), element.find("bndbox")
        if not name or corners is None:
            raise FsrsError(f"{path}, object {number}: it needs a name and an upright bndbox.")
        box = coordinates(map(corners.findtext, EDGES), f"{path}, object {number}")
        difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
        objects.append((name, box, difficult))
    sides = (root.findtext(f"size/{side}", "").strip() for side in ("width", "height"))
    return [int(side) if side.isdecimal() else 0 for side in sides], objects
