"""G-FSDet, the generalised few-shot detector (Zhang et al., 2023).

Departures: the shared detector's batch norm is folded into each fully connected layer before it
is twinned. The discriminative loss tells base from novel classes by name, not by their position.
``quick`` and ``standard`` fine-tune with AdamW on a fixed set of augmented crops, whose pyramids
are computed once, and share one box regressor between the classes. ``standard`` weighs the
discriminative loss by 0.2: at 1 it cost 9 points of bAP in validation.
"""

import copy
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import torch
from pydantic import NonNegativeFloat, model_validator
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_linear_bn_eval

from fsrs.methods.detection.transfer import CosineHead, TransferConfig, TransferDetector
from fsrs.nn.faster_rcnn import FasterRCNN
from fsrs.nn.roi_heads import Guide, RegionEncoder, Regions, RoiConfig, region_losses
from fsrs.nn.training import Losses


class GFSDetConfig(TransferConfig):
    """A plain detector's settings, and the weights of the two added losses."""

    distillation: NonNegativeFloat = 0.025
    discrimination: NonNegativeFloat = 1.0

    @model_validator(mode="after")
    def _has_layers_to_twin(self) -> Self:
        if not self.roi.layers:
            raise ValueError("G-FSDet needs roi.layers of 1 or more")
        return self


class TwinLayers(nn.Module):
    """Each layer is the mean of a frozen copy B and a trained copy T of the base detector's.

    A vector comes with one more value: the mean over layers of its drift, ‖h − B(x)‖₂.
    """

    def __init__(self, base: RegionEncoder) -> None:
        super().__init__()
        layers: list[Any] = list(base.eval().layers)
        self.trained = nn.ModuleList(
            map(fuse_linear_bn_eval, layers[::3], layers[1::3], strict=True)
        )
        self.frozen = copy.deepcopy(self.trained)

    def forward(self, bins: Tensor) -> Tensor:
        vectors, drifts = bins.flatten(1), []
        for trained, frozen in zip(self.trained, self.frozen, strict=True):
            assert isinstance(frozen, nn.Linear)
            kept = functional.linear(vectors, frozen.weight.detach(), frozen.bias.detach()).float()
            mixed = (kept + trained(vectors)) / 2
            drifts.append(torch.linalg.vector_norm(mixed - kept, dim=1))
            vectors = mixed.relu()
        return torch.cat([vectors, torch.stack(drifts).mean(0)[:, None]], 1)


def discriminative_loss(logits: Tensor, labels: Tensor, kinds: Tensor) -> Tensor:
    """Widen the margins of unsure regions. Each of three ``kinds`` of label adds at most 1."""
    probabilities = logits.softmax(1)
    true = probabilities.gather(1, labels[:, None])
    margins = (true - probabilities).clamp(1e-7, 1).scatter(1, labels[:, None], 1.0)
    costs = (1 - true[:, 0]) ** 4 * -margins.log().sum(1)
    sums = costs @ functional.one_hot(kinds[labels], 3).float()
    return (sums / max(len(labels), 1)).clamp(max=1).sum()


class GeneralisedHead(CosineHead):
    """A cosine head on `TwinLayers`, with the distillation and the discriminative loss."""

    def __init__(
        self,
        config: RoiConfig,
        classes: Sequence[str],
        width: int,
        novel: Collection[str],
        weights: GFSDetConfig,
    ) -> None:
        super().__init__(config, classes, width)
        self.kinds = [int(name in novel) for name in classes] + [2]
        self.weights = weights

    def forward(self, vectors: Tensor, guide: Guide) -> tuple[Tensor, Tensor]:
        return super().forward(vectors[:, :-1], guide)

    def losses(self, vectors: Tensor, guide: Guide, regions: Regions) -> Losses:
        logits, deltas = self(vectors, guide)
        losses = region_losses(logits, deltas, regions.labels, regions.targets)
        margins = discriminative_loss(logits, regions.labels, regions.labels.new_tensor(self.kinds))
        return losses | {
            "box": 2 * losses["box"],
            "distillation": self.weights.distillation * vectors[:, -1].sum() / max(len(vectors), 1),
            "discrimination": self.weights.discrimination * margins,
        }


class GFSDet(TransferDetector[GFSDetConfig]):
    """Detector: fine-tunes a twin of the region layers, held close to the frozen original."""

    config_class = GFSDetConfig

    @classmethod
    def recipe(cls, name: str, dataset: str) -> Mapping[str, Any]:
        own: dict[str, dict[str, Any]] = {
            "quick": {"tune.steps": 120, "tune.batches": 60},
            "standard": {
                "tune.steps": 1050,
                "tune.batches": 350,
                "tune.lr": 2e-3,
                "discrimination": 0.2,
            },
            "paper": {},
        }
        stage = {"tune.frozen": ("backbone", "pyramid"), "tune.clip": 20}
        return {**super().recipe(name, dataset), **stage, **own[name]}

    def retool(self, model: FasterRCNN, novel: Collection[str]) -> None:
        assert isinstance(model.regions, RegionEncoder)
        model.regions = TwinLayers(model.regions)
        model.head = GeneralisedHead.replacing(model.head, self.config.roi, novel, self.config)
