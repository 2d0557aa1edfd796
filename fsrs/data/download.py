"""Fetching a dataset's archive."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from fsrs.errors import FsrsError
from fsrs.files import file_digest, require_writable
from fsrs.progress import bar, say

CONNECT_SECONDS = 3
READ_SECONDS = 10


@dataclass(frozen=True)
class Archive:
    """A zip file that holds one top-level folder, ``folder``."""

    url: str
    md5: str
    filename: str
    folder: str
    terms: str


def install(archive: Archive, target: Path) -> None:
    """Unpack an archive into ``target``, downloading it unless it lies there already.

    The dataset's folder appears whole or not at all.

    Raises:
        FsrsError: If the download fails or the checksum differs.
    """
    require_writable(target, "--data-dir or FSRS_DATA")
    with FileLock(target / ".lock"), TemporaryDirectory(dir=target, prefix=".") as scratch:
        if (target / archive.folder).exists():
            return
        say(archive.terms)
        path = target / archive.filename
        remedy = (
            f"Fetch {archive.url} (MD5 {archive.md5}) by hand, save it as {path} and run again. "
            "`--dataset toy` runs now, with no download."
        )
        if not path.exists():
            path = Path(scratch, archive.filename)
            try:
                _download(archive, path)
            except OSError as error:
                cause = type(error).__name__
                raise FsrsError(f"Cannot download {path.name} ({cause}). {remedy}") from error
        if (md5 := file_digest(path, "md5")) != archive.md5:
            raise FsrsError(f"{path.name} has the wrong checksum, {md5}. {remedy}")
        with zipfile.ZipFile(path) as contents:
            contents.extractall(scratch)
        Path(scratch, archive.folder).rename(target / archive.folder)


def _download(archive: Archive, path: Path) -> None:
    import requests

    timeout = CONNECT_SECONDS, READ_SECONDS
    with requests.get(archive.url, stream=True, timeout=timeout) as response:
        response.raise_for_status()
        size = int(response.headers.get("Content-Length", 0))
        with bar(f"Downloading {archive.filename}", size) as advance, path.open("wb") as file:
            for chunk in response.iter_content(2**16):
                advance(file.write(chunk))
