"""What a network made of pictures, kept while memory lasts."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from cachetools import LRUCache

from fsrs.data.imagery import Picture


class FeatureCache:
    """Holds arrays or tensors by their picture's content, and drops the longest unused."""

    def __init__(self, most_bytes: int) -> None:
        self._kept: LRUCache[str, Any] = LRUCache(most_bytes, lambda each: each.nbytes)

    @property
    def free_bytes(self) -> float:
        return self._kept.maxsize - self._kept.currsize

    def of(
        self, pictures: Sequence[Picture], compute: Callable[[list[Picture]], Iterable[Any]]
    ) -> list[Any]:
        """Return each picture's value. Those not held come from one call of ``compute``."""
        digests = [each.digest for each in pictures]
        known = {key: self._kept.get(key) for key in digests}
        new = {key: each for key, each in zip(digests, pictures, strict=True) if known[key] is None}
        for key, value in zip(new, compute(list(new.values())) if new else (), strict=True):
            known[key] = value
            if value.nbytes <= self._kept.maxsize:
                self._kept[key] = value
        return [known[key] for key in digests]
