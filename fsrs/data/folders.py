"""Class folders: ``CLASS/image``, or ``CATEGORY/CLASS/image``."""

import filecmp
import os
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from fsrs.data.bands import BandPicture, count_bands
from fsrs.data.download import Archive, install
from fsrs.data.imagery import RGB, FilePicture
from fsrs.data.scenes import WHOLE, Dataset, Object, Scene
from fsrs.errors import FsrsError, abridge
from fsrs.files import find, is_hidden

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
PARTS = {"train", "training", "val", "valid", "validation", "test", "testing"}
MOST_FOLDERS = 100_000

Listing = Mapping[Path, Sequence[str]]
"""The names of the images in each folder that holds any."""


def list_images(top: Path) -> dict[Path, list[str]]:
    """Find the images at or below a folder, through links too, but without hidden files."""
    listing, seen = {}, set()
    for folder, below, files in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            below.clear()
            continue
        seen.add(real)
        if len(seen) > MOST_FOLDERS:
            raise FsrsError(f"{top} holds over {MOST_FOLDERS} folders. Name the dataset's own.")
        below[:] = sorted(name for name in below if not is_hidden(Path(name)))
        images = [name for name in files if name[0] != "." and name.lower().endswith(SUFFIXES)]
        if images:
            listing[Path(folder)] = sorted(images)
    return listing


def by_stem(folders: Iterable[Path]) -> dict[str, Path]:
    """Find the images directly in some folders, by their names without the suffix."""
    images: dict[str, Path] = {}
    for path in (path for folder in folders for path in find(folder, "*")):
        if path.suffix.lower() in SUFFIXES and images.setdefault(path.stem, path) != path:
            twin = images[path.stem]
            if not filecmp.cmp(twin, path, shallow=False):
                raise FsrsError(f"One label file could mean {twin} or {path}. Remove one of them.")
    return images


def read_folders(top: Path, listing: Listing) -> Dataset:
    """Read class folders, below any number of wrapping folders.

    Folders named ``train``, ``val`` and ``test`` above the classes are pooled.
    """
    holders = {parent for folder in listing for parent in folder.parents}
    leaves = [folder for folder in listing if folder not in holders]
    if len(leaves) < 2:
        raise FsrsError(f"{top} needs at least two folders of images, one for each class.")
    root = Path(os.path.commonpath(leaves))
    names = {folder: _text(folder.relative_to(root).as_posix()).split("/") for folder in leaves}
    notes = []
    if all(len(parts) > 1 and parts[0].lower() in PARTS for parts in names.values()):
        names = {folder: parts[1:] for folder, parts in names.items()}
        notes.append("The train, val and test folders are pooled: episodes make their own split.")
    shallow, *_, deep = sorted(leaves, key=lambda folder: len(names[folder]))
    inside = [folder for folder in listing if folder in holders and root in folder.parents]
    if len(names[shallow]) != len(names[deep]) or len(names[deep]) > 2 or inside:
        raise FsrsError(
            f"{top} has images in both {(inside or [shallow])[0]} and {deep}. "
            "Arrange all of them as CLASS/image, or all as CATEGORY/CLASS/image."
        )
    categories: dict[str, str] = {}
    for parts in names.values():
        if len(parts) == 2 and categories.setdefault(parts[1], parts[0]) != parts[0]:
            raise FsrsError(
                f"{top} has the class {parts[1]!r} under both {categories[parts[1]]!r} and "
                f"{parts[0]!r}. Rename one of them."
            )
    if strays := [name for folder in listing if folder in holders for name in listing[folder]]:
        notes.append(f"Images outside the class folders are not read: {abridge(strays)}.")
    classes = {folder: parts[-1] for folder, parts in names.items()}
    return labelled_folders(top.resolve().name, listing, classes, categories, notes)


def fetch_folders(top: Path, archive: Archive) -> Dataset:
    """Read class folders, installing them from an archive if there are no images yet."""
    if not (listing := list_images(top)):
        install(archive, top)
        listing = list_images(top)
    return read_folders(top, listing)


def labelled_folders(
    name: str,
    listing: Listing,
    classes: Mapping[Path, str],
    categories: Mapping[str, str],
    notes: Sequence[str],
) -> Dataset:
    """Make a dataset of the images in some folders, given each folder's class."""
    root = Path(os.path.commonpath([folder.parent for folder in classes]))
    first = next(iter(classes))
    count = count_bands(first / listing[first][0])
    scenes = []
    for folder, label in classes.items():
        objects = (Object(label, WHOLE),)
        prefix = folder.relative_to(root).as_posix()
        for file in listing[folder]:
            path = folder / file
            picture = BandPicture(path, count) if count else FilePicture(path, by_pixels=True)
            scenes.append(Scene(_text(f"{prefix}/{file}"), picture, objects))
    return Dataset(
        name=name,
        classes=tuple(sorted(set(classes.values()))),
        scenes=tuple(scenes),
        test=frozenset(),
        categories=categories,
        notes=tuple(notes),
        boxes=False,
        bands=tuple(str(band + 1) for band in range(count)) if count else RGB,
    )


def _text(name: str) -> str:
    """Spell a file's name alike on every system: macOS stores accents apart from letters."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))
