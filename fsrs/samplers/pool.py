"""The images that a classification episode can be drawn from."""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fsrs.data.scenes import Scene

ATTEMPTS = 30
MOST_CANDIDATES = 2000


class Sides(NamedTuple):
    """One class's images in an episode."""

    support: Sequence[Scene]
    queries: Sequence[Scene]


class EntangledError(Exception):
    """These classes share so many scenes that their supports and queries were not parted."""


class Pool:
    """Whole-image scenes by class. Kin (copies, and crops of one scene) never take both sides.

    Attributes:
        classes: Class names, sorted.
        scenes: Each class's scenes.
        categories: Each class's broad category, where it has one.
    """

    def __init__(self, scenes: Iterable[Scene], categories: Mapping[str, str]) -> None:
        self.categories = categories
        self.scenes: dict[str, list[Scene]] = {}
        for scene in scenes:
            self.scenes.setdefault(scene.label, []).append(scene)
        self.classes = tuple(sorted(self.scenes))
        self._kin = {name: [each.kin for each in own] for name, own in self.scenes.items()}

    def fitting(self, shots: int, queries: int) -> Pool:
        """Return the pool without the classes that cannot fill both sides of an episode."""
        pool = copy.copy(self)
        pool.classes = tuple(name for name in self.classes if self._fits(name, shots, queries))
        return pool

    def describe(self, name: str) -> str:
        """Say how many images a class has, and from how many scenes if those are fewer."""
        kin = self._kin.get(name, [])
        sources = f" from {len(set(kin))} distinct scenes" if len(set(kin)) < len(kin) else ""
        return f"{name} ({len(kin)}{sources})"

    def draw(
        self, names: Sequence[str], shots: int, queries: int, rng: np.random.Generator
    ) -> list[Sides]:
        """Draw images for each name, which may repeat, with no kin on both sides overall.

        Raises:
            EntangledError: If no such draw was found.
        """
        order = sorted(range(len(names)), key=lambda index: len(self.scenes[names[index]]))
        for attempt in range(ATTEMPTS):
            # Most classes have no kin, and the first images that come to hand will do.
            candidates = max(shots + queries, MOST_CANDIDATES if attempt else 0)
            is_support: dict[str, bool] = {}
            drawn = {}
            for index in order:
                count = len(self.scenes[names[index]])
                shuffled = rng.choice(count, min(candidates, count), replace=False).tolist()
                sides = self._part(names[index], shuffled, shots, queries, is_support)
                if sides is None:
                    break
                drawn[index] = sides
            else:
                return [drawn[index] for index in range(len(names))]
        raise EntangledError

    def _fits(self, name: str, shots: int, queries: int) -> bool:
        spare = len(self._kin[name]) - queries
        if spare < shots:
            return False
        # Bit n of `sums` says whether some groups of kin hold n images together.
        sums, allowed = 1, 2 ** (spare + 1) - 2**shots
        for size in Counter(self._kin[name]).values():
            sums |= sums << size
            if sums & allowed:
                return True
        return False

    def _part(
        self, name: str, shuffled: list[int], shots: int, queries: int, is_support: dict[str, bool]
    ) -> Sides | None:
        """Take supports in turn, unless one's kin are needed as queries; then take the queries."""
        kin = self._kin[name]
        sizes = Counter(kin[index] for index in shuffled)
        spare = sum(size for key, size in sizes.items() if not is_support.get(key)) - queries
        support: list[int] = []
        for index in shuffled:
            if len(support) == shots:
                break
            if kin[index] not in is_support and sizes[kin[index]] <= spare:
                is_support[kin[index]] = True
                spare -= sizes[kin[index]]
            if is_support.get(kin[index]):
                support.append(index)
        asked = [index for index in shuffled if not is_support.get(kin[index])][:queries]
        if len(support) < shots or len(asked) < queries:
            return None
        is_support.update((kin[index], False) for index in asked)
        scenes = self.scenes[name]
        return Sides([scenes[index] for index in support], [scenes[index] for index in asked])
