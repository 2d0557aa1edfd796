"""Which images train a classifier, and which can appear in its test episodes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fsrs.data.object_crops import crop_objects
from fsrs.data.scenes import Dataset, Scene
from fsrs.errors import FsrsError, abridge, unknown
from fsrs.harness.novel import Choice, choose_novel
from fsrs.harness.options import RunOptions
from fsrs.seeds import generator

HELD_OUT = 1 / 5
POOL = 500


@dataclass(frozen=True)
class Split:
    """Scenes sorted by id and classes sorted by name, so that no order on disk matters.

    Attributes:
        name: The named split, if one is used.
        base: The classes of ``train``.
        novel: The novel classes that are tested.
        seen: The base classes that are tested.
        train: The training images.
        test: At most `POOL` images of each tested class.
        categories: The broad category of each tested class.
        notes: What was left out.
    """

    name: str | None
    base: tuple[str, ...]
    novel: tuple[str, ...]
    seen: tuple[str, ...]
    train: tuple[Scene, ...]
    test: tuple[Scene, ...]
    categories: Mapping[str, str]
    notes: tuple[str, ...]


def split_dataset(dataset: Dataset, other: Dataset | None, options: RunOptions) -> Split:
    """Divide a dataset as the options ask. All classes of ``other`` are tested in its place."""
    unsplit = other and not (dataset.splits or options.novel or options.split)
    choice = Choice(None, (), ()) if unsplit else choose_novel(dataset, options)
    scenes = _images(dataset)
    if options.validate:
        scenes = _hold_out([each for each in scenes if each.label not in choice.hidden], options)[0]
    train, held = _hold_out([each for each in scenes if each.label not in choice.novel], options)
    novel, test = choice.novel, held + [each for each in scenes if each.label in choice.novel]
    notes = []
    if other:
        novel, test = other.classes, _images(other)
        if shared := sorted({each.label for each in train} & set(novel)):
            notes.append(f"These tested classes were also trained on: {abridge(shared, 20)}.")
    tested = {each.picture.twin for each in test}
    if copies := [each.id for each in train if each.picture.twin in tested]:
        notes.append(f"Left out of training, as copies of test images: {abridge(copies)}.")
        train = [each for each in train if each.picture.twin not in tested]
    base = sorted({each.label for each in train})
    seen = [] if other else base
    source = other or dataset
    if options.category:
        members = _members(source, options.category)
        novel, seen = ([name for name in names if name in members] for names in (novel, seen))
    return Split(
        name=choice.split,
        base=tuple(base),
        novel=tuple(sorted(set(novel))),
        seen=tuple(seen),
        train=tuple(train),
        test=_cut(test, sorted({*novel, *seen}), options.seed),
        categories=source.categories,
        notes=tuple(notes),
    )


def _images(dataset: Dataset) -> list[Scene]:
    return sorted(crop_objects(dataset).scenes, key=lambda scene: scene.id)


def _hold_out(scenes: Sequence[Scene], options: RunOptions) -> tuple[list[Scene], list[Scene]]:
    """Walk shuffled groups of kin, holding out each that brings its classes nearer their share."""
    wanted = {name: count * HELD_OUT for name, count in Counter(s.label for s in scenes).items()}
    groups: dict[str, list[str]] = {}
    for scene in scenes:
        groups.setdefault(scene.kin, []).append(scene.label)
    keys, missing, held = list(groups), dict(wanted), set()
    for index in generator("held out", options.seed).permutation(len(keys)).tolist():
        counts = Counter(groups[keys[index]]).items()
        # The fall in Σ missing² / wanted, were this group held out.
        if sum(n * (2 * missing[name] - n) / wanted[name] for name, n in counts) > 0:
            held.add(keys[index])
            missing.update((name, missing[name] - n) for name, n in counts)
    return [s for s in scenes if s.kin not in held], [s for s in scenes if s.kin in held]


def _cut(scenes: Sequence[Scene], classes: Sequence[str], seed: int) -> tuple[Scene, ...]:
    by_class: dict[str, list[Scene]] = {name: [] for name in classes}
    for scene in scenes:
        if scene.label in by_class:
            by_class[scene.label].append(scene)
    return tuple(
        own[index]
        for name, own in by_class.items()
        for index in sorted(generator("pool", seed, name).permutation(len(own))[:POOL])
    )


def _members(dataset: Dataset, category: str) -> set[str]:
    if not dataset.categories:
        raise FsrsError(f"{dataset.name} has no broad categories, so drop --category {category}.")
    known = dataset.categories.items()
    if members := {name for name, broad in known if broad.casefold() == category.casefold()}:
        return members
    raise unknown(f"category of {dataset.name}", category, set(dataset.categories.values()))
