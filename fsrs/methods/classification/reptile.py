"""Reptile (Nichol, Achiam and Schulman, 2018).

Test queries take the supports' batch statistics. On a frozen backbone only the layers after it
adapt.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor

from fsrs.methods.classification.episodic import Batch
from fsrs.methods.classification.gradient import (
    GradientClassifier,
    GradientConfig,
    Inner,
    Learner,
    Weights,
)
from fsrs.nn.training import Losses


class ReptileConfig(GradientConfig):
    """``base.lr`` is the outer step ε."""

    inner: Inner = Inner(steps=8, test_steps=20, optimizer="adam", lr=1e-3)
    tasks: PositiveInt = 5


def displacement(start: Weights, adapted: Sequence[Weights]) -> Tensor:
    """Return the mean of ½‖θ − θ′‖², so that descending by ε moves θ by ε · mean(θ′ − θ)."""
    squares = [
        (start[name] - each[name].detach()).square().sum() for each in adapted for name in each
    ]
    return torch.stack(squares).sum() / (2 * len(adapted))


class Reptile(GradientClassifier[ReptileConfig]):
    """Classifier: an initialisation that moves towards its adapted copies."""

    config_class = ReptileConfig

    @classmethod
    def recipe(cls, name: str, dataset: str) -> Mapping[str, Any]:
        outer = {"optimizer": "descent", "lr": 1.0, "decay": "linear", "warmup": 0, "clip": 1e9}
        tasks = {"shots": (15,) if name == "paper" else (10,), "queries": 0}
        own: dict[str, dict[str, Any]] = {
            "quick": {"inner.steps": 4, "inner.test_steps": 4, "inner.lr": 1e-2},
            "standard": {},
            "paper": {"inner.batch": 10, "inner.test_steps": 50},
        }
        base = {f"base.{key}": value for key, value in (outer | tasks).items()}
        return {**super().recipe(name, dataset), **base, **own[name]}

    def losses(self, model: Learner, draw: Callable[[], Batch]) -> Losses:
        tasks = (draw() for _ in range(self.config.tasks))
        steps, moments = self.config.inner.steps, model.named_moments()
        adapted = [self.learn(model, each.inputs, each.labels, steps, moments) for each in tasks]
        return {"displacement": displacement(model.weights(), adapted)}
