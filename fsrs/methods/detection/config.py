"""The settings and recipes that the two-stage detectors share."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from fsrs.config import Config
from fsrs.nn.backbone import TINY
from fsrs.nn.faster_rcnn import Inference
from fsrs.nn.pyramid import PyramidConfig
from fsrs.nn.roi_heads import RoiConfig
from fsrs.nn.rpn import RpnConfig
from fsrs.nn.training import Schedule
from fsrs.samplers.augment import Augment

Part = Literal["backbone", "pyramid", "support", "rpn", "regions", "head"]
Side = Annotated[int, Field(ge=32, le=4096, multiple_of=32)]


class Stage(Schedule):
    """One stage of training."""

    batch: Annotated[int, Field(ge=1, le=1024)] = 6
    batches: NonNegativeInt = 0
    """Distinct batches, which the steps go round; frozen parts see each once. 0: one a step."""
    crop: Annotated[Side, Field(ge=64)] = 256
    """The side of a training crop, in resized pixels."""
    augment: Augment = Augment()
    frozen: tuple[Part, ...] = ()
    """Parts that do not train."""
    frozen_stride: NonNegativeInt = 4
    """The backbone does not train up to its map of this stride."""
    backbone_lr: NonNegativeFloat = 0.12
    """The backbone's learning rate, as a factor on ``lr``."""
    head_lr: NonNegativeFloat = 3.0
    """The head's learning rate, as a factor on ``lr``."""
    box_weight: NonNegativeFloat = 0.2
    """The weight of the two box losses."""
    batch_norm: bool = False
    """Let the backbone's batch norm follow the batches; otherwise its statistics stay fixed."""


class TuneStage(Stage):
    """Fine-tuning on an episode's shots."""

    novel_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The share of crops that are cut around a novel object."""


class DetectorConfig(Config):
    """A two-stage detector. The defaults are the ``standard`` recipe."""

    backbone: str = "resnet18.a1_in1k"
    """A timm model name, or ``tiny``."""
    weights: str = "pretrained"
    """``pretrained``, ``random`` or a safetensors file."""
    scale: Annotated[float, Field(ge=0.05, le=8)] = 0.9
    """The factor by which images are resized."""
    finest_level: Annotated[int, Field(ge=2, le=3)] = 3
    """The pyramid runs from this level to P5."""
    width: Annotated[int, Field(ge=4, le=2048)] = 128
    """Channels of the pyramid, and values in a region's vector."""
    chip: Side = 64
    """The side of a support chip."""
    pyramid: PyramidConfig = PyramidConfig()
    rpn: RpnConfig = RpnConfig()
    roi: RoiConfig = RoiConfig()
    base: Stage = Stage(steps=2500)
    tune: TuneStage = TuneStage(steps=350, warmup=20, frozen=("backbone",))
    inference: Inference = Inference()


def _both_stages(settings: dict[str, Any]) -> dict[str, Any]:
    return {f"{stage}.{key}": v for stage in ("base", "tune") for key, v in settings.items()}


_QUICK = {
    "backbone": TINY,
    "scale": 0.3,
    "width": 32,
    "chip": 32,
    "pyramid.dropout": 0.0,
    "roi.jittered": 8,
    "rpn.anchors": (3.0,),
    "rpn.samples": 64,
    "roi.size": 4,
    "roi.hidden": 128,
    "roi.samples": 24,
    **_both_stages({"batch": 4, "crop": 96, "frozen_stride": 0, "backbone_lr": 1.0}),
    **_both_stages({"augment.zoom": 1.15, "augment.colour": 0.1, "augment.rotated": 0.0}),
    "base.steps": 500,
    "base.lr": 3e-3,
    "base.batch_norm": True,
    "tune.steps": 60,
    "tune.lr": 4e-3,
    "tune.warmup": 3,
    "inference.proposals": 50,
    "inference.min_score": 0.05,
}

_PAPER = {
    "backbone": "resnet101.tv_in1k",
    "scale": 1.0,
    "width": 256,
    "chip": 224,
    "pyramid.dropout": 0.0,
    "pyramid.normalize": False,
    "roi.jittered": 0,
    "rpn.anchors": (4.0, 8.0, 16.0),
    "rpn.positive_iou": 0.7,
    "rpn.samples": 256,
    "roi.size": 7,
    "roi.hidden": 1024,
    "roi.samples": 128,
    "roi.class_boxes": True,
    **_both_stages({"optimizer": "sgd", "weight_decay": 1e-4, "decay": "none", "warmup": 0}),
    **_both_stages({"batch": 4, "crop": 800, "batch_norm": False}),
    **_both_stages({"backbone_lr": 1.0, "head_lr": 1.0, "box_weight": 1.0}),
    "base.steps": 20_000,
    "base.lr": 5e-4,
    "tune.steps": 300,
    "tune.lr": 1e-4,
    "tune.frozen": ("backbone", "pyramid"),
    "inference.proposals": 1000,
    "inference.min_score": 0.05,
    "inference.nms_iou": 0.5,
}


_SMALL_OBJECTS = {
    "finest_level": 2,
    "rpn.anchors": (3.0, 5.0, 8.0, 13.0),
    **_both_stages({"batch": 4, "crop": 384}),
    "base.steps": 8000,
    "tune.steps": 600,
}
_STANDARD = {"dior": _SMALL_OBJECTS | {"scale": 0.8}, "isaid": _SMALL_OBJECTS | {"scale": 1.0}}


def shared_recipe(name: str, dataset: str) -> dict[str, Any]:
    """Return the backbone, sizes and budget that a recipe gives every detector on a dataset."""
    settings = {"quick": _QUICK, "standard": _STANDARD.get(dataset, {}), "paper": _PAPER}[name]
    return settings | ({"scale": 1.0} if dataset == "toy" else {})
