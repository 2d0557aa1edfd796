"""What the loop needs to know of a task: its base data, its episodes and its scoring."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

from fsrs.data.imagery import Picture
from fsrs.data.scenes import Examples
from fsrs.errors import FsrsError
from fsrs.harness.records import Record, Scores
from fsrs.methods.contract import Context
from fsrs.registry import SAMPLERS
from fsrs.seeds import digest


@dataclass(frozen=True)
class Episode:
    """One few-shot task.

    Attributes:
        seed: Seeds the method's adaptation.
        support: All that the method may learn from.
        queries: The scenes to predict. Only the scoring sees their labels.
        manifest: JSON values that its benchmark keeps about it.
    """

    seed: int
    support: Examples
    queries: Examples
    manifest: Mapping[str, Any]

    @cached_property
    def id(self) -> str:
        return digest(self.seed, self.support.digest(), self.queries.digest())


@dataclass(frozen=True)
class Protocol:
    """The episodes of one K.

    Attributes:
        shots: K.
        episodes: The test episodes.
        data: The hash of the base training data.
        fields: What the record's ``protocol`` says besides the id.
        notes: What a reader of its scores must know.
    """

    shots: int
    episodes: tuple[Episode, ...]
    data: str
    fields: Mapping[str, Any]
    notes: tuple[str, ...]

    @property
    def id(self) -> str:
        """A hash of the data and the episodes. Only equal ids can be compared."""
        return digest(self.data, self.shots, [episode.id for episode in self.episodes])


@dataclass(frozen=True)
class Outcome:
    """One episode's result.

    Attributes:
        scores: Its metrics.
        notes: Anything that a reader of them must know.
        confusion: Rows of a metric, a true class, a predicted class and a count of queries.
    """

    scores: Scores
    notes: Sequence[str] = ()
    confusion: Sequence[tuple[str, str, str, int]] = ()


class Benchmark(ABC):
    """A task on a dataset.

    Attributes:
        base: What `Method.fit` learns from.
        protocols: One for each K, ascending.
        headline: The metrics to print, with their titles.
        context: What a method may know before it is built.
        training: JSON values that decide how ``base`` is sampled.
        variant: The choices about training that differ from the defaults.
        episodes_at_once: How many episodes share a cache entry.
        queries_at_once: How many queries a predictor takes in one call.
        streams: Whether the queries are too many to keep, and come from worker processes instead.
    """

    base: Examples
    protocols: Sequence[Protocol]
    headline: Mapping[str, str]
    context = Context()
    training: object = None
    variant: Mapping[str, Any] = MappingProxyType({})
    episodes_at_once = 1
    queries_at_once = 8
    streams = False

    @abstractmethod
    def score(self, episode: Episode, predictions: Sequence[Any]) -> Outcome:
        """Score one prediction for each of an episode's queries."""

    def manifests(self, protocol: Protocol) -> list[dict[str, Any]]:
        """Describe the episodes for the record, where the seed alone is not enough."""
        return []

    @abstractmethod
    def illustrate(
        self, protocol: Protocol, record: Record, predict: Callable[[Picture], Any], folder: Path
    ) -> None:
        """Save pictures of a result. ``predict`` is adapted to the protocol's first episode."""


def load_sampler(name: str, arguments: Sequence[str]) -> Any:
    """Import a sampler, if it takes the arguments that this task's samplers take."""
    sampler = SAMPLERS.load(name)
    try:
        inspect.signature(sampler).bind(*arguments)
    except TypeError as error:
        raise FsrsError(
            f"The sampler {name!r} is for another task: this method needs one that takes "
            f"({', '.join(arguments)}). See fsrs list."
        ) from error
    return sampler
