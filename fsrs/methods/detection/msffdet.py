"""MSFFDet: multi-scale support features before the proposals, non-linear fusion after them.

Equation numbers are the paper's. No code was published; docs/detectors.md lists what had to be
inferred, and where the ``quick`` and ``standard`` recipes depart from the paper.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from einops import einsum, rearrange
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional

from fsrs.methods.detection.config import DetectorConfig
from fsrs.methods.detection.two_stage import TwoStageDetector
from fsrs.nn.class_rows import ClassRows
from fsrs.nn.faster_rcnn import FasterRCNN
from fsrs.nn.roi_heads import FusedHead, Guide, Pairing, Product
from fsrs.nn.support import VectorSupport

LEVELS = 3
"""P3, P4 and P5. A finer level, if there is one, stays unfused."""


class MSFFDetConfig(DetectorConfig):
    """The shared detector's settings, and the switches of the paper's Tables 10 to 13."""

    effm: bool = True
    """Table 11: fuse supports into the query maps, through MFSFEM and FAFM."""
    nlfm: bool = True
    """Table 11: fuse regions through NLFM; otherwise by the plain product f ⊙ s."""
    multiply: bool = True
    """Table 10: NLFM's product branch."""
    subtract: bool = True
    """Table 10: NLFM's difference branch."""
    nonlinear: bool = True
    """Table 10: NLFM's linear layer, LayerNorm and ReLU on each branch."""
    alpha: NonNegativeFloat = 0.6
    """Table 12: the strength of FAFM."""
    learn_alpha: bool = False
    """Train alpha, starting from that value."""
    meta_weight: NonNegativeFloat = 0.05
    """Table 13: the weight λ of the meta loss."""
    pairing: Pairing = "all"
    """Which classes' supports an image meets in training."""


class MFSFEM(nn.Module):
    """Equations 3 to 6: a learned query for each class and level attends over a support's map."""

    def __init__(self, classes: Sequence[str], width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, width // 4, bias=False)
        self.queries = ClassRows(classes, (LEVELS, width // 4), 0.02, novel="mean")

    def forward(self, maps: list[Tensor], labels: Tensor) -> Tensor:
        """Distil three (n, d, height, width) maps into (n, 3, d) vectors."""
        queries = functional.embedding(labels, self.queries.weight.flatten(1))
        vectors = []
        for level, query in zip(maps, queries.chunk(LEVELS, 1), strict=True):
            values = rearrange(level, "n d h w -> n (h w) d")
            logits = einsum(self.project(values), query, "n i k, n k -> n i")
            attention = (logits / query.shape[1] ** 0.5).softmax(1)
            vectors.append(einsum(attention, values, "n i, n i d -> n d"))
        return torch.stack(vectors, 1)


class FAFM(nn.Module):
    """Equations 7 to 11: each query position adds the class vectors that resemble it."""

    def __init__(self, width: int, alpha: float, learn_alpha: bool) -> None:
        super().__init__()
        self.project = nn.Linear(width, width // 4, bias=False)
        self.alpha = nn.Parameter(torch.tensor(alpha)) if learn_alpha else alpha

    def forward(self, level: Tensor, vectors: Tensor) -> Tensor:
        """Fuse (C, d) class vectors into an (n, d, height, width) map."""
        positions = rearrange(level, "n d h w -> n h w d")
        # (X W′)(P W′)ᵀ as X (P W′ W′ᵀ)ᵀ, which projects C vectors and not every position.
        keys = self.project(vectors) @ self.project.weight / self.project.out_features**0.5
        attention = functional.linear(positions, keys).softmax(-1)
        return rearrange(positions + attention @ (self.alpha * vectors), "n h w d -> n d h w")


class NLFM(nn.Module):
    """Equations 12 and 13: concat(φ1(f ⊙ s), φ2(f − s), φ3(f)).

    With both interactions switched off, the support itself is concatenated with the region.
    """

    def __init__(self, config: MSFFDetConfig) -> None:
        super().__init__()
        names = ["product"] * config.multiply + ["difference"] * config.subtract or ["support"]
        width = config.width
        self.branches = nn.ModuleDict()
        for name in [*names, "region"]:
            phi = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU())
            self.branches[name] = phi if config.nonlinear else nn.Identity()
        self.width = width * len(self.branches)

    def forward(self, regions: Tensor, supports: Tensor) -> Tensor:
        inputs = {
            "product": regions * supports,
            "difference": regions - supports,
            "support": supports,
            "region": regions,
        }
        outputs = [phi(inputs[name]) for name, phi in self.branches.items()]
        return torch.cat(torch.broadcast_tensors(*outputs), -1)


class MSFFSupport(VectorSupport):
    """EFFM, the support vector of NLFM, and the meta loss of equations 17 and 18."""

    def __init__(self, config: MSFFDetConfig, classes: Sequence[str]) -> None:
        super().__init__(classes, config.width, config.meta_weight)
        self.config = config
        if config.effm:
            self.mfsfem = MFSFEM(classes, config.width)
            self.fafm = FAFM(config.width, config.alpha, config.learn_alpha)

    def forward(self, maps: list[Tensor], labels: Tensor) -> Guide:
        guide = super().forward(maps, labels)
        if self.config.effm:
            guide["levels"] = self.mfsfem(maps[-LEVELS:], labels)
        return guide

    def fuse(self, maps: list[Tensor], guide: Guide) -> list[Tensor]:
        if not self.config.effm:
            return maps
        fused = map(self.fafm, maps[-LEVELS:], guide["levels"].unbind(1), strict=True)
        return [*maps[:-LEVELS], *fused]


class MSFFDet(TwoStageDetector[MSFFDetConfig]):
    """Detector: multi-scale support attention before the proposals, non-linear fusion after."""

    config_class = MSFFDetConfig

    @classmethod
    def recipe(cls, name: str, dataset: str) -> Mapping[str, Any]:
        own = {"roi.layers": 0, "pairing": "sampled"} if name == "paper" else {}
        return {**super().recipe(name, dataset), **own}

    def build(self, classes: Sequence[str]) -> FasterRCNN:
        config = self.config
        fusion = NLFM(config) if config.nlfm else Product()
        width = fusion.width if isinstance(fusion, NLFM) else config.width
        model = super().build(classes)
        model.support = MSFFSupport(config, classes)
        model.head = FusedHead(config.roi, classes, width, fusion, config.pairing)
        return model
