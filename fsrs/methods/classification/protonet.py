"""Prototypical networks (Snell, Swersky and Zemel, 2017)."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from fsrs.methods.classification.config import ClassifierConfig
from fsrs.methods.classification.episodic import projection
from fsrs.methods.classification.metric import Judge, MetricClassifier, MetricNetwork, Summary
from fsrs.nn.encoder import Pooling
from fsrs.nn.training import Losses


def squared_distances(prototypes: Tensor, queries: Tensor) -> Tensor:
    """Compare (ways, ..., width) with (n, ..., width): (n, ways, ...)."""
    return (queries[:, None] - prototypes).square().sum(-1)


class Prototypes(Judge):
    """A logit is the negative squared distance to a class's mean embedding."""

    def forward(self, summary: Summary, queries: Tensor) -> Tensor:
        return -squared_distances(summary[0], queries)

    def losses(self, summary: Summary, queries: Tensor, labels: Tensor) -> Losses:
        return {"prototype": functional.cross_entropy(self(summary, queries), labels)}


class ProtoNet(MetricClassifier[ClassifierConfig]):
    """Classifier: the nearest class mean. With base.steps=0, the frozen-backbone control."""

    config_class = ClassifierConfig

    def build(self, classes: Sequence[str]) -> MetricNetwork:
        encoder = self.build_encoder()
        head = nn.Sequential(Pooling(encoder.flat))
        if self.config.base.steps:
            head.append(projection(encoder))
        return MetricNetwork(encoder, head, Prototypes())
