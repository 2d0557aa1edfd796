"""Latency at each K."""

import time
from collections.abc import Sequence
from statistics import median

from fsrs.data.scenes import Scene
from fsrs.harness.loop import Loop
from fsrs.methods.contract import Predictor
from fsrs.progress import track

IMAGES = 15
ROUNDS = 3


def latencies(loop: Loop, predictors: Sequence[Predictor], scenes: Sequence[Scene]) -> list[float]:
    """Return each predictor's median milliseconds from one decoded image to its prediction.

    The predictors take turns on each image, so that a noisy moment slows them all alike. A first
    turn on each image warms up, and is not counted.
    """
    times: list[list[float]] = [[] for _ in predictors]
    with loop.runtime.inference():
        for scene in track(scenes[:: max(len(scenes) // IMAGES, 1)][:IMAGES], "Timing"):
            image = scene.picture.decode()
            for turn in range(1 + ROUNDS):
                for predictor, own in zip(predictors, times, strict=True):
                    started = time.perf_counter()
                    predictor(loop.method.encode(loop.model, [image]))
                    loop.runtime.synchronize()
                    if turn:
                        own.append(1000 * (time.perf_counter() - started))
    return [median(own) for own in times]
