"""The record of one method, configuration and protocol."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from scipy.special import stdtrit

from fsrs.errors import FsrsError
from fsrs.files import atomic, safe_name
from fsrs.seeds import digest


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Metric(_Frozen):
    """A percentage over episodes. ``ci95`` is the half-width of Student's 95% interval."""

    mean: float | None
    ci95: float | None
    values: list[float | None]

    @classmethod
    def over(cls, values: Sequence[float | None]) -> "Metric":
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
        return f"{self.mean:.1f}" + ("" if self.ci95 is None else f" ± {self.ci95:.1f}")


class Cost(_Frozen):
    """Size and speed. ``adapt_seconds`` is the mean over episodes."""

    params: int
    fps: float
    latency_ms: float
    fit_seconds: float
    adapt_seconds: float


class Record(_Frozen):
    """One result; docs/records.md describes each field."""

    format: Literal[1] = 1
    method: str
    dataset: str
    task: str
    transductive: bool
    recipe: str
    variant: str | None
    pretraining: str
    protocol: dict[str, Any]
    metrics: dict[str, Metric]
    cost: Cost
    config: dict[str, Any]
    environment: dict[str, Any]
    notes: list[str]
    episodes: list[dict[str, Any]]
    confusion: dict[str, dict[str, dict[str, int]]] | None = Field(
        default=None, exclude_if=lambda value: value is None
    )

    @property
    def title(self) -> str:
        """What ran on what, in words."""
        variant = f" ({self.variant})" if self.variant else ""
        other = self.protocol.get("test_dataset")
        data = f"{self.dataset} to {other}" if other else self.dataset
        marks = [self.protocol.get("category"), f"{self.recipe} recipe"]
        marks += [mark for mark in ("partial", "validation") if self.protocol.get(mark)]
        return ", ".join([f"{self.method}{variant} on {data}", *filter(None, marks)])

    def minus(self, other: "Record", metric: str) -> Metric:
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
        """The file's stem: readable words, then the hash of method, config and protocol."""
        key = digest(self.method, self.recipe, self.config, self.pretraining, self.protocol["id"])
        return f"{safe_name(self.method)}-{safe_name(self.dataset)}-k{self.protocol['shots']}-{key}"

    def save(self, folder: Path) -> Path:
        """Write the record atomically, and return its path."""
        text = json.dumps(self.model_dump(mode="json"), indent=1)
        # One line for each list of numbers. JSON strings hold no raw newline, so none is touched.
        text = re.sub(r"\[\n[-+.,\deEnul\s]+\]", lambda m: json.dumps(json.loads(m[0])), text)
        path = folder / f"{self.name}.json"
        with atomic(path) as scratch:
            scratch.write_text(text + "\n")
        return path
