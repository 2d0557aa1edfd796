"""Where an image's pixels lie on the Earth."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fsrs.data.raster import is_tiff, open_raster
from fsrs.data.windows import Size
from fsrs.errors import FsrsError

LONGITUDE_LATITUDE = "OGC:CRS84"
EARTH_RADIUS = 6_371_008.8
type Points = NDArray[np.float64]
"""An array of shape (..., 2)."""


@dataclass(frozen=True)
class Georeference:
    """A coordinate system, and the affine map into it from an image's pixels."""

    path: Path
    crs: Any
    transform: Any
    size: Size

    @classmethod
    def of(cls, path: Path) -> Georeference | None:
        """Read a GeoTIFF's own, or the world file and ``.aux.xml`` beside an image."""
        if not (is_tiff(path) or path.with_name(f"{path.name}.aux.xml").exists()):
            return None
        with open_raster(path, sidecars=True) as raster:
            crs, transform = raster.file.crs, raster.file.transform
        earthly = crs and (crs.is_geographic or crs.is_projected)
        if not earthly or transform.is_identity or transform.is_degenerate:
            return None
        return cls(path, crs, transform, raster.size)

    def degrees(self, pixels: Points) -> Points:
        """Convert pixel positions to longitude and latitude."""
        mapped = _affine(self.transform, pixels)
        return self._reproject(mapped, self.crs, LONGITUDE_LATITUDE)

    def converted(self, points: Points, crs: Any) -> Points:
        """Bring positions from a coordinate system into this one."""
        return self._reproject(points, crs, self.crs)

    def pixels(self, points: Points) -> Points:
        """Convert positions in this coordinate system to pixels."""
        return _affine(~self.transform, points)

    def corners(self) -> Points:
        """Return the image's four corners, in this coordinate system."""
        return _affine(self.transform, np.array([(0.0, 0), (1, 0), (1, 1), (0, 1)]) * self.size)

    def resolution(self) -> tuple[float, float]:
        """Measure a central pixel's width and height on the ground, in metres."""
        steps = np.array(self.size) / 2 + np.array([(0, 0), (1, 0), (0, 1)])
        longitude, latitude = np.radians(self.degrees(steps)).T
        ring = np.cos(latitude)
        places = np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], 1)
        across, down = EARTH_RADIUS * np.linalg.norm(places[1:] - places[0], axis=1)
        return float(across), float(down)

    def _reproject(self, points: Points, source: Any, target: Any) -> Points:
        import rasterio.warp
        from rasterio._err import CPLE_BaseError

        if not points.size:
            return points
        try:
            with rasterio.Env():
                moved = rasterio.warp.transform(source, target, *points.reshape(-1, 2).T)
        except (CPLE_BaseError, rasterio.errors.RasterioError, rasterio.errors.CRSError) as error:
            raise FsrsError(
                f"Cannot convert from {source} to {target} for {self.path}: {error}. "
                "Check both coordinate systems."
            ) from error
        return np.array(moved).T.reshape(points.shape)


def _affine(transform: Any, points: Points) -> Points:
    matrix = np.reshape(transform[:6], (2, 3))
    return points @ matrix[:, :2].T + matrix[:, 2]
