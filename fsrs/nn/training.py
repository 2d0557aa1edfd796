"""The training loop: seeded step by step, checkpointed, and stopped by a NaN."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor, nn

from fsrs.config import Config
from fsrs.data.imagery import Picture
from fsrs.errors import FsrsError
from fsrs.nn import storage
from fsrs.nn.runtime import Runtime
from fsrs.progress import bar, say
from fsrs.seeds import derive_seed, generator

type Losses = dict[str, Tensor]
type Curves = dict[str, list[float]]

CURVE_POINTS = 50
CHECKPOINT_SECONDS = 3.0
"""The shortest time between checkpoints. Large models wait longer: saving takes 1% at most."""


class Schedule(Config):
    """An optimiser and its learning rate."""

    steps: NonNegativeInt = 1000
    optimizer: Literal["adamw", "sgd", "descent"] = "adamw"
    """``sgd`` has momentum 0.9, and ``descent`` has none."""
    lr: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.05
    warmup: NonNegativeInt = 50
    """Steps over which the rate rises linearly."""
    decay: Literal["cosine", "linear", "halving", "none"] = "cosine"
    """``halving`` halves the rate after each fifth of the steps."""
    clip: PositiveFloat = 10.0
    """The largest gradient norm."""

    def rate(self, step: int) -> float:
        """Return the learning rate of a step, counted from zero."""
        done = step / self.steps
        decay = {
            "cosine": (1 + math.cos(math.pi * done)) / 2,
            "linear": 1 - done,
            "halving": 0.5 ** int(5 * done),
            "none": 1.0,
        }[self.decay]
        return self.lr * decay * min((step + 1) / (self.warmup + 1), 1)


class DivergedError(FsrsError):
    """A loss, a gradient or a prediction is no longer finite."""


@dataclass
class Job:
    """What the harness gives one call of ``fit`` or ``adapt``.

    Attributes:
        title: What progress bars and errors call it.
        seed: The source of all its randomness.
        runtime: The device and the precision.
        folder: Where its checkpoints go; None keeps none.
        resumed_seconds: Training time that earlier processes spent on it.
        encode: In ``adapt``, gives the method's encoding of pictures, from the harness's cache.
        step: The step that `train` is at, counted from zero.
        curves: For each call of `train`, by its name: ``step``, and each loss's mean up to there.
    """

    title: str
    seed: int
    runtime: Runtime
    folder: Path | None = None
    resumed_seconds: float = 0.0
    encode: Callable[[Sequence[Picture]], Sequence[Any]] | None = None
    step: int = 0
    curves: dict[str, Curves] = field(default_factory=dict)

    def train(
        self,
        model: nn.Module,
        losses: Callable[[np.random.Generator], Losses],
        schedule: Schedule,
        groups: Iterable[tuple[Iterable[nn.Parameter], float]] | None = None,
        name: str = "training",
    ) -> None:
        """Minimise the sum of the losses, resuming from the last checkpoint if there is one.

        Args:
            model: The network, with its modes and ``requires_grad`` flags set.
            losses: Draws a batch from the given generator and returns its losses. It keeps no
                state outside ``model``, so that a resumed run repeats an unbroken one exactly.
            schedule: The optimiser and the number of steps.
            groups: Parameters, each group with a factor on the learning rate. Default: all, at 1.
            name: Tells apart the checkpoints of a job that trains more than once.

        Raises:
            DivergedError: If a loss or a gradient is not finite.
        """
        optimizer = _optimizer(groups or [(model.parameters(), 1.0)], schedule)
        parameters = [each for group in optimizer.param_groups for each in group["params"]]
        path = self.folder / f"{name}.safetensors" if self.folder else None
        first, earlier, curves = _restore(path, model, optimizer)
        self.curves[name] = curves
        self.resumed_seconds += earlier
        if 0 < first < schedule.steps:
            say(f"{self.title}: resuming at step {first} of {schedule.steps}.")
        started = time.perf_counter()
        due = started + CHECKPOINT_SECONDS
        with bar(self.title, schedule.steps, first) as advance:
            for step in range(first, schedule.steps):
                self.step = step
                for group in optimizer.param_groups:
                    group["lr"] = schedule.rate(step) * group["factor"]
                with self.runtime.seeded(derive_seed(self.seed, name, step)):
                    with self.runtime.autocast():
                        terms = losses(generator(self.seed, name, step))
                    torch.stack([term.float() for term in terms.values()]).sum().backward()
                norm = nn.utils.clip_grad_norm_(parameters, schedule.clip, foreach=True)
                self._require_finite({f"{k} loss": v for k, v in terms.items()}, step)
                self._require_finite({"gradient": norm}, step)
                _trace(curves, terms, step, schedule.steps)
                optimizer.step()
                optimizer.zero_grad()
                advance(1)
                last = step + 1 == schedule.steps
                if path and ((now := time.perf_counter()) >= due or last):
                    facts = {"step": step + 1, "seconds": earlier + now - started, "curves": curves}
                    _checkpoint(path, model, None if last else optimizer, facts)
                    due = now + max(CHECKPOINT_SECONDS, 100 * (time.perf_counter() - now))

    def _require_finite(self, values: Losses, step: int) -> None:
        for name, value in values.items():
            if not math.isfinite(number := value.item()):
                state = "NaN" if math.isnan(number) else "infinite"
                raise DivergedError(
                    f"{self.title} diverged: the {name} is {state} at step {step + 1}. "
                    "Lower the learning rate with --set, or try --precision float32."
                )


def _trace(curves: Curves, terms: Losses, step: int, steps: int) -> None:
    """Add a step's losses to the running means of its stretch of the schedule."""
    stretch = math.ceil(steps / CURVE_POINTS)
    point, before = divmod(step, stretch)
    for name, term in {"step": None, **terms}.items():
        curve = curves.setdefault(name, [0.0] * math.ceil(steps / stretch))
        mean = step + 1 if term is None else (curve[point] * before + term.item()) / (before + 1)
        curve[point] = mean if term is None else float(f"{mean:.5g}")


def _optimizer(
    groups: Iterable[tuple[Iterable[nn.Parameter], float]], schedule: Schedule
) -> torch.optim.Optimizer:
    specs = [
        {"params": trained, "factor": factor}
        for parameters, factor in groups
        if (trained := [each for each in parameters if each.requires_grad])
    ]
    if not specs:
        raise FsrsError("Every parameter is frozen. Unfreeze some, or set the steps to 0.")
    if schedule.optimizer != "adamw":
        momentum = 0.9 if schedule.optimizer == "sgd" else 0
        return torch.optim.SGD(specs, momentum=momentum, weight_decay=schedule.weight_decay)
    return torch.optim.AdamW(specs, weight_decay=schedule.weight_decay, fused=True)


def _checkpoint(
    path: Path, model: nn.Module, optimizer: torch.optim.Optimizer | None, facts: dict[str, Any]
) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items() if optimizer else ():
        tensors |= {f"{index}/{name}": tensor for name, tensor in state.items()}
    storage.write(path, storage.Stored(tensors, facts))


def _restore(
    path: Path | None, model: nn.Module, optimizer: torch.optim.Optimizer
) -> tuple[int, float, Curves]:
    """Load a checkpoint, and return the steps, the seconds and the curves that it stands for."""
    stored = storage.read(path) if path else None
    if stored is None:
        return 0, 0.0, {}
    owners: dict[str, dict[str, Tensor]] = {}
    for key, tensor in stored.tensors.items():
        owner, _, name = key.partition("/")
        owners.setdefault(owner, {})[name] = tensor
    model.load_state_dict(owners.pop("model"))
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    for index, state in owners.items():
        parameter = parameters[int(index)]
        # Fused optimisers walk raw memory, so each moment takes its parameter's layout.
        optimizer.state[parameter] = {
            name: tensor.to(parameter.device, copy=True)
            if name == "step"
            else torch.empty_like(parameter).copy_(tensor)
            for name, tensor in state.items()
        }
    return stored.facts["step"], stored.facts["seconds"], stored.facts["curves"]
