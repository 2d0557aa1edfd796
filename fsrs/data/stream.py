"""Work on images in other processes, ahead of the one that needs it."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from itertools import islice
from typing import Any

from fsrs.data.imagery import share_cache
from fsrs.errors import FsrsError

MOST_WORKERS = 8
IDLE_SECONDS = 60
"""A worker ends after waiting this long, and so does not outlive a killed run."""

_work: Callable[[Any], Any]


def count_workers() -> int:
    """Read ``FSRS_WORKERS``, or take half of the processors that this process may use."""
    import loky

    chosen = os.environ.get("FSRS_WORKERS", "")
    if chosen and not chosen.isdecimal():
        raise FsrsError(f"FSRS_WORKERS must be a whole number, not {chosen!r}.")
    return int(chosen or min(max(loky.cpu_count() // 2, 1), MOST_WORKERS))


def stream[K, T](work: Callable[[K], T], keys: Iterable[K], workers: int) -> Generator[T]:
    """Yield ``work(key)`` in order, with a few results in hand. With no workers it runs here.

    The workers are loky's, which do not run the caller's script again as they start.
    """
    if not workers:
        yield from map(work, keys)
        return
    import loky

    pool = loky.ProcessPoolExecutor(
        workers, timeout=IDLE_SECONDS, initializer=_start, initargs=(work, workers)
    )
    try:
        submitted = (pool.submit(_run, key) for key in keys)
        pending = deque(islice(submitted, 2 * workers))
        while pending:
            pending.extend(islice(submitted, 1))
            yield pending.popleft().result()
    finally:
        pool.shutdown()


def _start(work: Callable[[Any], Any], workers: int) -> None:
    global _work
    _work = work
    share_cache(workers)


def _run(key: Any) -> Any:
    return _work(key)
