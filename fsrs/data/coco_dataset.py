"""A dataset of COCO files and the images that they name."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from fsrs.data.coco import CocoFile, slashed
from fsrs.data.imagery import FilePicture
from fsrs.data.listing import list_images, name_key, role
from fsrs.data.scenes import Dataset, Scene, count_objects
from fsrs.errors import FsrsError, abridge
from fsrs.files import spelt


def read_coco(path: Path, paths: list[Path]) -> Dataset:
    """Read one COCO file, or a folder's files for training and for testing.

    Of one file's images, every fourth by name is for testing. Among several files, ``train``,
    ``val`` and ``test`` in their paths give the split; ``val`` stands in for a missing ``test``.
    """
    notes = []
    if len(paths) == 1:
        files = [CocoFile(paths[0])]
        scenes = _scenes(files[0])
        test = scenes[3::4]
    else:
        chosen = _by_role(path, paths)
        if unread := [str(each.relative_to(path)) for each in paths if each not in chosen.values()]:
            notes.append(f"Not read: {abridge(unread)}.")
        files = [CocoFile(each) for each in chosen.values()]
        scenes = [
            replace(scene, id=f"{part}/{scene.id}")
            for part, file in zip(chosen, files, strict=True)
            for scene in _scenes(file)
        ]
        test = [scene for scene in scenes if scene.id.startswith("test/")]
    used = count_objects(scenes)
    names = (n for file in files for n in file.classes if used[n] or n not in file.parents)
    return Dataset(
        name=path.resolve().stem if path.is_file() else path.resolve().name,
        classes=tuple(dict.fromkeys(names)),
        scenes=tuple(scenes),
        test=frozenset(scene.id for scene in test),
        notes=tuple(notes),
    )


def _by_role(folder: Path, paths: list[Path]) -> dict[str, Path]:
    roles: dict[str | None, list[Path]] = {}
    for path in paths:
        roles.setdefault(role(str(path.relative_to(folder))), []).append(path)
    train, val, test = (roles.get(name, []) for name in ("train", "val", "test"))
    val, test = (val, test) if test else ([], val)
    if len(train) != 1 or len(test) != 1:
        names = abridge(str(path.relative_to(folder)) for path in paths)
        raise FsrsError(
            f"{folder} holds several JSON files ({names}), but not exactly one for train and one "
            "for test or val. Name the annotation file itself."
        )
    return {"train": train[0], "test": test[0]} | ({"val": val[0]} if len(val) == 1 else {})


def _by_loose_name(root: Path) -> Callable[[str], Path | None]:
    """Find an image anywhere below a folder, whatever its case and accents, if only one fits."""

    @cache
    def index() -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for folder, names in list_images(root).items():
            for name in names:
                found.setdefault(name_key(name), []).append(folder / name)
        return found

    def look_up(name: str) -> Path | None:
        matches = index().get(name_key(Path(name).name), [])
        whole = [each for each in matches if name_key(each.as_posix()).endswith(name_key(name))]
        return next((each[0] for each in (whole, matches) if len(each) == 1), None)

    return look_up


def _scenes(file: CocoFile) -> list[Scene]:
    here = file.path.parent
    subset = file.path.stem.removeprefix("instances_")
    roots = [here, here.parent] if here.name.lower() == "annotations" else [here]
    below = "", subset, f"images/{subset}", "images", "data"
    folders = [root / each for root in roots for each in below if (root / each).is_dir()]
    scenes, paths, loosely = [], [], _by_loose_name(roots[-1])
    for image in file.images.values():
        if not (name := slashed(image.file_name)):
            raise FsrsError(f"{file.path}: the image with id {image.id} needs a file_name.")
        candidates = (folder / each for each in (name, Path(name).name) for folder in folders)
        exact = next((each for each in candidates if each.is_file()), None)
        paths.append(exact or loosely(name) or here / name)
        size = (image.width, image.height) if image.width and image.height else None
        # An absolute path would tie the shots to one machine, and put its folders in records.
        scene_id = spelt(Path(name).name if re.match(r"/|\.\./|[A-Za-z]+:/", name) else name)
        objects = tuple(file.objects[image.id])
        source = f"{file.path.name} for {scene_id}"
        scenes.append(Scene(scene_id, FilePicture(paths[-1], size), objects, source))
    for names in (paths, [scene.id for scene in scenes]):
        if repeated := [str(name) for name, count in Counter(names).items() if count > 1]:
            raise FsrsError(f"{file.path} lists {abridge(repeated)} twice. List each image once.")
    return sorted(scenes, key=lambda scene: scene.id)
