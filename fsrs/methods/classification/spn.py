"""Stable prototypical networks (Pal et al., 2021), in the form that the RGFS-Net paper compares.

The original is a hyperspectral 3-D network. This is ProtoNet on the shared encoder, with the
noise after the encoder, so that the encoder runs once for all passes.
"""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from fsrs.methods.classification.config import ClassifierConfig
from fsrs.methods.classification.episodic import projection
from fsrs.methods.classification.metric import Judge, MetricClassifier, MetricNetwork, Summary
from fsrs.methods.classification.protonet import squared_distances
from fsrs.nn.encoder import Pooling
from fsrs.nn.stochastic import DropBlock, Dropout
from fsrs.nn.training import Losses

Rate = Annotated[float, Field(ge=0, lt=1)]

EPSILON = 1e-8
"""Under the root, where a variance of zero would have no finite gradient."""


class StochasticConfig(ClassifierConfig):
    """The settings that SPN and RGFS-Net share."""

    passes: Annotated[int, Field(ge=1, le=100)] = 15
    """The stochastic passes n, in training and at test time."""
    drop_rate: Rate = 0.3
    drop_block: PositiveInt = 3
    variance_weight: NonNegativeFloat = 0.01
    """α, the weight of the variance loss."""

    def drop(self, seed: int) -> DropBlock:
        """Create a DropBlock layer, whose masks at test time follow from the seed."""
        return DropBlock(self.drop_rate, self.drop_block, self.passes, seed)


class SPNConfig(StochasticConfig):
    """The stochastic settings, and dropout on the embedding's input."""

    dropout: Rate = 0.1


class StablePrototypes(Judge):
    """Prototypes for each pass of (n, passes, width) embeddings; probabilities are averaged."""

    def __init__(self, variance_weight: float) -> None:
        super().__init__()
        self.variance_weight = variance_weight

    def forward(self, summary: Summary, queries: Tensor) -> Tensor:
        return (-squared_distances(summary[0], queries)).softmax(1).mean(2)

    def losses(self, summary: Summary, queries: Tensor, labels: Tensor) -> Losses:
        return self.distance_losses(squared_distances(summary[0], queries), labels)

    def distance_losses(self, distances: Tensor, labels: Tensor) -> Losses:
        """Equations 1 and 4 of the RGFS-Net paper, from (n, ways, passes) squared distances."""
        wanted = labels[:, None].expand(-1, distances.shape[2])
        errors = functional.cross_entropy(-distances, wanted, reduction="none")
        deviations = ((-errors).exp().var(1, correction=0) + EPSILON).sqrt() - EPSILON**0.5
        return {"prototype": errors.mean(), "variance": self.variance_weight * deviations.sum()}


class SPN(MetricClassifier[SPNConfig]):
    """Classifier: ProtoNet over several noisy passes, trained to agree with itself."""

    config_class = SPNConfig

    def build(self, classes: Sequence[str]) -> MetricNetwork:
        config, encoder = self.config, self.build_encoder()
        head = nn.Sequential(
            nn.Unflatten(0, (-1, 1)),
            config.drop(seed=0),
            Pooling(encoder.flat),
            Dropout(config.dropout, config.passes, seed=1),
            projection(encoder),
        )
        return MetricNetwork(encoder, head, StablePrototypes(config.variance_weight))
