"""The record of one method, configuration and protocol."""

import codecs
import json
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError
from pydantic_core import from_json
from scipy.special import stdtrit

from fsrs.errors import FsrsError
from fsrs.files import atomic, safe_name
from fsrs.seeds import digest

type Scores = dict[str, float | None]
"""Percentages by metric; None where one is undefined."""

HEADLINES = {
    "detection": {"nap": "nAP", "bap": "bAP"},
    "classification": {"accuracy": "Accuracy", "accuracy_all": "All classes"},
}
"""Each task's ranked metric and its companion, with their titles."""
MOST_BYTES = 2**28


def _is_none(value: object) -> bool:
    return value is None


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Metric(_Frozen):
    """A percentage over episodes. ``ci95`` is the half-width of Student's 95% interval."""

    mean: float | None
    ci95: float | None
    values: list[float | None]

    @classmethod
    def over(cls, values: Sequence[float | None]) -> Metric:
        """Summarise one value for each episode, leaving undefined ones out."""
        defined = [value for value in values if value is not None]
        n = len(defined)
        ci95 = (
            float(stdtrit(n - 1, 0.975)) * float(np.std(defined, ddof=1)) / n**0.5
            if n > 1
            else None
        )
        return cls(mean=fmean(defined) if n else None, ci95=ci95, values=list(values))

    def __str__(self) -> str:
        if self.mean is None:
            return "n/a"
        return f"{self.mean:z.1f}" + ("" if self.ci95 is None else f" ± {self.ci95:.1f}")


class Cost(_Frozen):
    """Size and speed. ``adapt_seconds`` is the mean over episodes."""

    params: int
    fps: float
    latency_ms: float
    fit_seconds: float
    adapt_seconds: float


class _Protocol(BaseModel):
    """The fields of a protocol that rankings rely on."""

    id: str
    shots: int
    seed: int
    episodes: PositiveInt
    novel: list[str] | None = None
    bands: list[str] | None = None


def record_name(
    method: str,
    dataset: str,
    recipe: str,
    config: dict[str, Any],
    pretraining: str,
    protocol: str,
    shots: int,
) -> str:
    """Name a record's file: readable words, then the hash of method, config and protocol."""
    key = digest(method, recipe, config, pretraining, protocol)
    return f"{safe_name(method)}-{safe_name(dataset)}-k{shots}-{key}"


class Record(_Frozen):
    """One result; docs/records.md describes each field."""

    format: Literal[1] = 1
    method: str
    dataset: str
    task: Literal["detection", "classification"]
    transductive: bool = False
    recipe: str
    variant: str | None
    pretraining: str
    protocol: dict[str, Any]
    metrics: dict[str, Metric]
    cost: Cost
    config: dict[str, Any]
    environment: dict[str, Any]
    notes: list[str] = []
    episodes: list[dict[str, Any]] = []
    confusion: dict[str, dict[str, dict[str, int]]] | None = Field(None, exclude_if=_is_none)
    training: dict[str, dict[str, list[float]]] | None = Field(None, exclude_if=_is_none)

    @classmethod
    def read(cls, path: Path) -> Record:
        """Read a record, and check that it can be ranked.

        Raises:
            FsrsError: If the file is no such record.
        """
        try:
            if path.stat().st_size > MOST_BYTES:
                raise ValueError(f"it has over {MOST_BYTES >> 20} MiB")
            content = from_json(path.read_bytes().removeprefix(codecs.BOM_UTF8))
            if isinstance(content, dict) and isinstance(content.get("metrics"), dict):
                content.setdefault(
                    "task", "detection" if "nap" in content["metrics"] else "classification"
                )
            record = cls.model_validate(content)
            _Protocol.model_validate(record.protocol, strict=True)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"][:3])) or "its top level"
            raise FsrsError(f"{path} is not a record: {place}: {first['msg']}.") from error
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise FsrsError(f"{path} is not a record in UTF-8 JSON: {reason}.") from error
        ranked, episodes = next(iter(HEADLINES[record.task])), record.protocol["episodes"]
        metric = record.metrics.get(ranked, Metric.over([]))
        scores = [each for each in (metric.mean, *metric.values) if each is not None]
        if len(metric.values) != episodes or not all(0 <= each <= 100 for each in scores):
            raise FsrsError(f"{path} is not a record: it needs {episodes} percentages of {ranked}.")
        return record

    @cached_property
    def entrant(self) -> str:
        """A hash of the method and its configuration, alike under every protocol."""
        return digest(self.method, self.recipe, self.variant, self.config, self.pretraining)

    @property
    def hardware(self) -> str:
        """All that speeds depend on besides the method."""
        given = self.environment.get
        parts = (
            given("processor"),
            given("device"),
            given("threads") and f"{given('threads')} threads",
        )
        return ", ".join(map(str, filter(None, (*parts, given("precision"))))) or "not recorded"

    @property
    def title(self) -> str:
        """What ran on what, in words."""
        variant = f" ({self.variant})" if self.variant else ""
        other = self.protocol.get("test_dataset")
        data = f"{self.dataset} to {other}" if other else self.dataset
        marks = [self.protocol.get("category"), f"{self.recipe} recipe"]
        marks += [mark for mark in ("partial", "validation") if self.protocol.get(mark)]
        return ", ".join([f"{self.method}{variant} on {data}", *filter(None, marks)])

    def minus(self, other: Record, metric: str) -> Metric:
        """Return the paired difference from another record, episode by episode.

        Raises:
            FsrsError: If the two did not meet the same episodes.
        """
        if self.protocol["id"] != other.protocol["id"]:
            raise FsrsError(f"{self.name} and {other.name} have different protocols.")
        pairs = zip(self.metrics[metric].values, other.metrics[metric].values, strict=True)
        return Metric.over([None if a is None or b is None else a - b for a, b in pairs])

    @property
    def name(self) -> str:
        """The file's stem."""
        run = self.method, self.dataset, self.recipe, self.config, self.pretraining
        return record_name(*run, self.protocol["id"], self.protocol["shots"])

    def save(self, folder: Path) -> Path:
        """Write the record atomically, and return its path."""
        text = json.dumps(self.model_dump(mode="json"), indent=1)
        # One line for each list of numbers. JSON strings hold no raw newline, so none is touched.
        text = re.sub(r"\[\n[-+.,\deEnul\s]+\]", lambda m: json.dumps(json.loads(m[0])), text)
        path = folder / f"{self.name}.json"
        with atomic(path) as scratch:
            scratch.write_text(text + "\n")
        return path
