"""Latency at each K."""

import time
from collections.abc import Sequence
from statistics import median

from fsrs.data.imagery import Pixels
from fsrs.data.scenes import Scene
from fsrs.harness.loop import Loop
from fsrs.methods.contract import Predictor
from fsrs.progress import track

IMAGES = 15
ROUNDS = 3
SLOW_MS = 250
"""An image that takes longer is timed once for each predictor, and weighs as much as others."""


def latencies(loop: Loop, predictors: Sequence[Predictor], scenes: Sequence[Scene]) -> list[float]:
    """Return each predictor's median milliseconds from one decoded image to its prediction.

    The predictors take turns on each image, so that a noisy moment slows them all alike. A first
    pass on each image warms up, and is not counted.
    """
    times: list[list[float]] = [[] for _ in predictors]
    with loop.runtime.inference():
        for scene in track(scenes[:: max(len(scenes) // IMAGES, 1)][:IMAGES], "Timing"):
            image = scene.picture.decode()
            rounds = 1 if _milliseconds(loop, predictors[0], image) > SLOW_MS else ROUNDS
            for _ in range(rounds):
                for predictor, own in zip(predictors, times, strict=True):
                    own.extend([_milliseconds(loop, predictor, image)] * (ROUNDS // rounds))
    return [median(own) for own in times]


def _milliseconds(loop: Loop, predictor: Predictor, image: Pixels) -> float:
    started = time.perf_counter()
    predictor(loop.method.encode(loop.model, [image]))
    loop.runtime.synchronize()
    return 1000 * (time.perf_counter() - started)
