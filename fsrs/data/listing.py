"""Finding files by their names, as any system may have spelt them."""

import filecmp
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from fsrs.errors import FsrsError
from fsrs.files import find, is_hidden, spelt

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
PARTS = {"train", "training", "val", "valid", "validation", "test", "testing"}
MOST_FOLDERS = 100_000

type Listing = Mapping[Path, Sequence[str]]
"""The names of some files in each folder that holds any."""

_ROLE = re.compile(r"(?<![a-z])(train|val|test)(?:ing|val|id|idation)?(?![a-z])")


def list_files(top: Path) -> dict[Path, list[str]]:
    """Find the files at or below a folder, through links too, but without hidden ones."""
    listing, seen = {}, set()
    for folder, below, files in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            below.clear()
            continue
        seen.add(real)
        if len(seen) > MOST_FOLDERS:
            raise FsrsError(f"{top} holds over {MOST_FOLDERS} folders. Name the dataset's own.")
        below[:] = sorted(name for name in below if not is_hidden(Path(name)))
        listing[Path(folder)] = sorted(name for name in files if name[0] != ".")
    return listing


def ending(listing: Listing, *suffixes: str) -> dict[Path, list[str]]:
    """Keep the files with one of some suffixes, in any case."""
    kept = (
        (at, [n for n in names if n.lower().endswith(suffixes)]) for at, names in listing.items()
    )
    return {folder: names for folder, names in kept if names}


def paths_of(listing: Listing) -> list[Path]:
    """Spell out each file's path."""
    return [folder / name for folder, names in listing.items() for name in names]


def list_images(top: Path) -> dict[Path, list[str]]:
    """Find the images at or below a folder."""
    return ending(list_files(top), *SUFFIXES)


def by_stem(folders: Iterable[Path]) -> dict[str, Path]:
    """Find the images directly in some folders, by their names without the suffix."""
    images: dict[str, list[Path]] = {}
    for path in (path for folder in folders for path in find(folder, "*")):
        if path.suffix.lower() in SUFFIXES:
            images.setdefault(path.stem, []).append(path)
    return {stem: only_one(paths) for stem, paths in images.items()}


def only_one(images: Sequence[Path]) -> Path:
    """Return the image that a label file means, if all that fit are copies of one."""
    for other in images[1:]:
        if not filecmp.cmp(images[0], other, shallow=False):
            raise FsrsError(
                f"One label file could mean {images[0]} or {other}. Remove one of them."
            )
    return images[0]


def name_key(name: str) -> str:
    """Reduce a file's name to what survives a copy through Windows or macOS."""
    return spelt(name).casefold()


def role(path: str) -> str | None:
    """Read ``train``, ``val`` or ``test`` from a relative path."""
    match = _ROLE.search(path.lower())
    return match and match[1]
