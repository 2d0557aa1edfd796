"""Labels that come as one file for each image, in any arrangement of folders."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from fsrs.data.listing import name_key, only_one, role
from fsrs.data.scenes import Dataset, Scene
from fsrs.errors import FsrsError, abridge
from fsrs.files import spelt

KIND_OF_FOLDER = re.compile(r"(jpeg)?images?|imgs?|labels?(txt)?|annotations?|annots?|xmls?", re.I)
"""Folders that part images from labels, and say nothing of which belong together."""


class LabelFiles:
    """Label files, joined to their images by name.

    Attributes:
        top: The folder that holds both.
        labels: Each label file by its scene's id, in the order of their names.
        images: Each image by that id, where there is one.
        unlabelled: The images beside those that have no label file, by the ids they would have.
    """

    def __init__(self, top: Path, labels: Sequence[Path], images: Sequence[Path]) -> None:
        self.top = top
        self._root = Path(os.path.commonpath({self._place(each.parent) for each in labels}))
        by_name: dict[str, list[Path]] = {}
        for image in images:
            by_name.setdefault(name_key(image.stem), []).append(image)
        self.labels: dict[str, Path] = {}
        self.images: dict[str, Path] = {}
        for label in sorted(labels):
            scene = self._id(label)
            if self.labels.setdefault(scene, label) != label:
                raise FsrsError(f"{self.labels[scene]} and {label} label one image. Remove one.")
            if fitting := by_name.get(name_key(label.stem)):
                self.images[scene] = self._nearest(label, fitting)
        if lost := [str(path) for scene, path in self.labels.items() if scene not in self.images]:
            raise FsrsError(
                f"{top} has no image for {abridge(lost)}. Export the images with the labels, "
                "under the same names, or remove those labels."
            )
        used = set(self.images.values())
        folders = {each.parent for each in used}
        rest = (each for each in images if each.parent in folders and each not in used)
        self.unlabelled = {i: each for each in rest if (i := self._id(each)) not in self.labels}

    def dataset(self, scenes: Sequence[Scene], test: Collection[str] | None = None) -> Dataset:
        """Gather the scenes. By default ``test``, else ``val``, else every fourth is tested."""
        # As file names sort, so that every fourth is the same as in a COCO file.
        scenes = sorted(scenes, key=lambda scene: scene.id + ".")
        if test is None:
            roles = {scene.id: role(scene.id.rpartition("/")[0]) for scene in scenes}
            parts = ([i for i in roles if roles[i] == part] for part in ("test", "val"))
            test = next((ids for ids in parts if 0 < len(ids) < len(roles)), list(roles)[3::4])
        unread = sorted(set(self.unlabelled) - {scene.id for scene in scenes})
        return Dataset(
            name=self.top.resolve().name,
            classes=tuple(sorted({each.name for scene in scenes for each in scene.objects})),
            scenes=tuple(scenes),
            test=frozenset(test),
            notes=(f"Images without labels are not read: {abridge(unread)}.",) * bool(unread),
        )

    def _place(self, folder: Path) -> Path:
        parts = folder.relative_to(self.top).parts
        return self.top.joinpath(*(each for each in parts if not KIND_OF_FOLDER.fullmatch(each)))

    def _id(self, file: Path) -> str:
        place = self._place(file.parent)
        below = place.relative_to(self._root) if place.is_relative_to(self._root) else Path()
        return spelt((below / file.stem).as_posix())

    def _nearest(self, label: Path, images: list[Path]) -> Path:
        if len(images) > 1:
            place = self._place(label.parent)
            images = [each for each in images if self._place(each.parent) == place] or images
            images = [each for each in images if each.stem == label.stem] or images
        return only_one(images)
