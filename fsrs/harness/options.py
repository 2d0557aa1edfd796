"""The options of a run, shared by the command line and the Python API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from fsrs.errors import FsrsError

MOST_EPISODES = 10_000


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What to run, on what, and how.

    Attributes:
        method: A method's name; see `fsrs list`.
        dataset: A dataset's name, a COCO file, or a folder in COCO's or NWPU's layout.
        split: The named choice of novel classes. Default: 1.
        novel: The novel classes, in place of a split.
        shots: The values of K. Default: 3 5 10 20.
        episodes: Episodes at each K. Default: 3.
        seed: Seeds the episodes and the training.
        lists: A folder of published lists, which then give the image split and the shots.
        validate: Score held-out training images, with base classes standing in as novel.
        test_sampler: The sampler of the episodes. Default: k-boxes.
        backbone: A timm model name. Default: the recipe's.
        recipe: quick, standard or paper. Default: quick on toy, standard elsewhere.
        settings: Changes to the method's config.
        device: auto, cpu, cuda, cuda:N or mps.
        precision: auto, bfloat16 or float32.
        out: The folder for records and pictures.
        data_dir: The folder of named datasets. Default: FSRS_DATA.
    """

    method: str
    dataset: str
    split: str | None = None
    novel: Annotated[Sequence[str], Parameter(show_default=False)] = ()
    shots: Annotated[Sequence[int], Parameter(show_default=False)] = ()
    episodes: int | None = None
    seed: int = 0
    lists: Path | None = None
    validate: bool = False
    test_sampler: str | None = None
    backbone: str | None = None
    recipe: str | None = None
    settings: Annotated[Mapping[str, Any], Parameter(parse=False)] = field(default_factory=dict)
    device: str = "auto"
    precision: str = "auto"
    out: Path = Path("results")
    data_dir: Path | None = None

    def __post_init__(self) -> None:
        if min(self.shots, default=1) < 1:
            raise FsrsError(f"--shots must be 1 or more, not {min(self.shots)}.")
        if self.episodes is not None and not 1 <= self.episodes <= MOST_EPISODES:
            raise FsrsError(f"--episodes must be from 1 to {MOST_EPISODES}, not {self.episodes}.")
        if self.novel and self.split is not None and not self.validate:
            raise FsrsError("--split and --novel both choose the novel classes. Give one of them.")
