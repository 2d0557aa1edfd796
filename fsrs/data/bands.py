"""TIFFs with deep samples or many bands, and the choice of bands by name."""

import copy
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fsrs.data.imagery import RGB, FilePicture, Pixels, unreadable
from fsrs.data.scenes import Dataset
from fsrs.errors import FsrsError, unknown
from fsrs.seeds import digest


class BandPicture(FilePicture):
    """A TIFF of ``count`` bands, read with its values and its sample type unchanged."""

    def __init__(self, path: Path, count: int) -> None:
        super().__init__(path, by_pixels=True)
        self.count = count
        self.chosen = list(range(count))

    @cached_property
    def digest(self) -> str:
        return digest(self.facts.digest, self.chosen)

    def choose(self, positions: Sequence[int]) -> "BandPicture":
        """Return the picture with only these bands, counted from zero, in this order."""
        picture = copy.copy(self)
        vars(picture).pop("digest", None)
        picture.chosen = [self.chosen[position] for position in positions]
        return picture

    def decode(self) -> Pixels:
        with _opened(self.path) as raster:
            if raster.count != self.count:
                raise FsrsError(
                    f"{self.path} has {raster.count} bands, but its dataset has {self.count}. "
                    "Give every image the same bands."
                )
            pixels = np.moveaxis(raster.read([band + 1 for band in self.chosen]), 0, 2)
        if not np.isfinite(pixels).all():
            raise FsrsError(f"{self.path} holds NaN or infinite values. Fill them, or remove it.")
        return pixels


def count_bands(path: Path) -> int | None:
    """Count a TIFF's bands, or return None for an image that is 8-bit grey, RGB or RGBA."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        return None
    with _opened(path) as raster:
        colours = sum(kind.name != "alpha" for kind in raster.colorinterp)
        return None if raster.dtypes[0] == "uint8" and colours in (1, 3) else raster.count


def choose_bands(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """Keep the named bands, in the order given. ``b4`` and ``B04`` are one name."""
    known = {_plain(name): position for position, name in enumerate(dataset.bands)}
    for name in names:
        if _plain(name) not in known:
            raise unknown(f"band of {dataset.name}", name, dataset.bands)
    positions = [known[_plain(name)] for name in names]
    bands = tuple(dataset.bands[position] for position in positions)
    if bands in ((), dataset.bands):
        return dataset
    if dataset.bands == RGB:
        raise FsrsError(f"{dataset.name} is plain RGB. --bands is for multi-band images.")
    if len(set(bands)) < len(bands):
        raise FsrsError(f"--bands {' '.join(names)} repeats a band. Name each once.")
    scenes = []
    for scene in dataset.scenes:
        assert isinstance(scene.picture, BandPicture)
        scenes.append(replace(scene, picture=scene.picture.choose(positions)))
    return replace(dataset, scenes=tuple(scenes), bands=bands)


def _plain(name: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", name.casefold())


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import rasterio

    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    try:
        # Listing a folder of thousands of files at every opening would take most of the time.
        # One driver only: others, such as VRT, follow paths and addresses written in the file.
        with (
            rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"),
            rasterio.open(path.absolute(), driver="GTiff") as raster,
        ):
            yield raster
    except rasterio.errors.RasterioError as error:
        raise unreadable(path, str(error).rstrip(".")) from error
