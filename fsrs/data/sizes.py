"""The scale at which labelled objects are easiest to detect."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median

from fsrs.data.scenes import Scene

SMALLEST, LARGEST = 36, 280
"""The sides, in pixels, between which a class's typical box should lie."""


def suited_scale(scenes: Iterable[Scene], least: float, most: float) -> float:
    """Return the factor nearest 1 that fits every class in, or else fits the smallest."""
    sides = defaultdict(list)
    for scene in scenes:
        for each in scene.objects:
            if not each.crowd:
                sides[each.name].append(each.side)
    if not sides:
        return 1.0
    typical = [median(own) for own in sides.values()]
    scale = max(SMALLEST / min(typical), min(LARGEST / max(typical), 1.0))
    return round(min(max(scale, least), most), 2)
