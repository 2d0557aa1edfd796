"""How a detector's support example is shown to it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fsrs.data.imagery import Pixels
from fsrs.data.scenes import Box, Scene
from fsrs.samplers.augment import PADDING, Augment, Floats, rotation, warp, warp_boxes

CONTEXT = 16
"""Pixels of the original image that a chip shows around its box."""

Frame = Literal["context", "object", "scene"]


@dataclass(frozen=True)
class Chips:
    """A style of support chip.

    Attributes:
        side: Its side in pixels.
        frame: The box with its context; the box alone, padded with black; or the whole image.
        mask: Add a fourth channel that is 255 inside the box.
        rotated: Randomly rotated copies that join each chip.
        train_on_all: A training step takes a chip with all its copies, and not one of them.
    """

    side: int
    frame: Frame = "context"
    mask: bool = False
    rotated: int = 0
    train_on_all: bool = False

    def cut(
        self,
        scene: Scene,
        box: Box,
        scale: float,
        rng: np.random.Generator,
        augment: Augment | None = None,
    ) -> list[Pixels]:
        """Cut an object's chip and its copies; with ``augment``, as a training step takes them."""
        pixels, edges, centre, zoom = self._frame(scene, box, scale)
        turns = [0.0, *rng.uniform(0, 2 * np.pi, self.rotated)]
        if augment and self.rotated and not self.train_on_all:
            turns = [rng.choice(turns)]
        chips = []
        for turn in turns:
            matrix = rotation(turn) * zoom
            if augment and self.frame != "scene":
                matrix = augment.matrix(rng) @ matrix
            fill = (0, 0, 0) if self.frame == "object" else PADDING
            view = warp(pixels, matrix, centre, self.side, fill)
            chip = np.asarray(augment.jitter(view, rng) if augment else view)
            if self.mask:
                chip = np.dstack([chip, self._mask(warp_boxes(edges, matrix, centre, self.side))])
            chips.append(chip)
        return chips

    def _frame(self, scene: Scene, box: Box, scale: float) -> tuple[Pixels, Floats, Floats, float]:
        """Return pixels, the (1, 4) box in them, and the centre and zoom that fill a chip."""
        low, high = corners = np.reshape(box, (2, 2))
        if self.frame == "scene":
            edges = corners * self.side / scene.picture.verify()
            return (
                scene.picture.square(self.side),
                edges.reshape(1, 4),
                np.full(2, self.side / 2),
                1,
            )
        pixels, corners = scene.picture.pixels(scale), corners * scale
        centre = (low + high) / 2 * scale
        zoom = self.side / ((high - low).max() + 2 * CONTEXT * (self.frame == "context")) / scale
        if self.frame == "object":
            start = np.floor(corners[0]).astype(int).clip(0, np.array(pixels.shape[1::-1]) - 1)
            stop = np.maximum(np.ceil(corners[1]).astype(int), start + 1)
            pixels, corners = pixels[start[1] : stop[1], start[0] : stop[0]], corners - start
            centre -= start
        return pixels, corners.reshape(1, 4), centre, zoom

    def _mask(self, edges: Floats) -> Pixels:
        left, top = np.floor(edges[0, :2]).astype(int).clip(0)
        right, bottom = np.ceil(edges[0, 2:]).astype(int).clip(0)
        mask = np.zeros((self.side, self.side), np.uint8)
        mask[top:bottom, left:right] = 255
        return mask
