"""What the loop needs to know of a task: its base data, its episodes and its scoring."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fsrs.data.scenes import Examples
from fsrs.seeds import digest

Scores = dict[str, float | None]
"""Percentages by metric; None where one is undefined."""


@dataclass(frozen=True)
class Episode:
    """One few-shot task.

    Attributes:
        seed: Seeds the method's adaptation.
        support: All that the method may learn from.
        queries: The scenes to predict. Only the scoring sees their labels.
        manifest: JSON values that say how to rebuild the support, for the record.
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
    """One episode's scores, with anything that a reader of them must know."""

    scores: Scores
    notes: Sequence[str] = ()


class Benchmark(ABC):
    """A task on a dataset.

    Attributes:
        base: What `Method.fit` learns from.
        protocols: One for each K, ascending.
        headline: The metrics to print, with their titles.
    """

    base: Examples
    protocols: Sequence[Protocol]
    headline: Mapping[str, str]

    @abstractmethod
    def score(self, episode: Episode, predictions: Sequence[Any]) -> Outcome:
        """Score one prediction for each of an episode's queries."""

    def to_illustrate(self, episode: Episode) -> Sequence[int]:
        """Choose the queries whose predictions are worth a picture."""
        return ()

    def illustrate(self, episode: Episode, query: int, prediction: Any, folder: Path) -> None:
        """Save a picture of the prediction for one of those queries."""
        raise NotImplementedError
