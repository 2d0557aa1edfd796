"""TFA, the two-stage fine-tuning approach (Wang, Huang, Darrell, Gonzalez and Yu, 2020).

Departures: the shared detector's fully connected layers have batch norm, which stays fixed in
fine-tuning. ``quick`` and ``standard`` fine-tune with AdamW on a fixed set of augmented crops,
whose region vectors are computed once, and share one box regressor between the classes.
"""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from fsrs.methods.detection.transfer import CosineHead, TransferConfig, TransferDetector
from fsrs.nn.faster_rcnn import FasterRCNN


class TFAConfig(TransferConfig):
    """A plain detector's settings, and the classifier that is fine-tuned."""

    head: Literal["cos", "fc"] = "cos"


class TFA(TransferDetector[TFAConfig]):
    """Detector: fine-tunes only the classifier and the box regressor of a plain detector."""

    config_class = TFAConfig

    @classmethod
    def recipe(cls, name: str, dataset: str) -> Mapping[str, Any]:
        own: dict[str, dict[str, Any]] = {
            "quick": {"tune.steps": 300, "tune.batches": 60, "tune.lr": 1e-2},
            "standard": {
                "tune.steps": 2100,
                "tune.batches": 350,
                "tune.lr": 5e-3,
                "inference.proposals": 1000,
            },
            "paper": {},
        }
        frozen = "backbone", "pyramid", "rpn", "regions"
        return {**super().recipe(name, dataset), "tune.frozen": frozen, **own[name]}

    def retool(self, model: FasterRCNN, novel: Collection[str]) -> None:
        if self.config.head == "cos":
            model.head = CosineHead.replacing(model.head, self.config.roi)
