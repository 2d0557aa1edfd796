"""What was read from many files, remembered until each file changes."""

import inspect
import json
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from fsrs.errors import FsrsError
from fsrs.files import atomic, cache_root, file_digest, find
from fsrs.progress import bar
from fsrs.seeds import digest

SETTLED_SECONDS = 2.0
"""A file that changed more recently could change again under the same timestamp."""
THREADED_BYTES = 2**16
"""Below this mean file size, threads only contend for the interpreter."""


def read_each[T](
    title: str, files: Sequence[tuple[Path, T]], read: Callable[[T], Any]
) -> list[Any]:
    """Apply ``read`` to the item beside each path, unless the cache knows the answer.

    Args:
        title: Names the progress bar, and the kind of answer.
        files: Each file, with what ``read`` takes for it.
        read: Returns JSON values, or raises `FsrsError`. Editing its package retires its answers.

    Raises:
        FsrsError: The first failure, with a count of the others.
    """
    if not files:
        return []
    names = [str(path.absolute()) for path, _ in files]
    code = [file_digest(each) for each in find(Path(inspect.getfile(read)).parent, "*.py")]
    place = os.path.commonpath([min(names), max(names)])
    path = cache_root() / "indexes" / f"{digest(title, code, place)}.json"
    known: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        known = json.loads(path.read_bytes())
    settled = time.time_ns() - SETTLED_SECONDS * 1e9
    stamps = [_stamp(name) for name in names]
    stale = [i for i, name in enumerate(names) if known.get(name, [None])[0] != stamps[i]]

    def attempt(index: int) -> Any:
        try:
            return read(files[index][1])
        except FsrsError as error:
            return error

    failures = []
    large = sum(stamps[i][0] for i in stale) > THREADED_BYTES * len(stale)
    pool = ThreadPoolExecutor(min(os.process_cpu_count() or 1, 4))
    try:
        with bar(title, len(stale)) as advance:
            answers = pool.map(attempt, stale) if large else map(attempt, stale)
            for index, answer in zip(stale, answers, strict=True):
                if isinstance(answer, FsrsError):
                    failures.append(answer)
                else:
                    stamp = stamps[index] if stamps[index][2] < settled else None
                    known[names[index]] = [stamp, answer]
                advance(1)
    finally:
        pool.shutdown(cancel_futures=True)
    if stale:
        with suppress(OSError), atomic(path) as scratch:
            scratch.write_text(json.dumps(known))
    if failures:
        others = f" {len(failures) - 1} more files fail too." if len(failures) > 1 else ""
        raise FsrsError(f"{failures[0]}{others}")
    return [known[name][1] for name in names]


def _stamp(name: str) -> list[int]:
    try:
        status = os.stat(name)  # noqa: PTH116
    except OSError:
        return [0, 0, 0, 0]
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
