"""A dataset of COCO files and the images that they name."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from fsrs.data.coco import CocoFile, slashed
from fsrs.data.imagery import FilePicture
from fsrs.data.scenes import Dataset, Scene
from fsrs.errors import FsrsError, abridge
from fsrs.files import find

_ROLE = re.compile(r"(?<![a-z])(train|val|test)(?:ing|val|id|idation)?(?![a-z])")


def find_coco(path: Path) -> list[Path]:
    """List the JSON files that a path stands for: itself, or those at or just below it."""
    if path.is_file():
        return [path]
    return find(path, "*.json", "*/*.json", "*/[aA]nnotations/*.json")


def read_coco(path: Path) -> Dataset:
    """Read one COCO file, or a folder with one for training and one for testing.

    Of one file's images, every fourth by name is for testing. Among several files, ``train``,
    ``val`` and ``test`` in their paths give the split; ``val`` stands in for a missing ``test``.
    """
    paths = find_coco(path)
    notes = []
    if len(paths) == 1:
        files = [CocoFile(paths[0])]
        scenes = _scenes(files[0])
        test = scenes[3::4]
    else:
        chosen = _train_and_test(path, paths)
        if unread := [str(each.relative_to(path)) for each in paths if each not in chosen]:
            notes.append(f"Not read: {abridge(unread)}.")
        files = [CocoFile(each) for each in chosen]
        train, test = (
            [replace(scene, id=f"{role}/{scene.id}") for scene in _scenes(file)]
            for role, file in zip(("train", "test"), files, strict=True)
        )
        scenes = train + test
    return Dataset(
        name=path.resolve().stem if path.is_file() else path.resolve().name,
        classes=tuple(dict.fromkeys(name for file in files for name in file.classes)),
        scenes=tuple(scenes),
        test=frozenset(scene.id for scene in test),
        notes=tuple(notes),
    )


def _train_and_test(folder: Path, paths: list[Path]) -> list[Path]:
    roles: dict[str, list[Path]] = {"train": [], "val": [], "test": []}
    for path in paths:
        if match := _ROLE.search(str(path.relative_to(folder)).lower()):
            roles[match[1]].append(path)
    train, test = roles["train"], roles["test"] or roles["val"]
    if len(train) != 1 or len(test) != 1:
        names = abridge(str(path.relative_to(folder)) for path in paths)
        raise FsrsError(
            f"{folder} holds several JSON files ({names}), but not exactly one for train and one "
            "for test or val. Name the annotation file itself."
        )
    return train + test


def _scenes(file: CocoFile) -> list[Scene]:
    here = file.path.parent
    subset = file.path.stem.removeprefix("instances_")
    roots = [here, here.parent] if here.name.lower() == "annotations" else [here]
    below = "", subset, f"images/{subset}", "images", "data"
    folders = [root / each for root in roots for each in below if (root / each).is_dir()]
    scenes, paths = [], []
    for image in file.images.values():
        if not (name := slashed(image.file_name)):
            raise FsrsError(f"{file.path}: the image with id {image.id} needs a file_name.")
        candidates = (folder / each for each in (name, Path(name).name) for folder in folders)
        paths.append(next((each for each in candidates if each.is_file()), here / name))
        size = (image.width, image.height) if image.width and image.height else None
        # An absolute path would tie the shots to one machine, and put its folders in records.
        scene_id = Path(name).name if re.match(r"/|[A-Za-z]:/", name) else name
        objects = tuple(file.objects[image.id])
        source = f"{file.path.name} for {scene_id}"
        scenes.append(Scene(scene_id, FilePicture(paths[-1], size), objects, source))
    for names in (paths, [scene.id for scene in scenes]):
        if repeated := [str(name) for name, count in Counter(names).items() if count > 1]:
            raise FsrsError(f"{file.path} lists {abridge(repeated)} twice. List each image once.")
    return sorted(scenes, key=lambda scene: scene.id)
