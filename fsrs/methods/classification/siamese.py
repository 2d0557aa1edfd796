"""Siamese networks (Koch, Zemel and Salakhutdinov, 2015).

The original is one-shot. For larger K, a class scores the mean of its supports' probabilities.
Every pair of a support and a query trains, with same and different pairs weighing half each.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fsrs.methods.classification.config import ClassifierConfig
from fsrs.methods.classification.episodic import projection
from fsrs.methods.classification.metric import (
    Judge,
    MetricClassifier,
    MetricNetwork,
    Summary,
    class_weights,
)
from fsrs.nn.encoder import Pooling
from fsrs.nn.training import Losses


class Pairs(Judge):
    """Scores a pair by sigmoid(w · |a − b| + bias), starting from a plain L1 distance."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.full((width,), -(width**-0.5)))
        self.bias = nn.Parameter(torch.tensor(2.0))

    def logits(self, first: Tensor, second: Tensor) -> Tensor:
        """Compare (n, width) with (m, width) embeddings: (n, m)."""
        return (first[:, None] - second).abs() @ self.weight + self.bias

    def summarise(self, support: Tensor, labels: Tensor, ways: int) -> Summary:
        return support, class_weights(labels, ways)

    def forward(self, summary: Summary, queries: Tensor) -> Tensor:
        support, weights = summary
        # The log of the mean probability, which cannot underflow into a tie.
        pairs = functional.logsigmoid(self.logits(queries, support))
        return (pairs[:, None] + weights.log()).logsumexp(2)

    def losses(self, summary: Summary, queries: Tensor, labels: Tensor) -> Losses:
        support, weights = summary
        logits, same = self.logits(queries, support), weights[labels] > 0
        errors = functional.binary_cross_entropy_with_logits(logits, same.float(), reduction="none")
        return {"pair": (errors[same].mean() + errors[~same].mean()) / 2}


class Siamese(MetricClassifier[ClassifierConfig]):
    """Classifier: a learned, symmetric similarity between pairs of images."""

    config_class = ClassifierConfig

    def build(self, classes: Sequence[str]) -> MetricNetwork:
        encoder = self.build_encoder()
        head = nn.Sequential(Pooling(encoder.flat), projection(encoder))
        return MetricNetwork(encoder, head, Pairs(encoder.width))
