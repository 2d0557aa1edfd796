"""Pictures that are decoded on demand, and the bounded cache that holds their pixels."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from PIL import Image

from fsrs.data.index import read_each
from fsrs.data.sources import RGB as RGB
from fsrs.data.sources import Pixels as Pixels
from fsrs.data.sources import Source, open_image
from fsrs.data.windows import Window
from fsrs.errors import FsrsError
from fsrs.files import file_digest
from fsrs.seeds import digest

MOST_WHOLE = 2**28
"""The most pixels that are decoded in one piece."""
CACHE_BYTES = 2**30

_decoded: LRUCache[tuple[str, Any], Pixels] = LRUCache(CACHE_BYTES, lambda image: image.nbytes)


def share_cache(processes: int) -> None:
    """Shrink this process's cache of pixels to its share of the bound."""
    global _decoded
    _decoded = LRUCache(CACHE_BYTES // processes, lambda image: image.nbytes)


def rescale(pixels: Pixels, scale: float) -> Pixels:
    """Resize with antialiasing, so that the point (x, y) moves to (scale·x, scale·y)."""
    if scale == 1:
        return pixels
    height, width = pixels.shape[:2]
    size = max(int(width * scale), 1), max(int(height * scale), 1)
    region = 0, 0, min(size[0] / scale, width), min(size[1] / scale, height)
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR, region))


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    """Stretch an image to a size. Anything but 8-bit RGB comes back as float32, values intact."""
    planes = [pixels]
    if pixels.dtype != np.uint8 or pixels.shape[2] != 3:
        pixels = pixels.astype(np.float32)
        planes = list(np.moveaxis(pixels, 2, 0))
    if pixels.shape[:2] == (height, width):
        return pixels
    images = (Image.fromarray(p).resize((width, height), Image.Resampling.BILINEAR) for p in planes)
    return np.dstack([np.asarray(each) for each in images])


def pixel_digest(pixels: Pixels) -> str:
    """Hash an image's shape and values."""
    return hashlib.sha256(str(pixels.shape).encode() + pixels.tobytes()).hexdigest()


class Picture(ABC):
    """An image without its labels."""

    __slots__ = ()

    @property
    @abstractmethod
    def digest(self) -> str:
        """A hash of the content."""

    @property
    def twin(self) -> str:
        """A key that copies of this image share."""
        return self.digest

    @abstractmethod
    def decode(self) -> Pixels:
        """Return the pixels, bypassing the cache."""

    def crop(self, window: Window) -> Pixels:
        """Return a window's pixels."""
        return _whole(self)[window.slices].copy()

    def verify(self) -> tuple[int, int]:
        """Check that the picture decodes whole, and return its width and height."""
        height, width = self.decode().shape[:2]
        return width, height

    def pixels(self, scale: float = 1.0) -> Pixels:
        """Return read-only pixels at a scale, through the cache."""
        pixels = _decoded.get((self.digest, scale))
        return self._keep(scale, rescale(self.decode(), scale)) if pixels is None else pixels

    def square(self, side: int) -> Pixels:
        """Return read-only pixels stretched to a square, through the cache."""
        key = side, side
        pixels = _decoded.get((self.digest, key))
        return self._keep(key, resize(self.decode(), side, side)) if pixels is None else pixels

    def _keep(self, key: object, pixels: Pixels) -> Pixels:
        pixels.flags.writeable = False
        if pixels.nbytes <= _decoded.maxsize:
            _decoded[self.digest, key] = pixels
        return pixels


@cached(LRUCache(1), key=lambda picture: picture.digest)
def _whole(picture: Picture) -> Pixels:
    """Decode a picture once for a run of its windows."""
    return picture.decode()


def decode_all(pictures: Iterable[Picture]) -> list[Pixels]:
    """Decode pictures, bypassing the cache."""
    return [each.decode() for each in pictures]


class ArrayPicture(Picture):
    """A picture held in memory."""

    def __init__(self, pixels: Pixels) -> None:
        self._pixels = pixels

    @cached_property
    def digest(self) -> str:
        return pixel_digest(self._pixels)

    def decode(self) -> Pixels:
        return self._pixels.copy()

    def verify(self) -> tuple[int, int]:
        return self._pixels.shape[1], self._pixels.shape[0]


class Facts(NamedTuple):
    """What reading a whole image file once has shown."""

    digest: str
    twin: str
    width: int
    height: int
    windowed: bool
    conversion: str


class FilePicture(Picture):
    """An image file as 8-bit RGB.

    Args:
        path: The file.
        stated_size: The width and height that its annotations claim, if they claim any.
        by_pixels: Recognise copies by their pixels, and not only by their bytes.
    """

    bands: tuple[str, ...] = ()
    """The bands to show, by name. Default: the likeliest."""

    def __init__(
        self, path: Path, stated_size: tuple[int, int] | None = None, *, by_pixels: bool = False
    ) -> None:
        self.path = path
        self.stated_size = stated_size
        self.by_pixels = by_pixels

    @cached_property
    def facts(self) -> Facts:
        """Found on first use, unless the catalogue has assigned them from its index."""
        return inspect(self)

    @property
    def digest(self) -> str:
        return digest(self.facts.digest, self.bands) if self.bands else self.facts.digest

    @property
    def twin(self) -> str:
        return self.facts.twin

    def open(self) -> AbstractContextManager[Source]:
        """Open the file."""
        return open_image(self.path, self.bands)

    def decode(self) -> Pixels:
        with self.open() as source:
            return _decode(source, self.path)

    def crop(self, window: Window) -> Pixels:
        if not self.facts.windowed:
            return super().crop(window)
        with self.open() as source:
            return source.read(window, window.size)[0]

    def verify(self) -> tuple[int, int]:
        width, height = self.facts.width, self.facts.height
        if self.stated_size not in (None, (width, height)):
            raise FsrsError(
                f"{self.path} is {width}×{height} pixels, but its annotations are for "
                f"{self.stated_size}. It was resized or rotated after labelling: export it again."
            )
        return width, height


def inspect_all(pictures: Sequence[FilePicture], title: str) -> None:
    """Give pictures their facts, from the index where it has them."""
    pictures = [each for each in pictures if "facts" not in vars(each)]
    answers = read_each(title, [(picture.path, picture) for picture in pictures], inspect)
    for picture, facts in zip(pictures, answers, strict=True):
        picture.facts = Facts(*facts)


def inspect(picture: FilePicture) -> Facts:
    """Read a whole image file, to be sure that it can be read."""
    with picture.open() as source:
        if picture.by_pixels:
            pixels = _decode(source, picture.path)
            twin, size = pixel_digest(pixels)[:24], pixels.shape[1::-1]
        else:
            source.check()
            twin, size = "", source.size
        conversion = source.conversion()
    content = file_digest(picture.path)
    return Facts(content, twin or content, size[0], size[1], source.windowed, conversion)


def _decode(source: Source, path: Path) -> Pixels:
    if source.windowed and source.size[0] * source.size[1] > MOST_WHOLE:
        raise FsrsError(f"{path} has over {MOST_WHOLE:,} pixels. Cut it into chips.")
    return source.whole()
