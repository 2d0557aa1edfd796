"""Classifiers that learn an initialisation, and adapt a copy of it by gradient steps."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm

from fsrs.config import Config
from fsrs.data.imagery import Pixels
from fsrs.data.scenes import Examples
from fsrs.errors import FsrsError
from fsrs.methods.classification.config import ClassifierConfig
from fsrs.methods.classification.episodic import Classifier, Network, projection
from fsrs.methods.contract import Predictor
from fsrs.nn.encoder import Encoder, Pooling
from fsrs.nn.training import Job

type Weights = dict[str, Tensor]

ADAM_DECAY = 0.999


class Inner(Config):
    """The steps that adapt to one task."""

    steps: PositiveInt = 5
    test_steps: NonNegativeInt = 10
    optimizer: Literal["sgd", "adam"] = "sgd"
    """Adam has no momentum (β₁ = 0)."""
    lr: PositiveFloat = 0.01
    batch: NonNegativeInt = 0
    """Supports in a step, drawn at random; 0 takes all."""


class GradientConfig(ClassifierConfig):
    """The shared settings, and the inner loop."""

    inner: Inner = Inner()
    tasks: PositiveInt = 4
    """Tasks in one update of the initialisation."""


def inner_loop(
    start: Weights, loss: Callable[[Weights], Tensor], inner: Inner, steps: int, moments: Weights
) -> Weights:
    """Descend from some weights, and return the new ones without a graph.

    Adam updates ``moments`` in place: ``steps``, and each weight's mean squared gradient.
    """
    weights = {name: each.detach() for name, each in start.items()}
    for _ in range(steps):
        values = [each.requires_grad_() for each in weights.values()]
        with torch.enable_grad():
            slopes = torch.autograd.grad(loss(weights), values, materialize_grads=True)
        with torch.no_grad():
            if inner.optimizer == "adam":
                correction = 1 - ADAM_DECAY ** moments["steps"].add_(1).item()
                squares = [moments[name] for name in weights]
                torch._foreach_lerp_(squares, torch._foreach_mul(slopes, slopes), 1 - ADAM_DECAY)
                scales = torch._foreach_sqrt(torch._foreach_div(squares, correction))
                slopes = torch._foreach_div(slopes, torch._foreach_add(scales, 1e-8))
            stepped = torch._foreach_add(values, slopes, alpha=-inner.lr)
        weights = dict(zip(weights, stepped, strict=True))
    return weights


class Learner(Network):
    """A network whose head gives one logit for each way.

    Where its batch norm trains, a task's queries are normalised by its supports' statistics, so
    that they stay independent of each other.

    Attributes:
        adapted: The names of the weights that the inner loop changes.
    """

    def __init__(self, encoder: Encoder, head: nn.Module) -> None:
        super().__init__(encoder, head)
        self.adapted = [name for name, each in self.named_parameters() if each.requires_grad]
        self.moments = nn.Module()
        self._statistics: list[str] = []
        for prefix, layer in self.train().named_modules():
            if isinstance(layer, _BatchNorm) and layer.training:
                layer.momentum, layer.track_running_stats = 1.0, True
                layer.running_mean = torch.zeros(layer.num_features)
                layer.running_var = torch.ones(layer.num_features)
                layer.num_batches_tracked = torch.tensor(0)
                self._statistics += dict(layer.named_buffers(prefix))

    def keep_moments(self) -> None:
        """Hold Adam's state, which persists from one training task to the next."""
        self.moments.register_buffer("steps", torch.tensor(0))
        for index, weight in enumerate(self.weights().values()):
            self.moments.register_buffer(str(index), torch.zeros_like(weight))

    def named_moments(self) -> Weights:
        """Return that state, as `inner_loop` takes it."""
        return dict(zip(["steps", *self.adapted], self.moments.buffers(), strict=False))

    def weights(self) -> Weights:
        """Return the initialisation of the adapted weights."""
        return {name: self.get_parameter(name) for name in self.adapted}

    def statistics(self) -> Weights:
        """Copy batch norm's statistics, for one task to overwrite."""
        return {name: self.get_buffer(name).clone() for name in self._statistics}

    def logits(self, state: Weights, inputs: Tensor, ways: int) -> Tensor:
        """Run with other weights and statistics."""
        return functional_call(self, state, inputs, tie_weights=False)[:, :ways].float()

    def loss(self, weights: Weights, inputs: Tensor, labels: Tensor, ways: int) -> Tensor:
        """Compute cross-entropy with other weights, changing nothing that is stored."""
        logits = self.logits(weights | self.statistics(), inputs, ways)
        return functional.cross_entropy(logits, labels)


class GradientClassifier[ConfigT: GradientConfig](Classifier[ConfigT, Learner]):
    """A subclass says how adapted copies improve the initialisation."""

    @classmethod
    def recipe(cls, name: str, dataset: str) -> Mapping[str, Any]:
        """Meet as many tasks as the methods that take one task a step."""
        shared, defaults = super().recipe(name, dataset), cls.config_class()
        return {
            **shared,
            "base.steps": shared.get("base.steps", defaults.base.steps) // defaults.tasks,
        }

    def learner(self) -> Learner:
        """Create the network, with one output for each of ``self.context.ways``."""
        encoder = self.build_encoder()
        output = nn.Linear(encoder.width, self.context.ways)
        for parameter in output.parameters():
            nn.init.zeros_(parameter)
        return Learner(encoder, nn.Sequential(Pooling(encoder.flat), projection(encoder), output))

    def build(self, classes: Sequence[str]) -> Learner:
        model = self.learner()
        if self.config.inner.optimizer == "adam":
            model.keep_moments()
        return model

    def learn(
        self, model: Learner, inputs: Tensor, labels: Tensor, steps: int, moments: Weights
    ) -> Weights:
        """Run the inner loop on a task's supports."""
        inner, ways = self.config.inner, int(labels.max()) + 1

        def loss(weights: Weights) -> Tensor:
            rows = torch.randperm(len(inputs))[: inner.batch] if inner.batch else slice(None)
            return model.loss(weights, inputs[rows], labels[rows], ways)

        return inner_loop(model.weights(), loss, inner, steps, moments)

    def encode(self, model: Learner, images: Sequence[Pixels]) -> Sequence[Tensor]:
        return self.fixed(model, images).movedim(1, 3).unbind()

    def adapt(self, model: Learner, support: Examples, job: Job) -> Predictor:
        if len(support.classes) > self.context.ways:
            raise FsrsError(
                f"This model has {self.context.ways} outputs, too few for {len(support.classes)} "
                "classes. Fit a new one."
            )
        # Outputs go to classes by name and supports are sorted, so that no order matters.
        scenes = sorted(support.scenes, key=lambda each: (each.label, each.picture.digest))
        ordered = Examples(tuple(sorted(support.classes)), tuple(scenes))
        inputs, labels = self.encoded(ordered, job).movedim(3, 1), self.labels(ordered.labels())
        moments = {name: each.clone() for name, each in model.named_moments().items()}
        model.train()
        try:
            with torch.no_grad(), self.runtime.autocast():
                weights = self.learn(model, inputs, labels, self.config.inner.test_steps, moments)
                statistics = model.statistics()
                if statistics:
                    model.logits(weights | statistics, inputs, len(support.classes))
        finally:
            model.eval()
        return self.restore(model, support.classes, weights | statistics)

    def restore(
        self, model: Learner, classes: Sequence[str], state: Mapping[str, Tensor]
    ) -> Predictor:
        # A saved file does not keep the channels-last layout of the model's own weights.
        own = model.state_dict()
        state = {name: torch.empty_like(own[name]).copy_(each) for name, each in state.items()}
        return AdaptedPredictor(model, state, list(map(sorted(classes).index, classes)))


class AdaptedPredictor(Predictor):
    """A learner with one episode's weights and statistics."""

    def __init__(self, model: Learner, state: Weights, outputs: list[int]) -> None:
        super().__init__()
        self.model = model
        self.state = state
        self.outputs = outputs

    def forward(self, queries: Sequence[Tensor]) -> Sequence[Tensor]:
        inputs = torch.stack(list(queries)).movedim(3, 1)
        return self.model.logits(self.state, inputs, len(self.outputs))[:, self.outputs].unbind()

    def saved(self) -> Weights:
        return self.state
