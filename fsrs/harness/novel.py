"""Which classes a run treats as novel."""

from collections.abc import Sequence
from typing import NamedTuple

from fsrs.data.scenes import Dataset
from fsrs.errors import FsrsError, abridge, unknown
from fsrs.harness.options import RunOptions


class Choice(NamedTuple):
    """The split's name if one is used, the novel classes, and those that validation hides."""

    split: str | None
    novel: Sequence[str]
    hidden: Sequence[str]


def choose_novel(dataset: Dataset, options: RunOptions) -> Choice:
    """Apply ``--split``, ``--novel`` and ``--validate``."""
    chosen = [dataset.class_named(each) for each in options.novel]
    name = None if options.split is None else str(options.split)
    if not chosen or (options.validate and dataset.splits):
        name = name or "1"
    novel = chosen or _of_split(dataset, name)
    if not options.validate:
        return Choice(name, novel, ())
    hidden = _of_split(dataset, name) if name else ()
    novel = chosen or dataset.validation.get(name or "", ())
    if not novel or set(novel) & set(hidden):
        raise FsrsError("--validate needs base classes to treat as novel: name some in --novel.")
    return Choice(name, novel, hidden)


def _of_split(dataset: Dataset, split: str | None) -> Sequence[str]:
    if not dataset.splits:
        raise FsrsError(
            f"{dataset.name} has no named splits. Choose novel classes with --novel, from: "
            f"{abridge(dataset.classes, 40)}."
        )
    if split is None or split not in dataset.splits:
        raise unknown(f"split of {dataset.name}", str(split), dataset.splits)
    return dataset.splits[split]
