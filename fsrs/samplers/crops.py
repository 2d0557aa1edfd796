"""A detector's training batches: class-balanced crops, and support chips."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fsrs.data.imagery import CACHE_BYTES, Pixels
from fsrs.data.scenes import Box, Examples, Scene
from fsrs.samplers.augment import Augment, Floats, warp, warp_boxes
from fsrs.samplers.chips import Chips
from fsrs.seeds import generator

IGNORED = -1
"""The label of a box that is neither object nor background: a crowd, or a cut-off object."""

MOSTLY_VISIBLE = 0.6
BARELY_VISIBLE = 0.2


@dataclass(frozen=True)
class Crop:
    """A training view with its (n, 4) boxes and (n,) class indices."""

    pixels: Pixels
    boxes: Floats
    labels: NDArray[np.int64]


class Views(NamedTuple):
    """One step's crops, and equally many chips of each class, class by class."""

    crops: list[Crop]
    chips: list[Pixels]


class CropSampler:
    """Cuts views around the objects of labelled scenes, after resizing them by ``scale``."""

    def __init__(self, examples: Examples, scale: float, augment: Augment) -> None:
        self.scale = scale
        self.augment = augment
        self.label = {name: label for label, name in enumerate(examples.classes)}
        self.instances: list[list[tuple[Scene, Box]]] = [[] for _ in examples.classes]
        for scene in examples.scenes:
            for each in scene.objects:
                if not each.crowd:
                    self.instances[self.label[each.name]].append((scene, each.box))

    def crop(self, label: int, side: int, rng: np.random.Generator) -> Crop:
        """Cut an augmented square that shows a random object of a class, anywhere in it."""
        return self.around(*self._draw(label, rng), side, rng)

    def around(self, scene: Scene, box: Box, side: int, rng: np.random.Generator) -> Crop:
        """Cut an augmented square that shows a box of a scene, anywhere in it."""
        pixels = scene.picture.pixels(self.scale)
        matrix = self.augment.matrix(rng)
        low, high = np.reshape(box, (2, 2)) * self.scale
        reach = side / 2 / np.sqrt(abs(np.linalg.det(matrix)))
        slack = np.maximum(reach - (high - low) / 2, 0)
        centre = (low + high) / 2 + rng.uniform(-slack, slack)
        size = np.array(pixels.shape[1::-1])
        centre = centre.clip(np.minimum(reach, size / 2), np.maximum(size - reach, size / 2))
        view = self.augment.jitter(warp(pixels, matrix, centre, side), rng)

        boxes = np.array([each.box for each in scene.objects]).reshape(-1, 4) * self.scale
        boxes = warp_boxes(boxes, matrix, centre, side)
        labels = np.array([IGNORED if o.crowd else self.label[o.name] for o in scene.objects], int)
        clipped = boxes.clip(0, side)
        # An object larger than the view counts as visible once it fills the view.
        extent = np.minimum(boxes[:, 2:] - boxes[:, :2], side)
        visible = ((clipped[:, 2:] - clipped[:, :2]) / extent).prod(1)
        labels[visible < MOSTLY_VISIBLE] = IGNORED
        kept = visible >= BARELY_VISIBLE
        return Crop(np.asarray(view), clipped[kept], labels[kept])

    def views(
        self, count: int, side: int, weights: Floats, chips: Chips | None, seed: int, number: int
    ) -> Views:
        """Draw a numbered batch: crops around classes by their weights, and chips of each class."""
        rng = generator(seed, "training", number)
        labels = rng.choice(len(weights), count, p=weights / weights.sum())
        views = Views([self.crop(label, side, rng) for label in labels.tolist()], [])
        if chips:
            for label in range(len(weights)):
                views.chips.extend(
                    chips.cut(*self._draw(label, rng), self.scale, rng, self.augment)
                )
        return views

    def plain_chips(self, label: int, chips: Chips) -> list[Pixels]:
        """Cut the chips of every object of a class, without augmentation."""
        return [
            chip
            for scene, box in self.instances[label]
            for chip in chips.cut(scene, box, self.scale, generator(scene.id, box))
        ]

    def fits_in_memory(self) -> bool:
        """Tell whether the cache of pixels can hold every scene that a view may come from."""
        pictures = {scene.picture for own in self.instances for scene, _ in own}
        return 3 * self.scale**2 * sum(math.prod(each.verify()) for each in pictures) <= CACHE_BYTES

    def _draw(self, label: int, rng: np.random.Generator) -> tuple[Scene, Box]:
        return self.instances[label][rng.integers(len(self.instances[label]))]
