"""Pascal VOC: one XML file of boxes for each image."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fsrs.data.folders import by_stem
from fsrs.data.imagery import FilePicture
from fsrs.data.index import read_each
from fsrs.data.scenes import Dataset, Object, Scene
from fsrs.data.xml_labels import XML, coordinates, read_xml
from fsrs.errors import FsrsError, abridge
from fsrs.files import find, read_text

EDGES = "xmin", "ymin", "xmax", "ymax"


def find_voc(top: Path) -> list[Path]:
    """List the label files in ``Annotations`` at or just below a folder, or beside its images."""
    filed = find(top, f"[aA]nnotations/{XML}", f"*/[aA]nnotations/{XML}")
    # GIS programs leave their own notes beside an image, as IMAGE.aux.xml.
    loose = [path for path in find(top, XML) if not path.name.endswith(".aux.xml")]
    return filed or (loose if loose and by_stem([top]) else [])


def read_voc(top: Path) -> Dataset:
    """Read VOC's layout, or label files beside their images.

    ``ImageSets/Main/test.txt``, or else ``val.txt``, lists the test set. Without either, it is
    every fourth image.
    """
    paths = find_voc(top)
    if len(folders := sorted({str(path.parent) for path in paths})) > 1:
        raise FsrsError(f"{top} holds several sets of labels: {abridge(folders)}. Name one set.")
    root = top if paths[0].parent == top else paths[0].parents[1]
    images = by_stem([paths[0].parent, *find(root, "JPEGImages", "[iI]mages")])
    labels = {path.stem: path for path in paths}
    scenes = read_scenes(labels, images, root / "JPEGImages", check_sizes=True)
    listed = (root / "ImageSets" / "Main" / name for name in ("test.txt", "val.txt"))
    test = next((read_ids(path) for path in listed if path.is_file()), list(labels)[3::4])
    notes = []
    if unlabelled := sorted(set(images) - set(labels)):
        notes.append(f"Images without labels are not read: {abridge(unlabelled)}.")
    if absent := [each for each in test if each not in labels]:
        raise FsrsError(f"{root} lists {abridge(absent)} for testing, but has no labels for them.")
    return Dataset(
        name=top.resolve().name,
        classes=tuple(sorted({each.name for scene in scenes for each in scene.objects})),
        scenes=scenes,
        test=frozenset(test),
        notes=tuple(notes),
    )


def read_ids(path: Path) -> list[str]:
    """Read a list of image names, one on each line."""
    names = [name for line in read_text(path).splitlines() if (name := line.strip())]
    if not names:
        raise FsrsError(f"{path} is empty. Write one image's name on each line.")
    return names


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
            tuple(Object(label, tuple(box), difficult) for label, box, difficult in objects),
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
        box = coordinates(map(corners.findtext, EDGES), path, number)
        difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
        objects.append((name, box, difficult))
    sides = (root.findtext(f"size/{side}", "").strip() for side in ("width", "height"))
    return [int(side) if side.isdecimal() else 0 for side in sides], objects
