"""The usual classification episode."""

import numpy as np

from fsrs.errors import FsrsError
from fsrs.samplers.pool import Pool, Sides


def uniform(
    pool: Pool, ways: int, shots: int, queries: int, rng: np.random.Generator
) -> dict[str, Sides]:
    """N classes, each as likely as any other."""
    if (count := len(pool.classes)) < ways:
        remedy = f"Use --ways {count}" if count > 1 else "Choose other classes"
        raise FsrsError(f"{ways} ways need {ways} classes, but there are {count}. {remedy}.")
    names = [pool.classes[index] for index in rng.choice(count, ways, replace=False)]
    return dict(zip(names, pool.draw(names, shots, queries, rng), strict=True))
