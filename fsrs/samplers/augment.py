"""Random views of an image: flips, rotation, scaling and colour jitter."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance
from pydantic import Field

from fsrs.config import Config
from fsrs.data.imagery import Pixels

type Floats = NDArray[np.floating]

PADDING = (124, 116, 104)


class Augment(Config):
    """How training views vary."""

    flip: bool = True
    """Flip horizontally, vertically and about the diagonal, each with probability one half."""
    rotation: Annotated[float, Field(ge=0, le=180)] = 45
    """The largest rotation, in degrees."""
    rotated: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The share of views that are rotated."""
    zoom: Annotated[float, Field(ge=1, le=4)] = 1.4
    """Scale varies log-uniformly between this factor and its inverse."""
    colour: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """Brightness, contrast and saturation each vary by this fraction."""

    def matrix(self, rng: np.random.Generator) -> Floats:
        """Draw the 2×2 map from image offsets (x, y) to view offsets."""
        turn = np.radians(rng.uniform(-self.rotation, self.rotation))
        turn *= rng.random() < self.rotated
        matrix = rotation(turn)
        if self.flip:
            matrix = matrix[rng.permutation(2)] * (rng.integers(2, size=(2, 1)) * 2 - 1)
        return matrix * self.zoom ** rng.uniform(-1, 1)

    def jitter(self, view: Image.Image, rng: np.random.Generator) -> Image.Image:
        """Vary a view's colours."""
        if self.colour:
            for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
                view = enhancer(view).enhance(1 + rng.uniform(-self.colour, self.colour))
        return view


def rotation(turn: float) -> Floats:
    """Return the 2×2 rotation by an angle in radians."""
    return np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])


def warp(
    pixels: Pixels, matrix: Floats, centre: Floats, side: int, fill: tuple[int, ...] = PADDING
) -> Image.Image:
    """Cut the square view in which the point p lands at ``matrix @ (p - centre) + side / 2``."""
    inverse = np.linalg.inv(matrix)
    reach = np.abs(inverse).sum(1) * side / 2 + 2
    size = np.array(pixels.shape[1::-1])
    start = np.floor(centre - reach).astype(int).clip(0, size - 1)
    stop = np.ceil(centre + reach).astype(int).clip(start + 1, size)
    region = Image.fromarray(pixels[start[1] : stop[1], start[0] : stop[0]])
    offset = centre - start - inverse.sum(1) * side / 2
    return region.transform(
        (side, side),
        Image.Transform.AFFINE,
        np.column_stack([inverse, offset]).ravel().tolist(),
        Image.Resampling.BILINEAR,
        fillcolor=fill,
    )


def warp_boxes(boxes: Floats, matrix: Floats, centre: Floats, side: int) -> Floats:
    """Move (n, 4) boxes as `warp` moves pixels.

    A rotated box encloses the ellipse inscribed in the old one: enclosing its corners would
    double the area of a round object's box at 45 degrees.
    """
    middles = ((boxes[:, :2] + boxes[:, 2:]) / 2 - centre) @ matrix.T + side / 2
    halves = np.sqrt(((boxes[:, 2:] - boxes[:, :2]) / 2) ** 2 @ (matrix**2).T)
    return np.concatenate([middles - halves, middles + halves], 1)
