"""Large scenes as overlapping patches."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from fsrs.data.imagery import Picture, Pixels
from fsrs.data.scenes import Object, Scene, Tiling
from fsrs.seeds import digest


class Window(NamedTuple):
    """A patch's edges, in its scene's pixels."""

    left: int
    top: int
    right: int
    bottom: int


def windows(width: int, height: int, tiling: Tiling) -> list[Window]:
    """Cover a scene row by row. The last patch of a row or a column moves back to fit."""
    side = tiling.side

    def starts(length: int) -> list[int]:
        last = max(length - side, 0)
        return [*range(0, last, side - tiling.overlap), last]

    return [
        Window(left, top, min(left + side, width), min(top + side, height))
        for top in starts(height)
        for left in starts(width)
    ]


@cached(LRUCache(1), key=lambda scene: scene.digest)
def _whole(scene: Picture) -> Pixels:
    """Decode a scene once for a run of its patches."""
    return scene.decode()


@dataclass(frozen=True)
class Patch(Picture):
    """A window of a scene, cut when it is needed."""

    scene: Picture
    window: Window

    @cached_property
    def digest(self) -> str:
        return digest(self.scene.digest, self.window)

    def decode(self) -> Pixels:
        left, top, right, bottom = self.window
        return _whole(self.scene)[top:bottom, left:right].copy()

    def verify(self) -> tuple[int, int]:
        return self.window.right - self.window.left, self.window.bottom - self.window.top


def tile(scene: Scene, tiling: Tiling) -> list[Scene]:
    """Cut a labelled scene into patches, in which each object counts exactly once.

    An object belongs to the patch that shows the most of it, and among those to the one whose
    centre is nearest. Other patches that show it have it as a crowd, which is ignored.
    """
    frames = windows(*scene.picture.verify(), tiling)
    corners = np.array(frames, float).reshape(-1, 1, 2, 2)
    boxes = np.array([each.box for each in scene.objects], float).reshape(-1, 2, 2)
    parts = boxes.clip(corners[:, :, :1], corners[:, :, 1:])
    areas = (parts[:, :, 1] - parts[:, :, 0]).prod(2)
    distances = np.linalg.norm(boxes.mean(1) - corners.mean(2), axis=2)
    owners = np.where(areas == areas.max(0), distances, np.inf).argmin(0)
    patches = []
    for number, frame in enumerate(frames):
        shown = np.flatnonzero(areas[number])
        local = (parts[number, shown] - frame[:2]).reshape(-1, 4).tolist()
        objects = tuple(
            Object(each.name, tuple(box), each.crowd or owner != number)
            for each, box, owner in zip(
                (scene.objects[index] for index in shown),
                local,
                owners[shown].tolist(),
                strict=True,
            )
        )
        name = f"{scene.id}@{frame.left},{frame.top}"
        patches.append(Scene(name, Patch(scene.picture, frame), objects, scene.source, scene.kin))
    return patches
