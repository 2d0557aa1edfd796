"""How a detector's support examples reach its other parts."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fsrs.nn.class_rows import ClassRows
from fsrs.nn.roi_heads import Guide
from fsrs.nn.rpn import AnchorScores
from fsrs.nn.training import Losses


class SupportBranch(nn.Module):
    """Turns support chips into a `Guide`, and lets it alter the query's maps and proposals."""

    def forward(self, maps: list[Tensor], labels: Tensor) -> Guide:
        """Describe each of n chips from its pyramid and its class index: tensors of n rows."""
        raise NotImplementedError

    def fuse(self, maps: list[Tensor], guide: Guide) -> list[Tensor]:
        """Return the maps that proposals and regions read."""
        return maps

    def rescore(self, scores: AnchorScores, guide: Guide) -> AnchorScores:
        """Return the anchors' scores that proposals come from."""
        return scores

    def losses(self, guide: Guide) -> Losses:
        """Compute any loss on the guide itself."""
        return {}


class VectorSupport(SupportBranch):
    """One vector a class, the mean of its coarsest map, which a meta loss keeps distinct.

    Args:
        classes: Class names.
        width: The pyramid's width.
        meta_weight: The weight of the meta loss. Default: one over the number of classes.
    """

    def __init__(self, classes: Sequence[str], width: int, meta_weight: float | None) -> None:
        super().__init__()
        self.meta = ClassRows(classes, (width,), 0.01)
        self.meta_weight = meta_weight

    def forward(self, maps: list[Tensor], labels: Tensor) -> Guide:
        return {"vector": maps[-1].mean((2, 3))}

    def losses(self, guide: Guide) -> Losses:
        logits = functional.linear(guide["vector"], self.meta.weight)
        labels = torch.arange(len(logits), device=logits.device)
        weight = 1 / len(logits) if self.meta_weight is None else self.meta_weight
        return {"meta": weight * functional.cross_entropy(logits, labels)}
