"""A zip file of images and labels, unpacked once into the cache."""

import shutil
import zipfile
import zlib
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

from filelock import FileLock

from fsrs.errors import FsrsError
from fsrs.files import cache_root, file_digest, require_writable

MOST_GROWTH = 200
FREE_BYTES = 2**30
"""An archive may unpack to this much, or else to `MOST_GROWTH` times its own size."""


def unpacked(archive: Path) -> Path:
    """Return a folder, named like the archive, that holds its files and nothing outside itself."""
    home = cache_root() / "archives" / file_digest(archive)[:16]
    require_writable(home, "FSRS_CACHE")
    target = home / (archive.stem.strip(".") or "archive")
    with FileLock(home / ".lock"), TemporaryDirectory(dir=home, prefix=".") as scratch:
        if not target.exists():
            try:
                _extract(archive, Path(scratch, "files"))
            except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
                raise FsrsError(f"Cannot unpack {archive}: {error}. Export it again.") from error
            Path(scratch, "files").rename(target)
    return target


def _extract(archive: Path, folder: Path) -> None:
    folder.mkdir()
    with zipfile.ZipFile(archive) as contents:
        size = sum(member.file_size for member in contents.infolist())
        most = max(FREE_BYTES, MOST_GROWTH * archive.stat().st_size)
        if size > min(most, shutil.disk_usage(folder).free):
            raise FsrsError(f"{archive} unpacks to {size:,} bytes. If you trust it, unpack it.")
        for member in contents.infolist():
            name = PureWindowsPath(member.filename)
            if name.anchor or ".." in name.parts:
                raise FsrsError(f"{archive} would write outside its folder: {member.filename}")
            # Some Windows tools part folders by backslashes.
            member.filename = member.filename.replace("\\", "/")
            if not member.flag_bits & 0x800:
                member.filename = _as_saved_by_macos(member.filename)
            contents.extract(member, folder)


def _as_saved_by_macos(name: str) -> str:
    """Read a name as UTF-8 if it is: macOS writes that without saying so."""
    try:
        return name.encode("cp437").decode()
    except UnicodeError:
        return name
