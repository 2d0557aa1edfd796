"""FsDetView's detector (Xiao and Marlet, 2020).

It is Meta R-CNN with another fusion, and departs from its original as ``meta-rcnn`` does.
"""

import torch
from torch import Tensor, nn

from fsrs.methods.detection.meta_rcnn import GatedDetector, MetaRCNNConfig


class Aggregation(nn.Module):
    """concat(g1(f ⊙ a), g2(f − a), f), where each g halves the width."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.product, self.difference = (
            nn.Sequential(nn.Linear(width, width // 2), nn.BatchNorm1d(width // 2), nn.ReLU())
            for _ in range(2)
        )
        self.width = width + 2 * (width // 2)

    def forward(self, regions: Tensor, gates: Tensor) -> Tensor:
        regions, gates = torch.broadcast_tensors(regions, gates)
        pairs = regions.shape[:2]
        parts = []
        for block, inputs in ((self.product, regions * gates), (self.difference, regions - gates)):
            # One pair has no batch statistics of its own.
            block.train(self.training and pairs.numel() > 1)
            parts.append(block(inputs.flatten(0, 1)).unflatten(0, pairs))
        return torch.cat([*parts, regions], 2)


class FsDetView(GatedDetector[MetaRCNNConfig]):
    """Detector: a region joins its product with, and its difference from, each class's gate."""

    config_class = MetaRCNNConfig

    def fusion(self) -> tuple[nn.Module, int]:
        aggregation = Aggregation(self.config.width)
        return aggregation, aggregation.width
