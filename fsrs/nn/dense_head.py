"""A one-stage head: each cell of a map scores every class, and draws one box."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss, nms

from fsrs.nn.boxes import BACKGROUND, UNUSED, decode
from fsrs.nn.training import Losses

RARE = -4.0
"""Every logit starts here, since almost no cell is an object's centre."""
CORE = 0.45
"""The share of a box's width and height within which cells are its positives."""
LEAST_REACH = 0.65
"""Cells this near a box's centre, in strides, are its positives however small it is."""
VOTING_IOU = 0.6


class Targets(NamedTuple):
    """For each cell of some views: what it is to find.

    Attributes:
        labels: (n, cells) class indices, `BACKGROUND` or `UNUSED`.
        boxes: (n, cells, 4) boxes, where the label is a class.
        known: (n, cells) whether the cell lies in any labelled object.
    """

    labels: Tensor
    boxes: Tensor
    known: Tensor


def cell_boxes(rows: int, columns: int, stride: int, device: torch.device) -> Tensor:
    """Return (rows · columns, 4) reference boxes: four strides wide, about each cell's centre."""
    y, x = torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")
    centres = (torch.stack([x, y], -1).flatten(0, 1).to(device) + 0.5) * stride
    return torch.cat([centres - 2 * stride, centres + 2 * stride], 1)


def assign(
    cells: Tensor, stride: int, boxes: Tensor, labels: Tensor, sides: tuple[float, float]
) -> Targets:
    """Give one view's cells their targets.

    A negative label marks a box to ignore. An object whose side is outside ``sides`` belongs to
    another level, and is background here.
    """
    nothing = torch.full((len(cells),), BACKGROUND)
    if not len(boxes):
        return Targets(nothing, cells, nothing >= 0)
    halves = (boxes[:, 2:] - boxes[:, :2]) / 2
    offsets = ((cells[:, None, :2] + cells[:, None, 2:] - boxes[:, :2] - boxes[:, 2:]) / 2).abs()
    inside = (offsets < halves).all(2)
    side = 2 * halves.prod(1).sqrt()
    fitting = (labels >= 0) & (side >= sides[0]) & (side <= sides[1])
    distances = (offsets / (CORE * halves).clamp(min=LEAST_REACH * stride)).norm(dim=2)
    distance, nearest = distances.masked_fill(~fitting, math.inf).min(1)
    others = nothing.masked_fill(inside[:, labels < 0].any(1), UNUSED)
    return Targets(labels[nearest].where(distance < 1, others), boxes[nearest], inside.any(1))


class DenseHead(nn.Module):
    """Residual 3×3 convolutions over (n, rows, columns, inputs) maps, shared by all levels.

    Attributes:
        sizes: For each class, the mean and the spread of its boxes' log sides.
        prototypes: For each class, a typical cell's leading ``semantic`` values.
    """

    sizes: Tensor
    prototypes: Tensor

    def __init__(
        self,
        classes: Sequence[str],
        inputs: int,
        semantic: int,
        width: int,
        dilations: Sequence[int],
    ) -> None:
        super().__init__()
        self.classes = tuple(classes)
        self.embed = nn.Linear(inputs, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(len(dilations) + 1))
        self.layers = nn.ModuleList(nn.Conv2d(width, width, 3, 1, d, d) for d in dilations)
        self.output = nn.Linear(width, 4 + len(classes))
        with torch.no_grad():
            self.output.weight[:4] *= 0.1
            self.output.bias[:4], self.output.bias[4:] = 0, RARE
        self.register_buffer("sizes", torch.ones(len(classes), 2))
        self.register_buffer("prototypes", torch.zeros(len(classes), semantic))

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Return (n, cells, classes) logits and (n, cells, 4) deltas from `cell_boxes`."""
        hidden = self.embed(maps if torch.is_autocast_enabled(maps.device.type) else maps.float())
        for norm, layer in zip(self.norms, self.layers, strict=False):
            hidden = hidden + layer(functional.gelu(norm(hidden)).movedim(3, 1)).movedim(1, 3)
        outputs = self.output(functional.gelu(self.norms[-1](hidden))).flatten(1, 2).float()
        shifts, growths = outputs[..., :2] / 4, outputs[..., 2:4]
        return outputs[..., 4:], torch.cat([shifts, growths], -1)

    def losses(self, maps: Tensor, cells: Tensor, targets: Targets, weights: Tensor) -> Losses:
        """Teach each positive its box, and as its score the IoU that the box reaches.

        ``weights`` is (n, cells, classes), and false where a score is not to be taught.
        """
        logits, deltas = self(maps)
        view, cell = (targets.labels >= 0).nonzero().T
        found, wanted = decode(deltas[view, cell], cells[cell]), targets.boxes[view, cell]
        goals = torch.zeros_like(logits)
        goals[view, cell, targets.labels[view, cell]] = box_iou(found.detach(), wanted).diagonal()
        entropy = functional.binary_cross_entropy_with_logits(logits, goals, reduction="none")
        terms = {
            "score": (entropy * (logits.sigmoid() - goals).square() * weights).sum(),
            "box": generalized_box_iou_loss(found, wanted, "sum"),
        }
        return {name: term / max(len(view), 1) for name, term in terms.items()}

    def likelihood(self, boxes: Tensor, label: int) -> Tensor:
        """Return a factor that falls from 1 as a box's size departs from its class's."""
        mean, spread = self.sizes[label]
        sides = (boxes[:, 2:] - boxes[:, :2]).prod(1).log() / 2
        return (-((sides - mean) / spread).square() / 2).exp()


def vote(boxes: Tensor, scores: Tensor, nms_iou: float) -> tuple[Tensor, Tensor]:
    """Suppress duplicates, and move each kept box to the weighted mean of those like it."""
    kept = nms(boxes, scores, nms_iou)
    weights = (box_iou(boxes[kept], boxes) > VOTING_IOU) * scores.square()
    return weights @ boxes / weights.sum(1, keepdim=True), scores[kept]
