"""Class folders: ``CLASS/image``, or ``CATEGORY/CLASS/image``."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from fsrs.data.bands import BandPicture, count_bands
from fsrs.data.download import Archive, install
from fsrs.data.imagery import RGB, FilePicture
from fsrs.data.listing import PARTS, Listing, list_images
from fsrs.data.scenes import WHOLE, Dataset, Object, Scene
from fsrs.errors import FsrsError, abridge
from fsrs.files import spelt


def read_folders(top: Path, listing: Listing) -> Dataset:
    """Read class folders, below any number of wrapping folders.

    Folders named ``train``, ``val`` and ``test`` above the classes are pooled.
    """
    holders = {parent for folder in listing for parent in folder.parents}
    leaves = [folder for folder in listing if folder not in holders]
    if len(leaves) < 2:
        raise FsrsError(f"{top} needs at least two folders of images, one for each class.")
    root = Path(os.path.commonpath(leaves))
    names = {folder: spelt(folder.relative_to(root).as_posix()).split("/") for folder in leaves}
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
            scenes.append(Scene(spelt(f"{prefix}/{file}"), picture, objects))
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
