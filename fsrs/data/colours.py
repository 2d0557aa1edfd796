"""How a raster's bands and values become 8-bit red, green and blue."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fsrs.data.raster import Raster, Valid, find_bands, plain_band
from fsrs.data.windows import Window
from fsrs.errors import FsrsError

TRUE_COLOUR = (("red", "green", "blue"), ("B04", "B03", "B02"))
PERCENTILES = 0.1, 99.9
"""Wide, because the objects of interest are often a scene's brightest few pixels."""
SAMPLE_SIDE = 1024
FILL_SHARE = 0.05
"""A value that this share of the pixels have is a border or a fill, declared or not."""
FEW_SHADES = 8
"""Unless the other pixels have only this many values, as a mask has."""


@dataclass(frozen=True)
class Colours:
    """The one or three bands that are shown, and the values that become 0 and 255, if any do."""

    bands: tuple[int, ...]
    stretch: tuple[float, float] | None

    @classmethod
    def choose(cls, raster: Raster, names: Sequence[str]) -> Colours:
        """Take the named bands, else true colour, else the first; and measure the whole scene."""
        if len(names) not in (0, 1, 3):
            raise FsrsError(f"Name one band or three for a picture, not {' '.join(names)}.")
        known = raster.names()
        plain = set(map(plain_band, known))
        stated = (each for each in TRUE_COLOUR if plain >= set(map(plain_band, each)))
        names = names or next(stated, ("1", "2", "3") if raster.colours >= 3 else ("1",))
        bands = tuple(find_bands(names, known, raster.path))
        return cls(bands, None if raster.dtype == "uint8" else _limits(raster, bands))

    def apply(self, values: NDArray[Any], valid: Valid) -> NDArray[np.uint8]:
        """Convert (height, width, bands) values. Stretched pixels without data become black."""
        if self.stretch:
            low, high = self.stretch
            values = np.where(valid[..., None], values.clip(low, high), low).astype(np.float32)
            values = np.rint((values - low) * (255 / (high - low))).astype(np.uint8)
        return values if values.shape[2] == 3 else values.repeat(3, 2)

    def __str__(self) -> str:
        numbers = " ".join(str(band + 1) for band in self.bands)
        shown = f"bands {numbers} as RGB" if len(self.bands) == 3 else f"band {numbers} as grey"
        if self.stretch:
            shown += ", stretched from {:g} to {:g}".format(*self.stretch)
        return shown


def _limits(raster: Raster, bands: Sequence[int]) -> tuple[float, float]:
    """Find one range for all bands, so that their balance is kept."""
    width, height = raster.size
    size = min(width, SAMPLE_SIDE), min(height, SAMPLE_SIDE)
    values, valid = raster.read(bands, Window(0, 0, width, height), size, "nearest")
    sample = values[valid].astype(float)
    if not len(sample):
        return 0.0, 1.0
    shades, counts = np.unique(sample[:: len(sample) // 4096 + 1], axis=0, return_counts=True)
    for shade in shades[counts > FILL_SHARE * counts.sum()]:
        rest = sample[(sample != shade).any(1)]
        sample = rest if len(np.unique(rest[:: len(rest) // 4096 + 1])) > FEW_SHADES else sample
    for low, high in (np.percentile(sample, PERCENTILES), (sample.min(), sample.max())):
        if low < high:
            return float(low), float(high)
    return (0.0, 2 * float(high)) if high > 0 else (float(low), float(low + abs(low) + 1))
