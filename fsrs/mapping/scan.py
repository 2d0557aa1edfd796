"""One image through a model, window by window."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fsrs.batches import batches
from fsrs.data.bands import BandPicture
from fsrs.data.detections import Detections
from fsrs.data.imagery import Pixels
from fsrs.data.raster import Valid
from fsrs.data.sources import Source, Values, open_image
from fsrs.data.windows import Size, Tiling, Window, even_spans, windows
from fsrs.errors import FsrsError
from fsrs.mapping.model import Model
from fsrs.mapping.seams import Tile, merge
from fsrs.nn.runtime import release_freed_memory
from fsrs.progress import say, track

TILE = 1280
"""The longest side of a detector's tile, in the pixels that the detector sees."""
WHOLE = 1920
"""An image no longer than this is one tile."""
LEAST_OVERLAP = 64
MOST_ZOOM = 8
LEAST_DATA = 0.25
"""A box or a classifier's tile needs data in this share of its pixels."""
SCENE_FACTOR = 2
"""A georeferenced image this many times as long as a classifier's examples is cut into tiles."""
PICTURE_FACTOR = 8
"""The same, for an image with no georeference."""


@dataclass(frozen=True)
class Scan:
    """A model, with the choices that apply to every image. `fsrs.predict` describes them."""

    model: Model
    bands: Sequence[str]
    threshold: float
    zoom: float | None
    tile: int | None

    @contextmanager
    def open(self, path: Path) -> Iterator[Source]:
        """Open an image as the examples were opened."""
        values = self.model.manifest.preprocessing.values
        if values is None:
            with open_image(path, self.bands) as source:
                yield source
            return
        with BandPicture(path, values.count).choose(values.positions).open() as source:
            assert isinstance(source, Values)
            if source.raster.dtype != values.type:
                raise FsrsError(
                    f"{path} holds {source.raster.dtype} values, but the examples held "
                    f"{values.type}. Convert it to their type and range."
                )
            yield source

    def run(self, source: Source, name: str, ground: tuple[float, float] | None) -> Detections:
        """Find objects, or label the image or its tiles, in the image's own pixels."""
        preprocessing = self.model.manifest.preprocessing
        zooms = (self.zoom, self.zoom) if self.zoom else preprocessing.zooms(ground)
        resampled = not self.zoom and zooms != (preprocessing.zoom,) * 2
        if ground and resampled:
            sizes = f"{ground[0]:.3g} m pixels, and the examples had {preprocessing.resolution:g} m"
            if max(zooms) > MOST_ZOOM * preprocessing.zoom:
                raise FsrsError(
                    f"{name} has {sizes}: it is too coarse. To try anyway, give --zoom."
                )
            say(f"{name} has {sizes}: it is resampled.")
        if conversion := source.conversion():
            say(f"{name} is read with {conversion}.")
        if self.model.manifest.task == "detection":
            return self._detect(source, name, zooms)
        return self._classify(source, name, zooms, SCENE_FACTOR if ground else PICTURE_FACTOR)

    def _detect(self, source: Source, name: str, zooms: tuple[float, float]) -> Detections:
        wanted = 1.25 * self.model.manifest.preprocessing.side
        side = self.tile or TILE
        overlap = min(max(wanted, LEAST_OVERLAP), side / 3)
        if not self.tile and max(np.multiply(source.size, zooms)) <= WHOLE:
            side = WHOLE + 1
        columns, rows = (
            even_spans(length, Tiling(max(int(side / zoom), 3), max(int(overlap / zoom), 1)))
            for length, zoom in zip(source.size, zooms, strict=True)
        )
        tiles = {}
        for row, column in track(list(np.ndindex(len(rows), len(columns))), name):
            if not column:
                release_freed_memory()
            y, x = rows[row], columns[column]
            window = Window(x.start, y.start, x.stop, y.stop)
            size = _zoomed(window.size, zooms)
            pixels, valid = source.read(window, size)
            if _is_empty(pixels, valid):
                continue
            found = self.model.detect(pixels, self.threshold)
            boxes = found.boxes.clip(0, size * 2)
            kept = np.array([_has_data(valid, Window.around(box, size)) for box in boxes], bool)
            boxes = boxes * np.divide(window.size * 2, size * 2) + window[:2] * 2
            tiles[row, column] = Tile(window, replace(found, boxes=boxes).where(kept))
        return merge(tiles, source.size, margin=4 / min(zooms))

    def _classify(
        self, source: Source, name: str, zooms: tuple[float, float], factor: int
    ) -> Detections:
        side = self.model.manifest.preprocessing.side
        width, height = source.size
        frames = [Window(0, 0, width, height)]
        if self.tile or (self.tile is None and max(_zoomed(source.size, zooms)) >= factor * side):
            across, down = (self.tile or max(round(side / zoom), 1) for zoom in zooms)
            columns = windows(width, 1, Tiling(across, 0))
            rows = windows(1, height, Tiling(down, 0))
            frames = [Window(x.left, y.top, x.right, y.bottom) for y in rows for x in columns]
        table = []
        for batch in track(batches(frames, self.model.fitted.at_once), name):
            images = {}
            for frame in batch:
                # Methods shrink images themselves; this only bounds the memory.
                pixels, valid = source.read(frame, _zoomed(frame.size, _shrunk(frame.size)))
                blank = len(frames) > 1 and _is_empty(pixels, valid)
                if not blank and (valid is None or valid.mean() >= LEAST_DATA):
                    images[frame] = pixels
            if images:
                scores, labels = self.model.classify(list(images.values())).max(1)
                table += np.column_stack([list(images), scores, labels]).tolist()
        found = Detections.from_table(table)
        return found.where(found.scores >= self.threshold)


def _zoomed(size: Size, zooms: tuple[float, float]) -> Size:
    return max(round(size[0] * zooms[0]), 1), max(round(size[1] * zooms[1]), 1)


def _shrunk(size: Size) -> tuple[float, float]:
    return min(TILE / size[0], 1), min(TILE / size[1], 1)


def _is_empty(pixels: Pixels, valid: Valid | None) -> bool:
    """Tell whether a window holds no data, or one value only."""
    if valid is not None and not valid.any():
        return True
    return bool((pixels[1:] == pixels[:-1]).all() and (pixels[0] == pixels[0, 0]).all())


def _has_data(valid: Valid | None, box: Window) -> bool:
    return min(box.size) > 0 and (valid is None or float(valid[box.slices].mean()) >= LEAST_DATA)
