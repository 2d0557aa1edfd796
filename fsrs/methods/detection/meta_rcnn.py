"""Meta R-CNN (Yan et al., 2019).

Departures: it runs on the shared pyramid detector, not on C4, and a gate is the sigmoid of the
mean of a support's P5. Inference gathers one logit from each class's pass, as mmfewshot does, and
the predictors keep their base weights in fine-tuning. ``quick`` and ``standard`` show a support as
a chip around its box, because the object would vanish in a whole image of that size, and train
each image against every class.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from fsrs.methods.detection.config import DetectorConfig
from fsrs.methods.detection.two_stage import TwoStageDetector
from fsrs.nn.faster_rcnn import FasterRCNN
from fsrs.nn.masked_backbone import MaskedBackbone
from fsrs.nn.roi_heads import FusedHead, Guide, Pairing, Product
from fsrs.nn.support import VectorSupport
from fsrs.samplers.chips import Chips, Frame


class MetaRCNNConfig(DetectorConfig):
    """The shared detector's settings, and how supports are shown."""

    frame: Frame = "context"
    """A chip shows its box with ``context``, the ``object`` alone, or its whole ``scene``."""
    pairing: Pairing = "all"
    """Which classes' supports an image meets in training."""


class Gates(VectorSupport):
    """A class's vector gates a region's channels, from 0 to 1."""

    def __init__(self, classes: Sequence[str], width: int) -> None:
        super().__init__(classes, width, meta_weight=None)

    def forward(self, maps: list[Tensor], labels: Tensor) -> Guide:
        return {"vector": super().forward(maps, labels)["vector"].float().sigmoid()}


_PAPER = {
    "frame": "scene",
    "pairing": "shown",
    "base.steps": 18_000,
    "base.lr": 5e-3,
    "base.warmup": 100,
    "base.decay": "cosine",
    "tune.steps": 1000,
    "tune.lr": 1e-3,
    "tune.frozen": (),
    "inference.nms_iou": 0.3,
}


class GatedDetector[ConfigT: MetaRCNNConfig](TwoStageDetector[ConfigT]):
    """Meta R-CNN, with the parts that its descendants replace."""

    @classmethod
    def recipe(cls, name: str, dataset: str) -> Mapping[str, Any]:
        own: dict[str, dict[str, Any]] = {
            "quick": {},
            "standard": {"tune.lr": 2e-3},
            "paper": _PAPER,
        }
        return {**super().recipe(name, dataset), **own[name]}

    def chips(self) -> Chips:
        return Chips(self.config.chip, self.config.frame, mask=True)

    def fusion(self) -> tuple[nn.Module, int]:
        """Create the module that joins regions with gates, and say how many values it gives."""
        return Product(), self.config.width

    def build(self, classes: Sequence[str]) -> FasterRCNN:
        config, model = self.config, super().build(classes)
        if self.chips().mask:
            model.backbone = MaskedBackbone(config.backbone, model.backbone.strides)
        fusion, width = self.fusion()
        model.support = Gates(classes, config.width)
        model.head = FusedHead(config.roi, classes, width, fusion, config.pairing)
        return model


class MetaRCNN(GatedDetector[MetaRCNNConfig]):
    """Detector: each class's masked supports gate the channels of every region."""

    config_class = MetaRCNNConfig
