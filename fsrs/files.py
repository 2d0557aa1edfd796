"""Where fsrs keeps files, and how it reads and writes them."""

import hashlib
import json
import os
import re
import unicodedata
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import platformdirs

from fsrs.errors import FsrsError


def data_root(chosen: Path | None = None) -> Path:
    """Return the folder that holds one folder per dataset."""
    default = os.environ.get("FSRS_DATA") or platformdirs.user_data_dir("fsrs")
    return Path(chosen or default).expanduser()


def cache_root() -> Path:
    """Return the folder of fitted models, checkpoints and scored episodes."""
    return Path(os.environ.get("FSRS_CACHE") or platformdirs.user_cache_dir("fsrs")).expanduser()


def require_writable(folder: Path, setting: str) -> None:
    """Create a folder, or say which setting must name a better one."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise FsrsError(
            f"Cannot write to {folder}: {error.strerror}. Choose another folder with {setting}."
        ) from error


def safe_name(text: str) -> str:
    """Reduce a user's text to something that can be part of a file name."""
    return re.sub(r"[^\w-]+", "_", text)[-60:]


def spelt(name: str) -> str:
    """Spell a name alike on every system: macOS stores accents apart from letters."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def csv_cell(value: object) -> object:
    """Keep a spreadsheet from running a user's text as a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[-=+@]", value) else value


def is_hidden(path: Path) -> bool:
    """Tell whether a relative path is an operating system's litter, such as ``._001.jpg``."""
    return any(part.startswith(".") or part == "__MACOSX" for part in path.parts)


def find(folder: Path, *patterns: str) -> list[Path]:
    """List the paths that match any glob pattern, sorted and without hidden files."""
    found = {path for pattern in patterns for path in folder.glob(pattern)}
    return sorted(path for path in found if not is_hidden(path.relative_to(folder)))


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte-order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FsrsError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise FsrsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_json(path: Path, object_hook: Callable[[Any], Any] | None = None) -> Any:
    """Read a JSON file, passing each object through a hook if there is one."""
    try:
        return json.loads(path.read_bytes(), object_hook=object_hook)
    except OSError as error:
        raise FsrsError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise FsrsError(f"{path} is not valid UTF-8 JSON: {error}.") from error


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    """Hash a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces ``path`` only once it is written whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
