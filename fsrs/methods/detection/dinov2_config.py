"""The settings and recipes of ``dinov2-det``."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from fsrs.config import Config
from fsrs.nn.tokens import DINOV2
from fsrs.nn.training import Schedule
from fsrs.samplers.augment import Augment

Share = Annotated[float, Field(ge=0, lt=1)]
Views = Annotated[int, Field(ge=8, le=100_000)]


class DenseStage(Schedule):
    """One head, and its training on a fixed set of views."""

    views: Views = 1200
    """Each passes through the backbones once."""
    background: Share = 0.35
    """The share of views that show any place, and not an object."""
    batch: Annotated[int, Field(ge=1, le=1024)] = 24
    width: Annotated[int, Field(ge=4, le=2048)] = 128
    dilations: tuple[PositiveInt, ...] = (1, 2)
    dropout: Share = 0.6
    """The share of a view's channels that a step hides. With many shots it falls to a third."""
    lookalike: NonNegativeFloat = 0.6
    """Unlabelled cells this like a class, against its median positive, are not taught. 0: all."""
    steps: NonNegativeInt = 800
    lr: PositiveFloat = 2.5e-3
    weight_decay: NonNegativeFloat = 1.0
    warmup: NonNegativeInt = 15
    clip: PositiveFloat = 5.0


class DenseInference(Config):
    """From cells to detections."""

    min_score: Annotated[float, Field(ge=0.001, le=1)] = 0.05
    resemblance: NonNegativeFloat = 0.5
    """A new class's score is multiplied by a cell's likeness to its shots, to this power."""
    nms_iou: Annotated[float, Field(ge=0, le=1)] = 0.4
    max_detections: PositiveInt = 5000


class DinoDetectorConfig(Config):
    """The defaults are the ``standard`` recipe."""

    backbone: str = DINOV2
    weights: str = "pretrained"
    blocks: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (6, 9, 12)
    """The transformer's blocks that are read, counted from one."""
    cnn: str = "resnet18.a1_in1k"
    """A timm model whose finer maps place the boxes, or ``none``."""
    cnn_weights: str = "pretrained"
    widths: tuple[PositiveInt, PositiveInt] = (384, 256)
    """The values that a cell keeps of the transformer, and of the CNN."""
    positional: NonNegativeInt = 12
    """Directions of the tokens that are removed, for telling a cell's place in its window."""
    scale: Annotated[float, Field(ge=0.05, le=8)] = 1.0
    """The finest level's scale. It is at most doubled if the base classes' objects are small."""
    levels: Annotated[int, Field(ge=1, le=5)] = 3
    """Each has half the scale of the one before. A doubled scale adds one."""
    view: Annotated[int, Field(ge=4, le=24)] = 14
    """A training view's side, in cells."""
    ideal: PositiveFloat = 5.1
    """The side, in cells, at which an object is best seen."""
    size_spread: NonNegativeFloat = 1.2
    """Scores fall as a box's log side leaves its class's by this much. 0: not at all."""
    augment: Augment = Augment(rotated=0.25)
    base: DenseStage = DenseStage(
        views=5000,
        steps=3600,
        dilations=(1, 1, 2, 2),
        weight_decay=0.1,
        lookalike=0,
    )
    tune: DenseStage = DenseStage()
    known_share: Share = 0.3
    """The share of an episode's views of objects that go to base classes, as hard negatives."""
    inference: DenseInference = DenseInference()


QUICK: dict[str, Any] = {
    "blocks": (1, 2),
    "widths": (96, 64),
    "positional": 4,
    "scale": 1.0,
    "levels": 2,
    "view": 7,
    "ideal": 2.6,
    "augment.zoom": 1.15,
    "augment.colour": 0.1,
    "base.views": 300,
    "tune.views": 200,
    "base.steps": 200,
    "tune.steps": 150,
    "tune.dropout": 0.3,
    **{f"{stage}.width": 48 for stage in ("base", "tune")},
    **{f"{stage}.lr": 8e-3 for stage in ("base", "tune")},
    **{f"{stage}.dilations": (1,) for stage in ("base", "tune")},
    **{f"{stage}.background": 0.1 for stage in ("base", "tune")},
}
