"""From a pooled region to class scores and boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch
from einops import einsum
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from fsrs.config import Config
from fsrs.nn.class_rows import ClassRows
from fsrs.nn.training import Losses

type Guide = dict[str, Tensor]
"""What a support branch tells the detector: tensors with one row a class. Empty if it has none."""

Pairing = Literal["all", "sampled", "shown"]


class RoiConfig(Config):
    """Region features and their sampling."""

    size: PositiveInt = 5
    """RoIAlign bins along each side."""
    layers: NonNegativeInt = 2
    """Linear layers that turn the bins into a vector; with 0 it is their mean."""
    hidden: PositiveInt = 256
    """The width between those layers."""
    samples: PositiveInt = 64
    """Regions in an image's loss, up to a quarter of them positive."""
    jittered: NonNegativeInt = 24
    """Randomly shifted copies of an image's true boxes that join its training proposals."""
    class_boxes: bool = False
    """Regress boxes with weights of each class's own."""


@dataclass(frozen=True)
class Regions:
    """Sampled regions: (r,) image indices, (r,) labels with C for background, (r, 4) targets."""

    images: Tensor
    labels: Tensor
    targets: Tensor


class RegionEncoder(nn.Module):
    """Turns (r, size, size, width) bins into vectors, of that width unless ``outputs`` says."""

    def __init__(self, config: RoiConfig, width: int, outputs: int | None = None) -> None:
        super().__init__()
        widths = [config.size**2 * width, *[config.hidden] * (config.layers - 1), outputs or width]
        self.layers = nn.Sequential()
        for before, after in pairwise(widths) if config.layers else ():
            # Centring keeps units alive for unfamiliar objects, and makes short training enough.
            self.layers.extend([nn.Linear(before, after), nn.BatchNorm1d(after), nn.ReLU()])

    def forward(self, bins: Tensor) -> Tensor:
        if not self.layers:
            return bins.mean((1, 2))
        # One region has no batch statistics of its own.
        self.layers.train(self.training and len(bins) > 1)
        return self.layers(bins.flatten(1))


class Head(nn.Module):
    """A linear classifier over C classes and background, and a box regressor."""

    def __init__(
        self,
        config: RoiConfig,
        classes: Sequence[str],
        width: int,
        novel: Literal["random", "mean"] = "random",
    ) -> None:
        super().__init__()
        # The last value of each row is its bias.
        self.classifier = ClassRows(classes, (width + 1,), 0.01, novel)
        self.background = nn.Parameter(torch.randn(1, width + 1) * 0.01)
        self.regressor = nn.Linear(width, 4)
        nn.init.normal_(self.regressor.weight, std=0.001)
        nn.init.zeros_(self.regressor.bias)
        self.class_boxes = ClassRows(classes, (4, width), 0.001) if config.class_boxes else None

    def classify(self, vectors: Tensor) -> Tensor:
        """Map (..., width) vectors to (..., C + 1) logits, background last."""
        rows = torch.cat([self.classifier.weight, self.background])
        return functional.linear(vectors, rows[:, :-1], rows[:, -1])

    def regress(self, vectors: Tensor) -> Tensor:
        """Map (r, 1 or C, width) vectors to (r, C, 4) box deltas."""
        count = len(self.classifier.classes)
        deltas = self.regressor(vectors).expand(-1, count, -1)
        if self.class_boxes is None:
            return deltas
        vectors = vectors.expand(-1, count, -1)
        return deltas + einsum(vectors, self.class_boxes.weight, "r c d, c v d -> r c v")

    def forward(self, vectors: Tensor, guide: Guide) -> tuple[Tensor, Tensor]:
        """Return (r, C + 1) logits and (r, C, 4) box deltas."""
        return self.classify(vectors), self.regress(vectors[:, None])

    def losses(self, vectors: Tensor, guide: Guide, regions: Regions) -> Losses:
        """Compute the region losses."""
        logits, deltas = self(vectors, guide)
        return region_losses(logits, deltas, regions.labels, regions.targets)


class Product(nn.Module):
    """The simplest fusion of a region with a support vector."""

    def forward(self, regions: Tensor, supports: Tensor) -> Tensor:
        return regions * supports


class FusedHead(Head):
    """A head that meets each region once for each class's support vector, ``guide["vector"]``.

    The pass of class c gives the logit and the box of class c; background takes the mean logit
    of all passes.

    Args:
        config: The region settings.
        classes: Class names.
        width: The width of a fused vector.
        fusion: Maps (r, 1, d) regions and (r or 1, c, d) supports to (r, c, width).
        pairing: ``all`` trains on the same gathered logits as inference. ``sampled`` trains
            every logit of two passes an image: a class that it shows, and a random one.
            ``shown`` trains only the first of those.
    """

    def __init__(
        self,
        config: RoiConfig,
        classes: Sequence[str],
        width: int,
        fusion: nn.Module,
        pairing: Pairing,
    ) -> None:
        super().__init__(config, classes, width, novel="mean")
        self.fusion = fusion
        self.pairing = pairing

    def forward(self, vectors: Tensor, guide: Guide) -> tuple[Tensor, Tensor]:
        fused = self.fusion(vectors[:, None], guide["vector"][None])
        passes = self.classify(fused)
        logits = [passes.diagonal(dim1=1, dim2=2), passes[..., -1].mean(1, keepdim=True)]
        return torch.cat(logits, 1), self.regress(fused)

    def losses(self, vectors: Tensor, guide: Guide, regions: Regions) -> Losses:
        if self.pairing == "all" or not len(vectors):
            return super().losses(vectors, guide, regions)
        count = len(guide["vector"])
        passes = 2 if self.pairing == "sampled" else 1
        pairs = torch.randint(count, (int(regions.images.max()) + 1, passes), device=vectors.device)
        for image, pair in enumerate(pairs):
            shown = regions.labels[(regions.images == image) & (regions.labels < count)].unique()
            if len(shown):
                pair[0] = shown[int(torch.randint(len(shown), ()))]
        supports = functional.embedding(pairs[regions.images], guide["vector"])
        fused = self.fusion(vectors[:, None], supports).flatten(0, 1)
        labels, targets = (
            x.repeat_interleave(passes, 0) for x in (regions.labels, regions.targets)
        )
        return region_losses(self.classify(fused), self.regress(fused[:, None]), labels, targets)


def region_losses(logits: Tensor, deltas: Tensor, labels: Tensor, targets: Tensor) -> Losses:
    """Average cross-entropy over all regions, and smooth L1 over the positive ones."""
    positive = (labels < deltas.shape[1]).nonzero()[:, 0]
    chosen = deltas[positive, labels[positive]]
    box = functional.smooth_l1_loss(chosen, targets[positive], reduction="sum")
    return {
        "class": functional.cross_entropy(logits, labels, reduction="sum") / max(len(labels), 1),
        "box": box / max(len(positive), 1),
    }
