"""The options of a run, shared by the command line and the Python API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from fsrs.errors import FsrsError
from fsrs.listed import listed

MOST_EPISODES = 10_000
MOST_IN_EPISODE = 500
LISTS = "novel", "shots", "bands"
"""Options whose one value is a list."""


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What to run, on what, and how.

    Attributes:
        method: A method's name; see `fsrs list`.
        dataset: A dataset's name or path; see `fsrs data`.
        split: The named choice of novel classes. Default: 1.
        novel: The novel classes, in place of a split.
        shots: The values of K. Default: 3 5 10 20 for detectors, 1 5 for classifiers.
        ways: A classifier's classes in an episode. Default: 5.
        queries: A classifier's queries for each class. Default: 15.
        episodes: Episodes at each K. Default: 3 for detectors, 600 for classifiers.
        seed: Seeds the episodes and the training.
        lists: A folder of published lists, which then give the image split and the shots.
        validate: Score held-out training images, with base classes standing in as novel.
        sampler: The sampler of a classifier's training. Default: uniform.
        test_sampler: The sampler of the test episodes. Default: k-boxes or uniform.
        test_dataset: Test a classifier on all classes of this dataset instead.
        category: Test a classifier within this broad category only.
        bands: The bands to use, by name. Default: all.
        backbone: A timm model name, or conv4 for a classifier. Default: the recipe's.
        recipe: quick, standard or paper. Default: quick on toy, standard elsewhere.
        settings: Changes to the method's config.
        device: auto, cpu, cuda, cuda:N or mps.
        precision: auto, bfloat16 or float32.
        out: The folder for records and pictures.
        data_dir: The folder of named datasets. Default: FSRS_DATA.
    """

    method: str
    dataset: str
    split: str | int | None = None
    novel: Annotated[Sequence[str], Parameter(show_default=False)] = ()
    shots: Annotated[Sequence[int], Parameter(show_default=False)] = ()
    ways: int | None = None
    queries: int | None = None
    episodes: int | None = None
    seed: int = 0
    lists: Path | None = None
    validate: bool = False
    sampler: str | None = None
    test_sampler: str | None = None
    test_dataset: str | None = None
    category: str | None = None
    bands: Annotated[Sequence[str], Parameter(show_default=False)] = ()
    backbone: str | None = None
    recipe: str | None = None
    settings: Annotated[Mapping[str, Any], Parameter(parse=False)] = field(default_factory=dict)
    device: str = "auto"
    precision: str = "auto"
    out: Path = Path("results")
    data_dir: Path | None = None

    def __post_init__(self) -> None:
        for name in LISTS:
            object.__setattr__(self, name, listed(getattr(self, name)))
        if min(self.shots, default=1) < 1:
            raise FsrsError(f"--shots must be 1 or more, not {min(self.shots)}.")
        for name, value, least in (("ways", self.ways, 2), ("queries", self.queries, 1)):
            if value is not None and not least <= value <= MOST_IN_EPISODE:
                raise FsrsError(f"--{name} must be from {least} to {MOST_IN_EPISODE}, not {value}.")
        if self.episodes is not None and not 1 <= self.episodes <= MOST_EPISODES:
            raise FsrsError(f"--episodes must be from 1 to {MOST_EPISODES}, not {self.episodes}.")
        if self.novel and self.split is not None and not self.validate:
            raise FsrsError("--split and --novel both choose the novel classes. Give one of them.")

    def refuse(self, kind: str, *names: str) -> None:
        """Raise an error if one of these options is set, since this kind of method ignores it."""
        for name in names:
            if getattr(self, name) is not None:
                raise FsrsError(f"--{name.replace('_', '-')} is not for {kind}. Leave it out.")
