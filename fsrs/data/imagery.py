"""Pictures that are decoded on demand, and the bounded cache that holds their pixels."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from fsrs.errors import FsrsError
from fsrs.files import file_digest

Pixels = NDArray[np.uint8]
"""An RGB image of shape (height, width, 3)."""

CACHE_BYTES = 2**30

_decoded: LRUCache[tuple[str, float], Pixels] = LRUCache(CACHE_BYTES, lambda image: image.nbytes)


def rescale(pixels: Pixels, scale: float) -> Pixels:
    """Resize with antialiasing, so that the point (x, y) moves to (scale·x, scale·y)."""
    if scale == 1:
        return pixels
    height, width = pixels.shape[:2]
    size = max(int(width * scale), 1), max(int(height * scale), 1)
    region = 0, 0, min(size[0] / scale, width), min(size[1] / scale, height)
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR, region))


class Picture(ABC):
    """An image without its labels."""

    @property
    @abstractmethod
    def digest(self) -> str:
        """A hash of the content."""

    @abstractmethod
    def decode(self) -> Pixels:
        """Return the pixels, bypassing the cache."""

    def verify(self) -> tuple[int, int]:
        """Check that the picture decodes whole, and return its width and height."""
        height, width = self.decode().shape[:2]
        return width, height

    def pixels(self, scale: float = 1.0) -> Pixels:
        """Return read-only pixels at a scale, through the cache."""
        key = self.digest, scale
        pixels = _decoded.get(key)
        if pixels is None:
            pixels = rescale(self.decode(), scale)
            pixels.flags.writeable = False
            if pixels.nbytes <= _decoded.maxsize:
                _decoded[key] = pixels
        return pixels


class ArrayPicture(Picture):
    """A picture held in memory."""

    def __init__(self, pixels: Pixels) -> None:
        self._pixels = pixels

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(str(self._pixels.shape).encode() + self._pixels.tobytes()).hexdigest()

    def decode(self) -> Pixels:
        return self._pixels.copy()


class FilePicture(Picture):
    """An 8-bit image file, turned upright as a viewer shows it.

    Args:
        path: The file.
        stated_size: The width and height that its annotations claim, if they claim any.
    """

    def __init__(self, path: Path, stated_size: tuple[int, int] | None = None) -> None:
        self.path = path
        self.stated_size = stated_size

    @cached_property
    def digest(self) -> str:
        return file_digest(self.path)

    def decode(self) -> Pixels:
        with self._open() as image:
            ImageOps.exif_transpose(image, in_place=True)
            return np.asarray(image.convert("RGB"))

    def verify(self) -> tuple[int, int]:
        with self._open() as image:
            width, height = image.size
            # Pillow reports a TIFF's size upright already.
            if image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation, 1) > 4:
                width, height = height, width
            image.draft(None, (1, 1))  # A JPEG is then read whole, at an eighth of its size.
            image.load()
        if self.stated_size not in (None, (width, height)):
            raise FsrsError(
                f"{self.path} is {width}×{height} pixels, but its annotations are for "
                f"{self.stated_size}. It was resized or rotated after labelling: export it again."
            )
        return width, height

    @contextmanager
    def _open(self) -> Iterator[Image.Image]:
        try:
            with Image.open(self.path) as image:
                # Pillow would clip or truncate deeper samples without a word.
                if image.mode[0] in "IF" or any(";16" in str(tile[3]) for tile in image.tile):
                    raise FsrsError(f"{self.path} has over 8 bits a sample. Convert it to 8 bits.")
                yield image
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            reason = getattr(error, "strerror", None) or error
            raise FsrsError(
                f"Cannot read the image {self.path}: {reason}. Restore it or remove its labels."
            ) from error
