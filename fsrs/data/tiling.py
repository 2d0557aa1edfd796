"""Large scenes as overlapping patches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fsrs.data.imagery import Picture, Pixels
from fsrs.data.scenes import Object, Scene
from fsrs.data.windows import Tiling, Window, windows
from fsrs.seeds import digest


@dataclass(frozen=True)
class Patch(Picture):
    """A window of a scene, cut when it is needed."""

    scene: Picture
    window: Window

    @cached_property
    def digest(self) -> str:
        return digest(self.scene.digest, self.window)

    def decode(self) -> Pixels:
        return self.scene.crop(self.window)

    def crop(self, window: Window) -> Pixels:
        return self.scene.crop(Window(*np.add(window, self.window[:2] * 2).tolist()))

    def verify(self) -> tuple[int, int]:
        return self.window.size


def tile(scene: Scene, tiling: Tiling) -> list[Scene]:
    """Cover a labelled scene with patches."""
    return cut(scene, windows(*scene.picture.verify(), tiling))


def cut(scene: Scene, frames: Sequence[Window]) -> list[Scene]:
    """Cut windows from a labelled scene, in which each object counts once.

    An object belongs to the patch that shows the most of it, and among those to the one whose
    centre is nearest. Other patches that show it have it as a crowd, which is ignored.
    """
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
        patch = Patch(scene.picture, frame)
        patches.append(replace(scene, id=name, picture=patch, objects=objects, group=scene.kin))
    return patches
