"""Chips with deep samples or many bands, and the choice of bands by name or number."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from fsrs.data.imagery import RGB, FilePicture
from fsrs.data.raster import find_bands, is_tiff, open_raster
from fsrs.data.scenes import Dataset
from fsrs.data.sources import Source, Values, open_image
from fsrs.errors import FsrsError
from fsrs.progress import say
from fsrs.seeds import digest


class BandPicture(FilePicture):
    """A file of ``count`` bands, read with its values and its sample type unchanged."""

    def __init__(self, path: Path, count: int) -> None:
        super().__init__(path, by_pixels=True)
        self.count = count
        self.chosen = list(range(count))

    @cached_property
    def digest(self) -> str:
        return digest(self.facts.digest, self.chosen)

    def choose(self, positions: Sequence[int]) -> BandPicture:
        """Return the picture with only these bands, counted from zero, in this order."""
        picture = copy.copy(self)
        vars(picture).pop("digest", None)
        picture.chosen = [self.chosen[position] for position in positions]
        return picture

    @contextmanager
    def open(self) -> Iterator[Source]:
        with open_raster(self.path) as raster:
            if raster.file.count != self.count:
                raise FsrsError(
                    f"{self.path} has {raster.file.count} bands, but the examples or the dataset "
                    f"have {self.count}. Give every image the same bands."
                )
            yield Values(raster, self.chosen)


def count_bands(path: Path) -> int | None:
    """Count a file's bands, or return None for an image that is 8-bit grey, RGB or RGBA."""
    with open_image(path) as source:
        if not source.conversion():
            return None
    with open_raster(path) as raster:
        return raster.file.count


def choose_bands(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """Keep the named bands, in the order given, and state how scenes become colours."""
    pictures = [scene.picture for scene in dataset.scenes]
    if pictures and isinstance(pictures[0], BandPicture):
        return _choose_values(dataset, pictures[0], names) if names else dataset
    files = [each for each in pictures if isinstance(each, FilePicture)]
    conversions = {each.path: each.facts.conversion for each in files if each.facts.conversion}
    if names and tuple(name.casefold() for name in names) != RGB:
        if not any(each.facts.windowed or is_tiff(each.path) for each in files):
            asked = ", ".join(map(repr, names))
            raise FsrsError(
                f"{dataset.name} is plain RGB. --bands {asked} needs multi-band images."
            )
        scenes = tuple(replace(each, picture=copy.copy(each.picture)) for each in dataset.scenes)
        dataset, conversions = replace(dataset, scenes=scenes), {}
        for picture in (each.picture for each in scenes if isinstance(each.picture, FilePicture)):
            picture.bands = tuple(names)
            with picture.open() as source:
                conversions[picture.path] = source.conversion() or f"bands {' '.join(names)}"
    if not conversions:
        return dataset
    (path, conversion), *others = conversions.items()
    note = f"{path.name} is read with {conversion}."
    note += f" {len(others)} more images are converted, each by its own values." * bool(others)
    say(note)
    return replace(dataset, notes=(*dataset.notes, note))


def _choose_values(dataset: Dataset, first: BandPicture, names: Sequence[str]) -> Dataset:
    with open_raster(first.path) as raster:
        stated = raster.names()
    known = {name: first.chosen.index(i) for name, i in stated.items() if i in first.chosen}
    known |= {name: position for position, name in enumerate(dataset.bands)}
    positions = find_bands(names, known, dataset.name)
    if len(set(positions)) < len(positions):
        raise FsrsError(f"--bands {' '.join(names)} repeats a band. Name each once.")
    scenes = []
    for scene in dataset.scenes:
        assert isinstance(scene.picture, BandPicture)
        scenes.append(replace(scene, picture=scene.picture.choose(positions)))
    return replace(dataset, scenes=tuple(scenes), bands=tuple(dataset.bands[i] for i in positions))
