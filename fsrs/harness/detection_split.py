"""Which images are for training and for testing, and which classes are novel."""

from collections.abc import Sequence
from dataclasses import dataclass

from fsrs.data.lists import Lists
from fsrs.data.scenes import Dataset, Scene, count_objects
from fsrs.errors import FsrsError, abridge, unknown
from fsrs.harness.options import RunOptions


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
    """Divide a dataset as the options ask."""
    scenes = sorted(dataset.scenes, key=lambda scene: scene.id)
    train = [scene for scene in scenes if scene.id not in dataset.test]
    test = [scene for scene in scenes if scene.id in dataset.test]
    if lists:
        train, test = lists.split()

    chosen = [dataset.class_named(each) for each in options.novel]
    name = options.split or (None if chosen else "1")
    if options.validate and dataset.splits:
        name = name or "1"
    novel = chosen or _novel_classes(dataset, name)
    hidden: Sequence[str] = ()
    if options.validate:
        hidden = _novel_classes(dataset, name) if name else ()
        novel = chosen or dataset.validation.get(name or "", ())
        if not novel or set(novel) & set(hidden):
            raise FsrsError(
                "--validate needs base classes to treat as novel: name some in --novel."
            )
        pool = [scene for scene in train if scene.id not in dataset.test]
        train, test = [each for i, each in enumerate(pool) if i % 3 != 2], pool[2::3]
        # A hidden class is never taught, so it would only count as a false alarm.
        test = [scene for scene in test if not scene.keep(hidden).objects]
    if not test:
        raise FsrsError(f"{dataset.name} has too few images for a test set. Add more.")

    notes = []
    tested = {scene.picture.digest for scene in test}
    if copies := [scene.id for scene in train if scene.picture.digest in tested]:
        notes.append(f"Left out of training, as copies of test images: {abridge(copies)}.")
        train = [scene for scene in train if scene.picture.digest not in tested]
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


def _novel_classes(dataset: Dataset, split: str | None) -> Sequence[str]:
    if not dataset.splits:
        raise FsrsError(
            f"{dataset.name} has no named splits. Choose novel classes with --novel, from: "
            f"{abridge(dataset.classes, 40)}."
        )
    if split is None or split not in dataset.splits:
        raise unknown(f"split of {dataset.name}", str(split), dataset.splits)
    return dataset.splits[split]
