"""Which images are for training and for testing, and which classes are novel."""

from dataclasses import dataclass

from fsrs.data.lists import Lists
from fsrs.data.scenes import Dataset, Scene, count_objects
from fsrs.data.tiling import cut, tile
from fsrs.data.windows import Window
from fsrs.errors import FsrsError, abridge
from fsrs.harness.novel import choose_novel
from fsrs.harness.options import RunOptions

LEAST_DIVIDED = 1024
"""The width from which a scene can give both training and test images."""


@dataclass(frozen=True)
class Split:
    """Scenes sorted by id and classes sorted by name, so that no order on disk matters."""

    name: str | None
    base: tuple[str, ...]
    novel: tuple[str, ...]
    train: tuple[Scene, ...]
    test: tuple[Scene, ...]
    notes: tuple[str, ...]

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted(self.base + self.novel))


def split_dataset(dataset: Dataset, options: RunOptions, lists: Lists | None) -> Split:
    """Divide a dataset as the options ask. Large scenes are divided whole, and then tiled."""
    notes = []
    scenes = sorted(dataset.scenes, key=lambda scene: scene.id)
    train = [scene for scene in scenes if scene.id not in dataset.test]
    test = [scene for scene in scenes if scene.id in dataset.test]
    if lists:
        train, test = lists.split()
    elif not test and all(scene.picture.verify()[0] >= LEAST_DIVIDED for scene in scenes):
        halves = [_divide(scene) for scene in scenes]
        train, test = [each[0] for each in halves], [each[1] for each in halves]
        notes.append("Too few scenes to hold one out: the right quarter of each is tested.")

    name, novel, hidden = choose_novel(dataset, options)
    if options.validate:
        pool = [scene for scene in train if scene.id not in dataset.test]
        train, test = [each for i, each in enumerate(pool) if i % 3 != 2], pool[2::3]
        # A hidden class is never taught, so it would only count as a false alarm.
        test = [scene for scene in test if not scene.keep(hidden).objects]
    if not test:
        raise FsrsError(f"{dataset.name} has too few images for a test set. Add more.")

    tested = {scene.picture.digest for scene in test}
    if copies := [scene.id for scene in train if scene.picture.digest in tested]:
        notes.append(f"Left out of training, as copies of test images: {abridge(copies)}.")
        train = [scene for scene in train if scene.picture.digest not in tested]
    if tiling := dataset.tiling:
        train, test = ([p for scene in part for p in tile(scene, tiling)] for part in (train, test))
    trained, scored = count_objects(train), count_objects(test)
    others = sorted(set(dataset.classes) - {*novel, *hidden})
    base = [each for each in others if trained[each]]
    if not base:
        raise FsrsError(f"No base class of {dataset.name} has a box. Name fewer in --novel.")
    if untrained := [each for each in others if scored[each] and not trained[each]]:
        notes.append(f"Left out, having no training box: {abridge(untrained, 20)}.")
    classes = sorted({*base, *novel})
    if unscored := [each for each in classes if not scored[each]]:
        notes.append(f"Not scored, having no test box: {abridge(unscored, 20)}.")
    return Split(
        name=name,
        base=tuple(base),
        novel=tuple(sorted(set(novel))),
        train=tuple(scene.keep(classes) for scene in train),
        test=tuple(scene.keep(classes) for scene in test),
        notes=tuple(notes),
    )


def _divide(scene: Scene) -> list[Scene]:
    width, height = scene.picture.verify()
    seam = width * 3 // 4
    return cut(scene, [Window(0, 0, seam, height), Window(seam, 0, width, height)])
