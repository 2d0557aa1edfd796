"""Episodes within one broad category, filled up with generated classes.

This is Algorithm 1 of "An Effective Task Sampling Strategy Based on Category Generation for
Fine-Grained Few-Shot Object Recognition". It cannot run as printed; docs/classifiers.md gives the
reading used here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fsrs.data.imagery import Picture, Pixels, resize
from fsrs.data.scenes import WHOLE, Object, Scene
from fsrs.errors import FsrsError
from fsrs.samplers.pool import Pool, Sides
from fsrs.seeds import digest

BETA = 0.5
"""Both parameters of the distribution of λ."""


@dataclass(frozen=True)
class Blend(Picture):
    """``weight · first + (1 − weight) · second``, both stretched to cover the other."""

    first: Picture
    second: Picture
    weight: float

    @cached_property
    def digest(self) -> str:
        return digest(self.first.digest, self.second.digest, self.weight)

    def decode(self) -> Pixels:
        first, second = self.first.decode(), self.second.decode()
        height, width = np.maximum(first.shape[:2], second.shape[:2]).tolist()
        return self._mix(resize(first, width, height), resize(second, width, height))

    def square(self, side: int) -> Pixels:
        return self._mix(self.first.square(side), self.second.square(side))

    def _mix(self, first: Pixels, second: Pixels) -> Pixels:
        mixed = second + np.float32(self.weight) * np.subtract(first, second, dtype=np.float32)
        return mixed.round().astype(np.uint8) if first.dtype == np.uint8 else mixed


def fine_grained(
    pool: Pool, ways: int, shots: int, queries: int, rng: np.random.Generator
) -> dict[str, Sides]:
    """N classes of one broad category; blends of two of them make up any shortfall."""
    members: dict[str, list[str]] = {}
    for name in pool.classes:
        if name in pool.categories:
            members.setdefault(pool.categories[name], []).append(name)
    families = [names for _, names in sorted(members.items()) if len(names) > 1]
    if not families:
        raise FsrsError(
            "The fine-grained sampler needs a broad category with two usable classes. Use the "
            "uniform sampler, or data with categories, such as folders CATEGORY/CLASS/image."
        )
    family = families[rng.integers(len(families))]
    real = [family[index] for index in rng.permutation(len(family))[:ways]]
    pairs = [rng.choice(len(family), 2, replace=False) for _ in range(ways - len(real))]
    parents = [family[index] for pair in pairs for index in pair]
    drawn = iter(pool.draw(real + parents, shots, queries, rng))
    episode = {name: next(drawn) for name in real}
    for number, (a, b) in enumerate(pairs, 1):
        name, weight = f"blend {number} of {family[a]} and {family[b]}", rng.beta(BETA, BETA)
        sides = zip(next(drawn), next(drawn), strict=True)
        episode[name] = Sides(*(_blends(name, first, second, weight) for first, second in sides))
    return episode


def _blends(
    name: str, first: Sequence[Scene], second: Sequence[Scene], weight: float
) -> list[Scene]:
    label = (Object(name, WHOLE),)
    return [
        Scene(f"{a.id}+{b.id}", Blend(a.picture, b.picture, weight), label, group=a.kin)
        for a, b in zip(first, second, strict=True)
    ]
