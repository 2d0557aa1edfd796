"""What a network's frozen parts made of one batch."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any


@dataclass
class Memo:
    """Keeps the output of one part, so that neither it nor any part before it runs again.

    Attributes:
        part: The last of the frozen parts that lead the network; None keeps nothing.
        seeded: Fixes the randomness of that part, whichever step runs it first.
        value: Its output, once known.
    """

    part: str | None = None
    seeded: Callable[[], AbstractContextManager[None]] = nullcontext
    value: Any = None

    def __call__[T](self, part: str, compute: Callable[[], T]) -> T:
        """Compute a part's output, unless it is the one that is kept."""
        if part != self.part:
            return compute()
        if self.value is None:
            with self.seeded():
                self.value = compute()
        return self.value
