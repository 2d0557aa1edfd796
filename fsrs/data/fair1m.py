"""FAIR1M (Sun et al., 2022), with the sampler paper's categories and split."""

from pathlib import Path

from fsrs.data.imagery import FilePicture
from fsrs.data.index import read_each
from fsrs.data.listing import by_stem
from fsrs.data.scenes import Box, Dataset, Object, Scene, plain_name
from fsrs.data.xml_labels import XML, coordinates, read_xml
from fsrs.errors import FsrsError, abridge
from fsrs.files import find

_BASE_AND_NOVEL = {
    "Ship": (
        "Motorboat, Fishing Boat, Liquid Cargo Ship, Dry Cargo Ship, other-ship",
        "Passenger Ship, Tugboat, Warship, Engineering Ship",
    ),
    "Vehicle": (
        "Small Car, Van",
        "Bus, Cargo Truck, Dump Truck, Trailer, Tractor, Excavator, Truck Tractor, other-vehicle",
    ),
    "Airplane": (
        "Boeing737, A220, other-airplane",
        "Boeing747, Boeing777, Boeing787, ARJ21, C919, A321, A330, A350",
    ),
    "Court": ("Baseball Field, Basketball Court, Tennis Court", "Football Field"),
    "Road": ("Intersection", "Roundabout, Bridge"),
}
CATEGORIES = {
    name: category
    for category, both in _BASE_AND_NOVEL.items()
    for name in ", ".join(both).split(", ")
}
NOVEL = tuple(name for _, novel in _BASE_AND_NOVEL.values() for name in novel.split(", "))
VALIDATION = ("A220", "Dry Cargo Ship", "Fishing Boat", "Tennis Court", "Van")
SCENES = 24_775

_SPELLINGS = {plain_name(name): name for name in CATEGORIES}


def load_fair1m(folder: Path) -> Dataset:
    """FAIR1M: 595,000 objects of 37 fine classes in 5 categories; downloaded by hand."""
    if not find_fair1m(folder):
        raise FsrsError(
            f"FAIR1M is not in {folder}. Download it from gaofen-challenge.com, and unpack "
            "train/part1, train/part2 and validation there, each with images/ and labelXml/."
        )
    return read_fair1m(folder)


def find_fair1m(folder: Path) -> list[Path]:
    """List the label folders at or below a folder."""
    return find(folder, *(f"{'*/' * depth}labelXml" for depth in range(4)))


def read_fair1m(top: Path) -> Dataset:
    """Read each object as the upright rectangle around its corners.

    For detectors, the ``validation`` part is the test set, or else every fourth scene.
    """
    files: dict[str, tuple[Path, Path]] = {}
    notes = []
    for labels in find_fair1m(top):
        part = "validation" if labels.parent.name.lower().startswith("val") else "train"
        pictures = labels.with_name("images")
        images = by_stem([pictures])
        for path in find(labels, XML):
            scene_id = f"{part}/{path.stem}"
            if scene_id in files:
                raise FsrsError(f"{path} and {files[scene_id][0]} are one scene. Remove one.")
            files[scene_id] = path, images.pop(path.stem, pictures / f"{path.stem}.tif")
        if images:
            notes.append(f"Images without labels are not read: {abridge(sorted(images))}.")
    if not files:
        raise FsrsError(f"{top} has no XML file in its labelXml folders. Unpack FAIR1M again.")
    labelled = read_each("Reading labels", [(xml, xml) for xml, _ in files.values()], _read_objects)
    scenes = tuple(
        Scene(
            scene_id,
            FilePicture(image),
            tuple(Object(_SPELLINGS[name], tuple(box)) for name, box in objects),
            f"{scene_id}.xml",
        )
        for (scene_id, (_, image)), objects in zip(files.items(), labelled, strict=True)
    )
    test = [scene_id for scene_id in files if scene_id.startswith("validation/")]
    dataset = Dataset(
        name="fair1m",
        classes=tuple(CATEGORIES),
        scenes=scenes,
        test=frozenset(test if 0 < len(test) < len(files) else sorted(files)[3::4]),
        splits={"1": NOVEL},
        validation={"1": VALIDATION},
        categories=CATEGORIES,
        notes=tuple(notes),
    )
    return dataset.of_published(SCENES)


def _read_objects(path: Path) -> list[tuple[str, Box]]:
    objects = []
    for number, element in enumerate(read_xml(path).iter("object"), 1):
        name = element.findtext("possibleresult/name", "")
        corners = [(point.text or "").split(",") for point in element.iter("point")]
        if plain_name(name) not in _SPELLINGS:
            raise FsrsError(f"{path}, object {number}: {name!r} is no FAIR1M class. Correct it.")
        if {len(corner) for corner in corners} != {2}:
            raise FsrsError(f"{path}, object {number}: its points must each be x,y. Correct them.")
        place = f"{path}, object {number}"
        xs, ys = (coordinates(axis, place) for axis in zip(*corners, strict=True))
        objects.append((plain_name(name), (min(xs), min(ys), max(xs), max(ys))))
    return objects
