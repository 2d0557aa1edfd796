"""Relation networks (Sung et al., 2018).

The original sums a class's support maps, and so needs one model for each K. This averages them,
which at any one K differs only by a factor that the first convolution absorbs. It uses the shared
encoder, not the original's half-pooled one.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from einops import rearrange
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from fsrs.methods.classification.config import ClassifierConfig
from fsrs.methods.classification.metric import Judge, MetricClassifier, MetricNetwork, Summary
from fsrs.nn.training import Losses


class RelationNetConfig(ClassifierConfig):
    """The shared settings, and the size of the relation module."""

    width: PositiveInt = 64
    """Channels of its two convolutions."""
    hidden: PositiveInt = 8


class Relations(Judge):
    """Two convolutional blocks and two linear layers score a class's map beside a query's."""

    def __init__(self, channels: int, side: int, config: RelationNetConfig) -> None:
        super().__init__()
        width = config.width
        # One convolution of the concatenated maps is the sum of one for each half.
        self.of_class = nn.Conv2d(channels, width, 3, padding=1, bias=False)
        self.of_query = nn.Conv2d(channels, width, 3, padding=1, bias=False)
        self.rest = nn.Sequential(
            *_activation(width),
            nn.Conv2d(width, width, 3, padding=1, bias=False),
            *_activation(width),
            nn.Flatten(),
            nn.Linear(width * math.ceil(side / 4) ** 2, config.hidden),
            nn.ReLU(),
            nn.Linear(config.hidden, 1),
            nn.Sigmoid(),
        )

    def summarise(self, support: Tensor, labels: Tensor, ways: int) -> Summary:
        return (self.of_class(super().summarise(support, labels, ways)[0]),)

    def forward(self, summary: Summary, queries: Tensor) -> Tensor:
        classes, own = summary[0].movedim(1, 3), self.of_query(queries).movedim(1, 3)
        pairs = rearrange(own[:, None] + classes, "n ways h w c -> (n ways) c h w")
        return self.rest(pairs).view(len(queries), -1)

    def losses(self, summary: Summary, queries: Tensor, labels: Tensor) -> Losses:
        scores = self(summary, queries)
        wanted = functional.one_hot(labels, scores.shape[1]).float()
        return {"relation": functional.mse_loss(scores, wanted)}


def _activation(width: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)]


class RelationNet(MetricClassifier[RelationNetConfig]):
    """Classifier: a small network learns to compare a query's map with a class's."""

    config_class = RelationNetConfig

    @classmethod
    def recipe(cls, name: str, dataset: str) -> Mapping[str, Any]:
        rate = {"base.lr": 1e-3} if name == "paper" else {}
        return {**super().recipe(name, dataset), **rate, "base.clip": 0.5}

    def build(self, classes: Sequence[str]) -> MetricNetwork:
        encoder = self.build_encoder()
        judge = Relations(encoder.channels, encoder.side, self.config)
        return MetricNetwork(encoder, nn.Identity(), judge)
