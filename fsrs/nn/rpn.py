"""The region proposal network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from einops import rearrange
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import nms

from fsrs.config import Config
from fsrs.nn.boxes import Truth, clip, decode, encode, match, subsample
from fsrs.nn.training import Losses

RATIOS = (0.5, 1.0, 2.0)
NMS_IOU = 0.7
NEGATIVE_IOU = 0.3


class RpnConfig(Config):
    """Anchors and their sampling."""

    anchors: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (4.0, 5.66)
    """Anchor sides, in strides of their level; each comes in three aspect ratios."""
    positive_iou: Annotated[float, Field(ge=NEGATIVE_IOU, le=1)] = 0.6
    samples: PositiveInt = 128
    """Anchors in an image's loss, up to half of them positive."""


@dataclass(frozen=True)
class AnchorScores:
    """(a, 4) anchors of all levels, with (n, a) objectness logits and (n, a, 4) box deltas.

    ``hidden`` holds the map of each level that those were read from.
    """

    anchors: Tensor
    logits: Tensor
    deltas: Tensor
    hidden: Sequence[Tensor] = ()


class Rpn(nn.Module):
    """Scores and refines anchors, with one head for all levels."""

    def __init__(self, config: RpnConfig, width: int, strides: Sequence[int]) -> None:
        super().__init__()
        self.config = config
        self.strides = tuple(strides)
        self.hidden = nn.Conv2d(width, width, 3, padding=1)
        self.output = nn.Conv2d(width, 5 * len(config.anchors) * len(RATIOS), 1)
        for name, parameter in self.named_parameters():
            nn.init.normal_(parameter, std=0.01 if name.endswith("weight") else 0)

    def forward(self, maps: list[Tensor]) -> AnchorScores:
        hidden = [functional.relu(self.hidden(each)) for each in maps]
        outputs = [self.output(each) for each in hidden]
        flat = [rearrange(each, "n (a v) h w -> n (h w a) v", v=5) for each in outputs]
        values = torch.cat(flat, 1).float()
        anchors = [self._anchors(*pair) for pair in zip(maps, self.strides, strict=True)]
        return AnchorScores(torch.cat(anchors), values[..., 0], values[..., 1:], hidden)

    def losses(self, scores: AnchorScores, truths: Sequence[Truth]) -> Losses:
        """Compute binary cross-entropy on sampled anchors, and smooth L1 on the positive ones."""
        total = len(scores.anchors)
        positives, negatives, targets = [], [], []
        for image, truth in enumerate(truths):
            matches = match(
                scores.anchors, truth, self.config.positive_iou, NEGATIVE_IOU, rescue=True
            )
            positive, negative = subsample(matches, self.config.samples, 0.5)
            targets.append(encode(truth.boxes[matches[positive]], scores.anchors[positive]))
            positives.append(positive + image * total)
            negatives.append(negative + image * total)
        positive = torch.cat(positives)
        logits = scores.logits.flatten()[torch.cat([positive, *negatives])]
        wanted = (torch.arange(len(logits), device=logits.device) < len(positive)).float()
        deltas = scores.deltas.flatten(0, 1)[positive]
        objectness = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")
        box = functional.smooth_l1_loss(deltas, torch.cat(targets), beta=1 / 9, reduction="sum")
        return {
            "objectness": objectness / max(len(logits), 1),
            "proposal box": box / max(len(positive), 1),
        }

    @torch.no_grad()
    def propose(
        self, scores: AnchorScores, image: int, size: tuple[int, int], candidates: int
    ) -> tuple[Tensor, Tensor]:
        """Return one image's best ``candidates`` boxes after suppression, with their logits."""
        logits, best = scores.logits[image].topk(min(candidates, len(scores.anchors)))
        boxes, usable = clip(decode(scores.deltas[image, best], scores.anchors[best]), size)
        boxes, logits = boxes[usable], logits[usable]
        kept = nms(boxes, logits, NMS_IOU)
        return boxes[kept], logits[kept]

    def _anchors(self, level: Tensor, stride: int) -> Tensor:
        shapes = [(side / r**0.5, side * r**0.5) for side in self.config.anchors for r in RATIOS]
        halves = torch.tensor(shapes, device=level.device) / 2
        rows, columns = (torch.arange(side, device=level.device) + 0.5 for side in level.shape[2:])
        centres = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).reshape(-1, 1, 2)
        return torch.cat([centres - halves, centres + halves], -1).reshape(-1, 4) * stride
