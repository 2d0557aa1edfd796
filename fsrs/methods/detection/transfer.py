"""The base stage and the cosine classifier that TFA and G-FSDet share."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional

from fsrs.methods.contract import Identity
from fsrs.methods.detection.config import DetectorConfig
from fsrs.methods.detection.two_stage import TwoStageDetector
from fsrs.nn.faster_rcnn import FasterRCNN
from fsrs.nn.roi_heads import Head, RegionEncoder, RoiConfig

COSINE_SCALE = 20


class TransferConfig(DetectorConfig):
    """The settings of a plain detector."""

    vector: PositiveInt = 256
    """Values in a region's vector. No support meets it, so it need not equal ``width``."""


class CosineHead(Head):
    """A logit is 20 times the cosine between a region and a class's row, background included."""

    @classmethod
    def replacing(cls, head: Head, config: RoiConfig, *arguments: Any) -> Self:
        """Create one with the weights of a linear head."""
        cosine = cls(config, head.classifier.classes, head.regressor.in_features, *arguments)
        cosine.to(head.background.device).load_state_dict(head.state_dict())
        return cosine

    def classify(self, vectors: Tensor) -> Tensor:
        rows = torch.cat([self.classifier.weight, self.background])[:, :-1]
        return COSINE_SCALE * functional.normalize(vectors, dim=-1) @ functional.normalize(rows).T


_PAPER = {
    "vector": 1024,
    "roi.samples": 512,
    "finest_level": 2,
    "base.steps": 36_000,
    "base.lr": 0.01,
    "base.warmup": 100,
    "base.decay": "cosine",
    "tune.steps": 6000,
    "tune.lr": 1e-3,
    "tune.warmup": 100,
}


class TransferDetector[ConfigT: TransferConfig](TwoStageDetector[ConfigT]):
    """Base-trains a plain detector. Subclasses that only `retool` it share one fitted model."""

    @classmethod
    def recipe(cls, name: str, dataset: str) -> Mapping[str, Any]:
        own: dict[str, dict[str, Any]] = {"quick": {"vector": 128}, "standard": {}, "paper": _PAPER}
        return {**super().recipe(name, dataset), **own[name]}

    def fit_identity(self) -> Identity:
        identity, own = super().fit_identity(), type(self)
        if (own.build, own.fit) != (TransferDetector.build, TransferDetector.fit):
            return identity
        shared = TransferConfig().flat()
        return Identity(
            TransferDetector, {k: v for k, v in identity.settings.items() if k in shared}
        )

    def build(self, classes: Sequence[str]) -> FasterRCNN:
        config, model = self.config, super().build(classes)
        model.regions = RegionEncoder(config.roi, config.width, config.vector)
        model.head = Head(config.roi, classes, config.vector if config.roi.layers else config.width)
        return model
