"""Box arithmetic that proposals and regions share. Boxes are (left, top, right, bottom)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.ops import box_iou

BACKGROUND = -1
UNUSED = -2

_LARGEST_GROWTH = math.log(1000 / 16)


@dataclass(frozen=True)
class Truth:
    """One training image's (n, 4) boxes and (n,) labels, and (m, 4) boxes to ignore."""

    boxes: Tensor
    labels: Tensor
    ignored: Tensor


def _centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def encode(boxes: Tensor, references: Tensor) -> Tensor:
    """Express boxes as shifts and log-scalings of reference boxes."""
    centres, sizes = _centres_and_sizes(boxes)
    origins, units = _centres_and_sizes(references)
    return torch.cat([(centres - origins) / units, (sizes / units).log()], -1)


def decode(deltas: Tensor, references: Tensor) -> Tensor:
    """Undo `encode`."""
    origins, units = _centres_and_sizes(references)
    centres = origins + deltas[..., :2] * units
    halves = deltas[..., 2:].clamp(max=_LARGEST_GROWTH).exp() * units / 2
    return torch.cat([centres - halves, centres + halves], -1)


def clip(boxes: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Clip boxes to an image's (height, width), and flag those still a pixel wide and high."""
    height, width = size
    boxes = boxes.clamp(min=0).minimum(boxes.new_tensor([width, height, width, height]))
    return boxes, (boxes[..., 2:] - boxes[..., :2] >= 1).all(-1)


def jitter(boxes: Tensor, count: int, size: tuple[int, int]) -> Tensor:
    """Draw shifted and resized copies of boxes inside an image; about half reach IoU 0.5."""
    if not len(boxes):
        return boxes
    deltas = torch.randn(count, 4) * torch.tensor([0.15, 0.15, 0.3, 0.3])
    copies, usable = clip(
        decode(deltas.to(boxes), boxes[torch.randint(len(boxes), (count,))]), size
    )
    return copies[usable]


def match(
    candidates: Tensor, truth: Truth, positive: float, negative: float, *, rescue: bool = False
) -> Tensor:
    """Give each candidate the index of its true box, `BACKGROUND` or `UNUSED`.

    Args:
        candidates: (n, 4) anchors or proposals.
        truth: The image's boxes.
        positive: The IoU from which a candidate matches.
        negative: The IoU below which it is background, unless it lies mostly in an ignored box.
        rescue: Also match the best candidates of each true box, whatever their IoU.
    """
    matches = torch.full((len(candidates),), BACKGROUND, device=candidates.device)
    if len(truth.ignored):
        ignored = truth.ignored[:, None]
        sides = ignored[..., 2:].minimum(candidates[:, 2:]) - ignored[..., :2].maximum(
            candidates[:, :2]
        )
        inside = sides.clamp(min=0).prod(-1) / (candidates[:, 2:] - candidates[:, :2]).prod(-1)
        matches[inside.amax(0) > 0.5] = UNUSED
    if len(truth.boxes):
        overlaps = box_iou(truth.boxes, candidates)
        best, index = overlaps.max(0)
        matched = best >= positive
        if rescue:
            matched |= ((overlaps == overlaps.amax(1, keepdim=True)) & (overlaps > 0)).any(0)
        matches = torch.where(matched, index, matches.masked_fill(best >= negative, UNUSED))
    return matches


def subsample(matches: Tensor, count: int, positive_share: float) -> tuple[Tensor, Tensor]:
    """Draw the indices of matched and of background candidates, ``count`` in all at most."""

    def draw(mask: Tensor, most: int) -> Tensor:
        indices = mask.nonzero()[:, 0]
        return indices[torch.randperm(len(indices))[:most].to(indices.device)]

    positives = draw(matches >= 0, int(count * positive_share))
    return positives, draw(matches == BACKGROUND, count - len(positives))
