"""Image files as GDAL reads them: any bands, any sample type, one window at a time."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fsrs.data.windows import Size, Window
from fsrs.errors import FsrsError, unknown

DRIVERS = ["GTiff", "PNG", "JPEG"]
"""Others, such as VRT, follow paths and addresses that are written in the file."""
BLOCK_CACHE_MB = 256
MOST_PIXELS = 10**12

type Valid = NDArray[np.bool_]
"""For each pixel, whether it holds data."""


def unreadable(path: Path, reason: object) -> FsrsError:
    """Describe an image file that cannot be decoded."""
    return FsrsError(f"Cannot read the image {path}: {str(reason).rstrip('.')}. Restore it.")


class Raster:
    """An open file. Its bands are counted from zero, and named from one."""

    def __init__(self, path: Path, file: Any) -> None:
        self.path = path
        self.file = file
        self.size: Size = file.width, file.height
        self.dtype: str = file.dtypes[0]
        self.kinds: list[str] = [kind.name for kind in file.colorinterp]
        self.colours = sum(kind != "alpha" for kind in self.kinds)

    def names(self) -> dict[str, int]:
        """Map each band's number, description and stated colour to its position."""
        kinds = [kind if self.kinds.count(kind) == 1 else None for kind in self.kinds]
        numbers = [str(band + 1) for band in range(len(kinds))]
        return {
            name: band
            for spellings in (kinds, self.file.descriptions, numbers)
            for band, name in enumerate(spellings)
            if name and name != "undefined"
        }

    def read(
        self, bands: Sequence[int], window: Window, size: Size, resampling: str = "bilinear"
    ) -> tuple[NDArray[Any], Valid]:
        """Read (height, width, bands) values of a window, resampled to a size."""
        from rasterio.enums import Resampling

        where = {
            "indexes": [band + 1 for band in bands],
            "window": ((window.top, window.bottom), (window.left, window.right)),
            "out_shape": (len(bands), size[1], size[0]),
        }
        values = self.file.read(**where, resampling=Resampling[resampling])
        valid = np.ones(values.shape[1:], bool)
        if any(flags[0].name != "all_valid" for flags in self.file.mask_flag_enums):
            valid = self.file.read_masks(**where).any(0)
        if values.dtype.kind == "f":
            valid &= np.isfinite(values).all(0)
        return np.ascontiguousarray(np.moveaxis(values, 0, 2)), valid


def is_tiff(path: Path) -> bool:
    """Tell whether a file is named as a TIFF."""
    return path.suffix.lower() in (".tif", ".tiff")


def find_bands(names: Sequence[str], known: dict[str, int], owner: object) -> list[int]:
    """Look up bands by name. ``b4`` and ``B04`` are one name."""
    positions = {plain_band(name): position for name, position in known.items()}
    for name in names:
        if plain_band(name) not in positions:
            raise unknown(f"band of {owner}", name, known)
    return [positions[plain_band(name)] for name in names]


def plain_band(name: str) -> str:
    """Reduce a band's name to what its spellings share."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", name.strip().casefold())


@contextmanager
def open_raster(path: Path, *, sidecars: bool = False) -> Iterator[Raster]:
    """Open a file.

    Args:
        path: A TIFF, a PNG or a JPEG.
        sidecars: Also read a world file and ``.aux.xml``. Never read pixels then: overviews and
            masks beside the file can be of any format.
    """
    import rasterio
    from rasterio._err import CPLE_BaseError

    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    # Listing a folder of thousands of files at every opening would take most of the time.
    options = {
        "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE" if sidecars else "EMPTY_DIR",
        "GDAL_CACHEMAX": BLOCK_CACHE_MB * 2**20,
        "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",
    }
    try:
        with rasterio.Env(**options), rasterio.DatasetReader(path.absolute(), DRIVERS) as file:
            if "complex" in file.dtypes[0]:
                raise FsrsError(f"{path} holds complex samples. Save their amplitude instead.")
            if file.width * file.height > MOST_PIXELS:
                raise FsrsError(f"{path} has over {MOST_PIXELS:,} pixels. Cut it into scenes.")
            yield Raster(path, file)
    except (rasterio.errors.RasterioError, CPLE_BaseError) as error:
        raise unreadable(path, error.__cause__ or error) from error
