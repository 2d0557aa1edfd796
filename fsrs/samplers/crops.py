"""A detector's training batches: class-balanced crops, and support chips."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fsrs.data.imagery import Pixels
from fsrs.data.scenes import Box, Examples, Scene
from fsrs.samplers.augment import Augment, Floats, warp, warp_boxes

IGNORED = -1
"""The label of a box that is neither object nor background: a crowd, or a cut-off object."""

MOSTLY_VISIBLE = 0.6
BARELY_VISIBLE = 0.2
CHIP_CONTEXT = 16
"""Pixels of the original image that a chip shows around its box."""


@dataclass(frozen=True)
class Crop:
    """A training view with its (n, 4) boxes and (n,) class indices."""

    pixels: Pixels
    boxes: Floats
    labels: NDArray[np.int64]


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
        scene, box = self._draw(label, rng)
        pixels = scene.picture.pixels(self.scale)
        matrix = self.augment.matrix(rng)
        low, high = np.reshape(box, (2, 2)) * self.scale
        reach = side / 2 / np.sqrt(abs(np.linalg.det(matrix)))
        slack = np.maximum(reach - (high - low) / 2, 0)
        centre = (low + high) / 2 + rng.uniform(-slack, slack)
        size = np.array(pixels.shape[1::-1])
        centre = centre.clip(np.minimum(reach, size / 2), np.maximum(size - reach, size / 2))
        view = self.augment.jitter(warp(pixels, matrix, centre, side), rng)

        boxes = np.array([each.box for each in scene.objects]) * self.scale
        boxes = warp_boxes(boxes, matrix, centre, side)
        labels = np.array([IGNORED if o.crowd else self.label[o.name] for o in scene.objects])
        clipped = boxes.clip(0, side)
        # An object larger than the view counts as visible once it fills the view.
        extent = np.minimum(boxes[:, 2:] - boxes[:, :2], side)
        visible = ((clipped[:, 2:] - clipped[:, :2]) / extent).prod(1)
        labels[visible < MOSTLY_VISIBLE] = IGNORED
        kept = visible >= BARELY_VISIBLE
        return Crop(np.asarray(view), clipped[kept], labels[kept])

    def chips(self, labels: Sequence[int], side: int, rng: np.random.Generator) -> list[Pixels]:
        """Cut one augmented chip of a random object for each label."""
        chips = []
        for label in labels:
            scene, box = self._draw(label, rng)
            pixels, zoom, centre = self._frame(scene, box, side)
            view = warp(pixels, self.augment.matrix(rng) * zoom, centre, side)
            chips.append(np.asarray(self.augment.jitter(view, rng)))
        return chips

    def plain_chips(self, label: int, side: int) -> list[Pixels]:
        """Cut a chip of every object of a class, without augmentation."""
        frames = (self._frame(scene, box, side) for scene, box in self.instances[label])
        return [np.asarray(warp(p, np.eye(2) * zoom, centre, side)) for p, zoom, centre in frames]

    def _draw(self, label: int, rng: np.random.Generator) -> tuple[Scene, Box]:
        return self.instances[label][rng.integers(len(self.instances[label]))]

    def _frame(self, scene: Scene, box: Box, side: int) -> tuple[Pixels, float, Floats]:
        """Find the zoom and the centre at which a box and its context fill a chip."""
        low, high = np.reshape(box, (2, 2))
        zoom = side / ((high - low).max() + 2 * CHIP_CONTEXT) / self.scale
        return scene.picture.pixels(self.scale), zoom, (low + high) / 2 * self.scale
