"""A user's labels as a method's examples, and what a scene needs in order to match them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median

from fsrs.data.bands import BandPicture
from fsrs.data.georeference import Georeference
from fsrs.data.imagery import FilePicture, Picture, Pixels, resize
from fsrs.data.object_crops import crop_objects
from fsrs.data.scenes import Dataset, Examples, Scene, count_objects
from fsrs.data.sizes import suited_scale
from fsrs.data.tiling import cut
from fsrs.data.windows import Size, Window
from fsrs.errors import FsrsError, abridge
from fsrs.mapping.manifest import Preprocessing, Values
from fsrs.progress import say
from fsrs.seeds import digest

VIEW = 1024
"""Of a scene over twice as long, only windows of this side around the labels are learnt from."""
MEASURED_CHIPS = 100


@dataclass(frozen=True)
class Resized(Picture):
    """A picture at another size."""

    picture: Picture
    size: Size

    @cached_property
    def digest(self) -> str:
        return digest(self.picture.digest, self.size)

    def decode(self) -> Pixels:
        return resize(self.picture.decode(), *self.size)

    def verify(self) -> Size:
        return self.size


def detector_examples(
    dataset: Dataset, bands: Sequence[str], earlier: Preprocessing | None
) -> tuple[Examples, Preprocessing]:
    """Bring the labelled scenes to one ground resolution, at a size that suits their objects."""
    if not dataset.boxes:
        raise FsrsError(f"{dataset.name} has no boxes. Choose a classifier, or label boxes.")
    scenes = [each for each in dataset.scenes if count_objects([each])]
    if not scenes:
        raise FsrsError(f"{dataset.name} has no labelled object. Draw at least one box.")
    if blank := len(dataset.scenes) - len(scenes):
        say(f"Images without objects are left out, as they may not be labelled yet: {blank}.")
    grounds = [_resolution(each) for each in scenes]
    resolution = earlier.resolution if earlier else _typical(grounds)
    plain = Preprocessing(bands=tuple(bands), resolution=resolution, side=1)
    matched = [_zoomed(scene, plain.zooms(g)) for scene, g in zip(scenes, grounds, strict=True)]
    zoom = earlier.zoom if earlier else suited_scale(matched, 1 / 8, 4)
    plain = plain.model_copy(update={"zoom": zoom})
    views = [
        _zoomed(view, zooms)
        for scene, zooms in zip(scenes, map(plain.zooms, grounds), strict=True)
        for view in _views(scene, round(VIEW / min(zooms)))
    ]
    classes = tuple(sorted(count_objects(views)))
    side = math.ceil(max(longest_side(views), earlier.side if earlier else 1))
    return Examples(classes, tuple(views), own=classes), plain.model_copy(update={"side": side})


def classifier_examples(dataset: Dataset, bands: Sequence[str]) -> tuple[Examples, Preprocessing]:
    """Take whole images as they are, and boxes as crops."""
    scenes = tuple(sorted(crop_objects(dataset).scenes, key=lambda scene: scene.id))
    classes = tuple(sorted(count_objects(scenes)))
    if len(classes) < 2:
        raise FsrsError(
            f"A classifier needs two classes, but {dataset.name} has {abridge(classes) or 'none'}. "
            "Add a class for everything else, or choose a detector."
        )
    sample = dataset.scenes[:: max(len(dataset.scenes) // MEASURED_CHIPS, 1)]
    sides = [each.side for scene in dataset.scenes for each in scene.objects if dataset.boxes]
    first, values = dataset.scenes[0].picture, None
    if isinstance(first, BandPicture):
        sample_type = first.decode().dtype.name
        values = Values(count=first.count, positions=tuple(first.chosen), type=sample_type)
    preprocessing = Preprocessing(
        bands=tuple(bands),
        values=values,
        resolution=_typical([_resolution(each) for each in sample]),
        side=math.ceil(median(sides or [max(each.picture.verify()) for each in sample])),
    )
    return Examples(classes, scenes, own=classes), preprocessing


def longest_side(scenes: Sequence[Scene]) -> float:
    """Measure the longest side of any box but a crowd's."""
    boxes = (each.box for scene in scenes for each in scene.objects if not each.crowd)
    return max(max(box[2] - box[0], box[3] - box[1]) for box in boxes)


def _resolution(scene: Scene) -> tuple[float, float] | None:
    if scene.resolution:
        return scene.resolution, scene.resolution
    place = Georeference.of(scene.picture.path) if isinstance(scene.picture, FilePicture) else None
    return place.resolution() if place else None


def _typical(resolutions: Sequence[tuple[float, float] | None]) -> float | None:
    known = [math.sqrt(math.prod(each)) for each in resolutions if each]
    return float(f"{median(known):.4g}") if known else None


def _views(scene: Scene, side: int) -> list[Scene]:
    size = scene.picture.verify()
    if max(size) <= 2 * side:
        return [scene]
    frames: list[Window] = []
    for each in sorted(scene.objects, key=lambda each: each.box):
        own = Window.around(each.box, size)
        if not each.crowd and not any(frame.holds(own) for frame in frames):
            frames.append(Window.centred(own, max(side, 2 * max(own.size)), size))
    return [view for view in cut(scene, frames) if count_objects([view])]


def _zoomed(scene: Scene, zooms: tuple[float, float]) -> Scene:
    if zooms == (1, 1):
        return scene
    old = scene.picture.verify()
    width, height = (max(round(side * zoom), 1) for side, zoom in zip(old, zooms, strict=True))
    x, y = width / old[0], height / old[1]
    objects = tuple(
        each._replace(box=(each.box[0] * x, each.box[1] * y, each.box[2] * x, each.box[3] * y))
        for each in scene.objects
    )
    return replace(scene, picture=Resized(scene.picture, (width, height)), objects=objects)
