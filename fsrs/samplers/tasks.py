"""From a sampler's draw to a checked and shuffled classification task."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fsrs.data.scenes import Examples
from fsrs.errors import FsrsError, abridge
from fsrs.progress import say
from fsrs.samplers.pool import EntangledError, Pool, Sides

type Sampler = Callable[[Pool, int, int, int, np.random.Generator], Mapping[str, Sides]]
"""Takes a pool, the ways, the shots, the queries a class and a generator."""

REDRAWS = 200


class Task(NamedTuple):
    """Supports and queries of the same classes."""

    support: Examples
    queries: Examples


def draw_task(
    sampler: Sampler, pool: Pool, ways: int, shots: int, queries: int, rng: np.random.Generator
) -> Task:
    """Draw a task whose classes and queries are in random order, so that neither tells a label."""
    for _ in range(REDRAWS):
        with suppress(EntangledError):
            drawn = sampler(pool, ways, shots, queries, rng)
            break
    else:
        raise FsrsError(
            f"{ways} classes cannot have {shots} shots and {queries} queries each from different "
            "scenes. Lower --ways, --shots or --queries."
        )
    names = sorted(drawn)
    classes = tuple(names[index] for index in rng.permutation(len(names)))
    support = tuple(scene for name in classes for scene in drawn[name].support)
    asked = [scene for name in classes for scene in drawn[name].queries]
    sizes = [(len(each.support), len(each.queries)) for each in drawn.values()]
    if sizes != [(shots, queries)] * ways or {s.kin for s in support} & {s.kin for s in asked}:
        raise FsrsError(
            f"The sampler must return {ways} classes of {shots} supports and {queries} queries, "
            "with no scene on both sides. Draw the images with Pool.draw."
        )
    shuffled = tuple(asked[index] for index in rng.permutation(len(asked)))
    return Task(Examples(classes, support), Examples(classes, shuffled))


@dataclass(frozen=True)
class Tasks(Examples):
    """A classifier's base images, with the run's training sampler and its number of ways."""

    sampler: Sampler
    ways: int
    categories: Mapping[str, str]
    _fitted: dict[tuple[int, int], tuple[Pool, int, int]] = field(
        default_factory=dict, init=False, repr=False
    )

    def draw(self, shots: int, queries: int, rng: np.random.Generator) -> Task:
        """Draw a training task. It is smaller than asked only if the base classes are too."""
        if (shots, queries) not in self._fitted:
            self._fitted[shots, queries] = self._fit(shots, queries)
        pool, shots, queries = self._fitted[shots, queries]
        return draw_task(self.sampler, pool, min(self.ways, len(pool.classes)), shots, queries, rng)

    def _fit(self, shots: int, queries: int) -> tuple[Pool, int, int]:
        """Shrink a task until two classes can fill it, and name those that cannot."""
        asked = shots, queries
        while len((pool := self._whole.fitting(shots, queries)).classes) < 2:
            if max(shots, queries) == 1:
                raise FsrsError(
                    "Training needs two base classes with two distinct images each, but they are: "
                    f"{abridge(map(pool.describe, self.classes), 40) or 'none'}. Name fewer in "
                    "--novel, or add --set base.steps=0."
                )
            shots, queries = (shots - 1, queries) if shots >= queries else (shots, queries - 1)
        need = f"training tasks of {shots} + {queries} images a class"
        if (shots, queries) != asked:
            say(f"The base classes are small, and fill only {need}.")
        if small := [pool.describe(name) for name in self.classes if name not in pool.classes]:
            say(f"Too small for {need}: {abridge(small, 40)}.")
        return pool, shots, queries

    @cached_property
    def _whole(self) -> Pool:
        return Pool(self.scenes, self.categories)
