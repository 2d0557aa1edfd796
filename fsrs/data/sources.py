"""An open image file of any kind, read window by window."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from fsrs.data.colours import TRUE_COLOUR, Colours
from fsrs.data.raster import Raster, Valid, find_bands, is_tiff, open_raster, unreadable
from fsrs.data.windows import Size, Tiling, Window, windows
from fsrs.errors import FsrsError

type Pixels = NDArray[Any]
"""An image of shape (height, width, bands): 8-bit RGB, unless its dataset names other bands."""

RGB = TRUE_COLOUR[0]
LARGE_PIXELS = 2**26
"""A scene with more pixels is never decoded whole if it can be read by windows."""

_GDAL_CODECS = "ZSTD", "LZMA", "WEBP", "LERC", "LERC_DEFLATE", "LERC_ZSTD"
_PLAIN_BANDS = {name: i for names in (RGB, "123") for i, name in enumerate(names)}


class Source(ABC):
    """Pixels, as a method takes them.

    Attributes:
        size: The width and the height, upright.
        windowed: Whether a window costs only its own pixels.
    """

    size: Size
    windowed = True

    @abstractmethod
    def read(self, window: Window, size: Size) -> tuple[Pixels, Valid | None]:
        """Read a window at a size, and flag the pixels that hold data. None means all."""

    def whole(self) -> Pixels:
        """Read all of the image."""
        return self.read(Window(0, 0, *self.size), self.size)[0]

    def conversion(self) -> str:
        """Say what is done to the file's values, if a viewer could show them otherwise."""
        return ""

    def check(self) -> None:
        """Read everything once, to be sure that it can be read."""
        for window in windows(*self.size, Tiling(2048, 0)):
            self.read(window, window.size)


class _Plain(Source):
    """An ordinary 8-bit picture, turned upright as a viewer shows it."""

    windowed = False

    def __init__(self, image: Image.Image, path: Path, bands: Sequence[str]) -> None:
        self.image, self.path = image, path
        self.bands = find_bands(bands, _PLAIN_BANDS, path)

    @cached_property
    def size(self) -> Size:  # type: ignore[override]
        with _pillow_errors(self.path):
            # Pillow reports a TIFF's size upright already.
            tags = {} if self.image.format == "TIFF" else self.image.getexif()
        turn = tags.get(ExifTags.Base.Orientation)
        return self.image.size[::-1] if turn in (5, 6, 7, 8) else self.image.size

    def read(self, window: Window, size: Size) -> tuple[Pixels, Valid | None]:
        part = self._upright.crop(window)
        valid = None
        if part.has_transparency_data:
            alpha = part.convert("RGBA").getchannel("A")
            valid = np.asarray(alpha.resize(size, Image.Resampling.NEAREST)) > 0
        return self._pixels(part, size), valid

    def whole(self) -> Pixels:
        return self._pixels(self._upright, self._upright.size)

    def check(self) -> None:
        _ = self.size
        with _pillow_errors(self.path):
            self.image.draft(None, (1, 1))  # A JPEG is then read whole, at an eighth of its size.
            self.image.load()

    @cached_property
    def _upright(self) -> Image.Image:
        with _pillow_errors(self.path):
            ImageOps.exif_transpose(self.image, in_place=True)
            self.image.load()
        return self.image

    def _pixels(self, image: Image.Image, size: Size) -> Pixels:
        image = image if image.mode == "RGB" else image.convert("RGB")
        if size != image.size:
            image = image.resize(size, Image.Resampling.BILINEAR)
        pixels = np.asarray(image)
        return pixels[..., (self.bands * 3)[:3]] if self.bands else pixels


def _version(raster: Raster, bands: Sequence[str]) -> tuple[object, ...]:
    status = raster.path.stat()
    return raster.path.absolute(), status.st_size, status.st_ctime_ns, tuple(bands)


@cached(LRUCache(4096), key=_version, lock=Lock())
def _colours(raster: Raster, bands: Sequence[str]) -> Colours:
    """Measure a file once, however often it is opened."""
    return Colours.choose(raster, bands)


class _Coloured(Source):
    """A raster as 8-bit RGB, with one stretch for all of its windows."""

    def __init__(self, raster: Raster, bands: Sequence[str]) -> None:
        self.raster, self.size = raster, raster.size
        self.colours = _colours(raster, bands)

    def read(self, window: Window, size: Size) -> tuple[Pixels, Valid | None]:
        if self.raster.kinds[0] != "palette":
            values, valid = self.raster.read(self.colours.bands, window, size)
            return self.colours.apply(values, valid), valid
        values, valid = self.raster.read([0], window, size, "nearest")
        table = np.array([rgba[:3] for rgba in self.raster.file.colormap(1).values()], np.uint8)
        return table.take(values[..., 0], axis=0, mode="clip"), valid

    def conversion(self) -> str:
        obvious = self.raster.colours in (1, 3) and not self.colours.stretch
        return "" if obvious else str(self.colours)


class Values(Source):
    """Some of a raster's bands, with their values and sample type unchanged.

    A pixel without data takes the mean of its window's others.
    """

    def __init__(self, raster: Raster, bands: Sequence[int]) -> None:
        self.raster, self.bands, self.size = raster, bands, raster.size

    def read(self, window: Window, size: Size) -> tuple[Pixels, Valid]:
        values, valid = self.raster.read(self.bands, window, size)
        if not valid.all():
            values[~valid] = values[valid].mean(0) if valid.any() else 0
        return values, valid

    def whole(self) -> Pixels:
        values, valid = self.read(Window(0, 0, *self.size), self.size)
        if not valid.any():
            raise FsrsError(f"{self.raster.path} holds only NaN or nodata. Remove it.")
        return values


@contextmanager
def open_image(path: Path, bands: Sequence[str] = ()) -> Iterator[Source]:
    """Open a file as 8-bit RGB, from the named bands or else the likeliest.

    Pillow reads ordinary pictures. GDAL reads what Pillow would clip, refuse or hold whole.
    """
    if is_tiff(path):
        with open_raster(path) as raster:
            if not _is_ordinary(raster, bands):
                yield _Coloured(raster, bands)
                return
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    try:
        with _pillow_errors(path):
            image = Image.open(path)
    except Image.DecompressionBombError:
        pass
    else:
        with image:
            if not _is_deep(image):
                yield _Plain(image, path, bands)
                return
    with open_raster(path) as raster:
        yield _Coloured(raster, bands)


def _is_deep(image: Image.Image) -> bool:
    """Tell whether a file has over 8 bits a sample, which Pillow would clip without a word."""
    return image.mode[0] in "IF" or any(
        ";16" in str(tile[3]) for tile in getattr(image, "tile", ())
    )


def _is_ordinary(raster: Raster, bands: Sequence[str]) -> bool:
    file = raster.file
    mapped = file.crs or file.nodata is not None or not file.transform.is_identity
    small = file.width * file.height <= LARGE_PIXELS
    simple = raster.dtype == "uint8" and raster.colours in (1, 3) and not bands
    common = file.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION") not in _GDAL_CODECS
    return file.driver != "GTiff" or (simple and small and common and not mapped)


@contextmanager
def _pillow_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SyntaxError, ValueError) as error:
        raise unreadable(path, getattr(error, "strerror", None) or error) from error
