"""A fixed set of training views, from the levels of an image pyramid."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fsrs.data.scenes import Box, Examples, Scene
from fsrs.samplers.augment import Augment
from fsrs.samplers.crops import Crop, CropSampler
from fsrs.seeds import generator

LEVEL_JITTER = 0.2
"""Lets an object between two levels appear in both."""
SIDES = 0.3, 1.95
"""A level answers for the objects whose sides lie between these factors of the ideal one."""


class View(NamedTuple):
    """A crop, with the least and the greatest side of the objects that its level answers for."""

    crop: Crop
    sides: tuple[float, float]


def level_views(
    examples: Examples,
    counts: Mapping[str | None, int],
    scales: Sequence[float],
    side: int,
    ideal: float,
    augment: Augment,
    seed: int,
) -> Iterator[View]:
    """Cut views scene by scene, so that each is decoded once.

    Args:
        examples: The scenes. Half of the views of background come from those with an ``own`` class.
        counts: The views around objects of each class; under None, those of any place.
        scales: Each level's scale, finest first.
        side: A view's side.
        ideal: An object is shown in the level that brings its side nearest to this.
        augment: How views vary.
        seed: Seeds the draws.
    """
    rng = generator(seed, "views")
    samplers = [CropSampler(examples, scale, augment) for scale in scales]
    own = [each for each in examples.scenes if each.keep(examples.own).objects] or examples.scenes
    shares = np.array(scales) / sum(scales)
    plan: list[tuple[Scene, int, Box]] = []
    for name, count in counts.items():
        instances = samplers[0].instances[examples.classes.index(name)] if name else []
        order = rng.permutation(len(instances))
        for number in range(count if instances or name is None else 0):
            if name is None:
                scenes = own if number % 2 else examples.scenes
                scene = scenes[rng.integers(len(scenes))]
                x, y = (rng.random(2) * scene.picture.verify()).tolist()
                plan.append((scene, rng.choice(len(scales), p=shares), (x, y, x, y)))
                continue
            scene, box = instances[order[number % len(order)]]
            size = math.sqrt((box[2] - box[0]) * (box[3] - box[1]))
            misfit = np.log(size * np.array(scales) / ideal) + rng.uniform(-1, 1) * LEVEL_JITTER
            plan.append((scene, int(np.abs(misfit).argmin()), box))
    for scene, level, box in sorted(plan, key=lambda each: (each[0].id, each[1])):
        least = SIDES[0] * ideal if level else 0
        most = SIDES[1] * ideal if level < len(scales) - 1 else math.inf
        yield View(samplers[level].around(scene, box, side, rng), (least, most))
