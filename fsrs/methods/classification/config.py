"""The settings and recipes that the classifiers share."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from fsrs.nn.encoder import CONV4, EncoderConfig
from fsrs.nn.training import Schedule


class Training(Schedule):
    """Episodic training on the base classes. A task has as many ways as a test episode."""

    steps: NonNegativeInt = 400
    lr: PositiveFloat = 1e-4
    weight_decay: NonNegativeFloat = 0.0
    warmup: NonNegativeInt = 10
    shots: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (1, 5)
    """Each task draws its K from these, because one fitted model serves every K."""
    queries: NonNegativeInt = 5
    flip: bool = True
    """Flip and transpose images at random, unless the backbone is frozen."""


class ClassifierConfig(EncoderConfig):
    """An encoder and its training. The defaults are the ``standard`` recipe."""

    base: Training = Training()


_FROM_SCRATCH = {"backbone": CONV4, "base.lr": 1e-3}
_QUICK = _FROM_SCRATCH | {"size": 16, "base.steps": 200, "base.lr": 3e-3}
_STANDARD: dict[str, dict[str, Any]] = {
    "eurosat": {"strides": (8,)},
    "eurosat-ms": {"strides": (8,)},
    "patternnet": {"size": 128},
    "fair1m": _FROM_SCRATCH | {"base.steps": 2000},
}
_PAPER = {"size": 224, "base.warmup": 0, "base.flip": False}
_RGFS_PAPER = {"strides": (32,), "grid": 7, "norm": 0, "base.steps": 4000, "base.decay": "none"}
_SAMPLER_PAPER = _FROM_SCRATCH | {
    "base.steps": 10_000,
    "base.decay": "halving",
    "base.shots": (1, 5, 10),
}


def shared_recipe(name: str, dataset: str) -> dict[str, Any]:
    """Return the backbone, size and budget that a recipe gives every classifier on a dataset."""
    if name == "paper":
        return _PAPER | (_SAMPLER_PAPER if dataset in ("fair1m", "mtarsi") else _RGFS_PAPER)
    return dict(_QUICK if name == "quick" else _STANDARD.get(dataset, {}))
