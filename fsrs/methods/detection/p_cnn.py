"""P-CNN, the prototype-guided detector (Cheng et al., 2022).

It is Meta R-CNN with rotated object crops as supports, and with guided proposals. It departs from
its original as ``meta-rcnn`` does, and in these ways: the kernel's generator scales with the
pyramid's width; it sums every class, where the released code skips the first; and it scales one
objectness logit, not two. ``quick`` and ``standard`` train on one of a chip's six turns a step.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from einops import rearrange
from pydantic import NonNegativeInt
from torch import nn
from torch.nn import functional

from fsrs.methods.detection.meta_rcnn import GatedDetector, Gates, MetaRCNNConfig
from fsrs.nn.faster_rcnn import FasterRCNN
from fsrs.nn.roi_heads import Guide
from fsrs.nn.rpn import RATIOS, AnchorScores
from fsrs.samplers.chips import Chips, Frame


class PCNNConfig(MetaRCNNConfig):
    """Meta R-CNN's settings, and the rotated copies of each support."""

    frame: Frame = "object"
    rotated: NonNegativeInt = 5
    train_on_all: bool = False
    """Train on a chip and all its copies at each step."""


class GuidedProposals(Gates):
    """The summed prototypes generate a 1×1 kernel, whose response g scales objectness by 1 + g."""

    def __init__(self, classes: Sequence[str], width: int, anchors: int) -> None:
        super().__init__(classes, width)
        self.kernel = nn.Linear(max(width // 4, 1), anchors * width)
        self.generator = nn.Sequential(
            nn.Linear(width, width),
            nn.Sigmoid(),
            nn.Linear(width, width // 2),
            nn.ReLU(),
            nn.Linear(width // 2, self.kernel.in_features),
            nn.ReLU(),
        )
        nn.init.normal_(self.kernel.weight, std=0.001)
        nn.init.zeros_(self.kernel.bias)

    def rescore(self, scores: AnchorScores, guide: Guide) -> AnchorScores:
        summed = guide["vector"].sum(0)
        kernel = self.kernel(self.generator(summed)).view(-1, len(summed))
        positions = (rearrange(level, "n d h w -> n (h w) d") for level in scores.hidden)
        responses = torch.cat([functional.linear(each, kernel).flatten(1) for each in positions], 1)
        return replace(scores, logits=scores.logits * (1 + responses.float()))


class PCNN(GatedDetector[PCNNConfig]):
    """Detector: prototypes of rotated supports guide the proposals, and gate the regions."""

    config_class = PCNNConfig

    @classmethod
    def recipe(cls, name: str, dataset: str) -> Mapping[str, Any]:
        own = {"frame": "object", "train_on_all": True} if name == "paper" else {}
        return {**super().recipe(name, dataset), **own}

    def chips(self) -> Chips:
        config = self.config
        return Chips(config.chip, config.frame, False, config.rotated, config.train_on_all)

    def build(self, classes: Sequence[str]) -> FasterRCNN:
        config, model = self.config, super().build(classes)
        model.support = GuidedProposals(
            classes, config.width, len(config.rpn.anchors) * len(RATIOS)
        )
        return model
