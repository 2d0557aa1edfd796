"""The shots of a detection episode: K boxes of each class."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from fsrs.data.scenes import Box, Examples, Scene
from fsrs.seeds import generator

type Shots = dict[str, dict[str, list[Box]]]
"""The chosen boxes, by class and then by scene id. Records hold them in this form."""


def k_boxes(train: Examples, novel: Collection[str], k: int, seed: int) -> Shots:
    """K boxes of each class, drawn as a person labels: whole images first.

    Images that hold another novel class come last. An image is taken if its objects of the
    class fit into what is left of K; the skipped images then make up any shortfall.
    """
    by_class: dict[str, list[Scene]] = {}
    for scene in sorted(train.scenes, key=lambda scene: scene.id):
        for name in {each.name for each in scene.objects if not each.crowd}:
            by_class.setdefault(name, []).append(scene)
    shots = {}
    for name in train.classes:
        holders = by_class.get(name, [])
        shuffled = [holders[index] for index in generator(seed, name).permutation(len(holders))]
        others = set(novel) - {name}
        shuffled.sort(key=lambda scene: any(each.name in others for each in scene.objects))
        whole: list[Scene] = []
        skipped: list[Scene] = []
        left = k
        for scene in shuffled:
            if (count := len(scene.boxes_of(name))) <= left:
                whole.append(scene)
                left -= count
            else:
                skipped.append(scene)
        shots[name] = first_boxes(whole + skipped, name, k)
    return shots


def first_boxes(scenes: Iterable[Scene], name: str, k: int) -> dict[str, list[Box]]:
    """Take a class's first ``k`` boxes from the scenes in turn."""
    chosen = {}
    for scene in scenes:
        if boxes := scene.boxes_of(name)[:k]:
            chosen[scene.id] = boxes
            k -= len(boxes)
    return chosen


def label_shots(scenes: Sequence[Scene], shots: Shots, novel: Collection[str]) -> Examples:
    """Build the support set: the drawn scenes, with every base object and the novel shots."""
    drawn = {scene_id for by_scene in shots.values() for scene_id in by_scene}
    support = []
    for scene in scenes:
        if scene.id not in drawn:
            continue
        wanted = Counter(
            (name, tuple(box)) for name in novel for box in shots[name].get(scene.id, [])
        )
        objects = []
        for each in scene.objects:
            if each.name not in novel:
                objects.append(each)
            elif not each.crowd and wanted[each.name, each.box] > 0:
                wanted[each.name, each.box] -= 1
                objects.append(each)
        support.append(replace(scene, objects=tuple(objects)))
    return Examples(tuple(sorted(shots)), tuple(support))
