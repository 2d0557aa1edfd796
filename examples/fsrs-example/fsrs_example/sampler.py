"""A sampler plugin for classifiers."""

import numpy as np

from fsrs import FsrsError
from fsrs.samplers.pool import Pool, Sides


def natural(
    pool: Pool, ways: int, shots: int, queries: int, rng: np.random.Generator
) -> dict[str, Sides]:
    """N classes, each as likely as it is common."""
    if len(pool.classes) < ways:
        raise FsrsError(f"{ways} ways need {ways} classes, but there are {len(pool.classes)}.")
    sizes = np.array([len(pool.scenes[name]) for name in pool.classes])
    chosen = rng.choice(len(sizes), ways, replace=False, p=sizes / sizes.sum())
    names = [pool.classes[index] for index in chosen]
    return dict(zip(names, pool.draw(names, shots, queries, rng), strict=True))
