"""Pictures that are decoded on demand, and the bounded cache that holds their pixels."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from fsrs.errors import FsrsError
from fsrs.files import file_digest

Pixels = NDArray[Any]
"""An image of shape (height, width, bands): 8-bit RGB, unless its dataset names other bands."""

RGB = ("red", "green", "blue")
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


class FilePicture(Picture):
    """An 8-bit image file, turned upright as a viewer shows it.

    Args:
        path: The file.
        stated_size: The width and height that its annotations claim, if they claim any.
        by_pixels: Recognise copies by their pixels, and not only by their bytes.
    """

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
        return self.facts.digest

    @property
    def twin(self) -> str:
        return self.facts.twin

    def decode(self) -> Pixels:
        with _opened(self.path) as image:
            ImageOps.exif_transpose(image, in_place=True)
            return np.asarray(image.convert("RGB"))

    def verify(self) -> tuple[int, int]:
        width, height = self.facts.width, self.facts.height
        if self.stated_size not in (None, (width, height)):
            raise FsrsError(
                f"{self.path} is {width}×{height} pixels, but its annotations are for "
                f"{self.stated_size}. It was resized or rotated after labelling: export it again."
            )
        return width, height


def inspect(picture: FilePicture) -> Facts:
    """Read a whole image file, to be sure that it can be read."""
    if picture.by_pixels:
        pixels = picture.decode()
        return Facts(file_digest(picture.path), pixel_digest(pixels)[:24], *pixels.shape[1::-1])
    with _opened(picture.path) as image:
        width, height = image.size
        # Pillow reports a TIFF's size upright already.
        if image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation, 1) > 4:
            width, height = height, width
        image.draft(None, (1, 1))  # A JPEG is then read whole, at an eighth of its size.
        image.load()
    digest = file_digest(picture.path)
    return Facts(digest, digest, width, height)


def unreadable(path: Path, reason: object) -> FsrsError:
    """Describe an image file that cannot be decoded."""
    return FsrsError(f"Cannot read the image {path}: {reason}. Restore it or remove its labels.")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            # Pillow would clip or truncate deeper samples without a word.
            if image.mode[0] in "IF" or any(";16" in str(tile[3]) for tile in image.tile):
                raise FsrsError(f"{path} has over 8 bits a sample. Convert it to 8 bits.")
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise unreadable(path, getattr(error, "strerror", None) or error) from error
