"""The cache of finished work, which several runs can share."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from fsrs.nn import storage
from fsrs.progress import say


@dataclass(frozen=True)
class Entry:
    """One piece of work: a folder with its result, and the checkpoints on the way to it."""

    folder: Path

    @property
    def result(self) -> Path:
        return self.folder / "result.safetensors"

    @property
    def checkpoints(self) -> Path:
        return self.folder / "checkpoints"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the entry against other processes. A killed process lets go of it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / "lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            say("Waiting for another run that is doing the same work.")
            lock.acquire()
        try:
            for leftover in self.folder.glob("**/.*.partial"):
                leftover.unlink()
            yield
        finally:
            lock.release()

    def fetch(self, compute: Callable[[], storage.Stored], *, tidy: bool = True) -> storage.Stored:
        """Return the stored result, computing it first if it is missing or damaged.

        Args:
            compute: Does the work.
            tidy: Delete the checkpoints once there is a result.
        """
        with self.locked():
            stored = storage.read(self.result)
            if stored is None:
                stored = compute()
                storage.write(self.result, stored)
            if tidy:
                shutil.rmtree(self.checkpoints, ignore_errors=True)
            return stored
