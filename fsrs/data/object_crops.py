"""A dataset of boxes as a dataset of object crops, cut once and kept on disk."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fsrs.data.imagery import Picture, Pixels, resize
from fsrs.data.scenes import WHOLE, Dataset, Object, Scene
from fsrs.data.windows import Window
from fsrs.files import atomic, cache_root
from fsrs.progress import track
from fsrs.seeds import digest

LONGEST_SIDE = 256
"""A larger crop is stored shrunk to this."""


@dataclass(frozen=True, slots=True)
class CropPicture(Picture):
    """One object's pixels, within the file that holds all the crops of its scene."""

    name: str
    file: Path
    offset: int
    width: int
    height: int

    @property
    def digest(self) -> str:
        return self.name

    def decode(self) -> Pixels:
        values = np.fromfile(self.file, np.uint8, self.height * self.width * 3, offset=self.offset)
        return values.reshape(self.height, self.width, 3)


def crop_objects(dataset: Dataset) -> Dataset:
    """Make every box a whole image, grouped by its scene. One scene is in memory at a time."""
    if not dataset.boxes:
        return dataset
    labels = {name: (Object(name, WHOLE),) for name in dataset.classes}
    crops = []
    for scene in track(dataset.scenes, "Cropping objects"):
        size = scene.picture.verify()
        objects = [each for each in scene.objects if not each.crowd]
        pictures = _cut(scene.picture, [Window.around(each.box, size) for each in objects])
        for number, (each, picture) in enumerate(zip(objects, pictures, strict=True)):
            crops.append(
                Scene(f"{scene.id}#{number}", picture, labels[each.name], group=scene.picture.twin)
            )
    return replace(dataset, scenes=tuple(crops), test=frozenset(), boxes=False)


def _cut(scene: Picture, windows: list[Window]) -> list[CropPicture]:
    file = cache_root() / "crops" / f"{digest(scene.digest, windows, LONGEST_SIDE)}.rgb"
    crops, offset = [], 0
    for window in windows:
        sides = window.size
        width, height = (max(round(s * min(LONGEST_SIDE / max(sides), 1)), 1) for s in sides)
        name = f"{scene.digest[:24]}{tuple(window)}"
        crops.append(CropPicture(name, file, offset, width, height))
        offset += height * width * 3
    with suppress(FileNotFoundError):
        if not crops or file.stat().st_size == offset:
            return crops
    with atomic(file) as scratch, scratch.open("wb") as output:
        for window, crop in zip(windows, crops, strict=True):
            output.write(resize(scene.crop(window), crop.width, crop.height).tobytes())
    return crops
