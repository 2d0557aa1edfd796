"""A classifier's image encoder: any timm backbone, or the sampler paper's Conv4."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from fsrs.config import Config
from fsrs.errors import FsrsError
from fsrs.nn.backbone import TINY, Backbone, pretraining
from fsrs.nn.blank import BlankWeights

CONV4 = "conv4"
PIXELS = "pixels"
"""No backbone at all: the map is the standardised image."""


class EncoderConfig(Config):
    """From an image to a feature map."""

    backbone: str = "vgg16.tv_in1k"
    """A timm model name, or ``conv4``."""
    weights: str = "pretrained"
    """``pretrained``, ``random`` or a safetensors file."""
    size: Annotated[int, Field(ge=16, le=1024)] = 64
    """The side of the square that images are stretched to."""
    strides: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (8, 16)
    """A timm backbone's maps that are read, and joined along their channels."""
    grid: PositiveInt = 4
    """The most cells along a side of the joined map."""
    norm: NonNegativeFloat = 8.0
    """Each map is scaled so that the joined mean vector has this length; 0 leaves them alone."""
    train_backbone: Literal["auto", "none", "last", "all"] = "auto"
    """``auto`` freezes pretrained weights and trains random ones; ``last`` is the last stage."""

    def pretraining(self) -> str:
        """Say what the starting weights have seen."""
        if self.backbone not in (CONV4, PIXELS):
            return pretraining(self.backbone, self.weights)
        if self.weights not in ("pretrained", "random"):
            raise FsrsError(
                f"{self.backbone} starts from random weights: drop weights={self.weights}."
            )
        return "none"


class Plain(nn.Module):
    """Blocks of 3×3 convolution to 32 channels, batch norm, pooling and ReLU."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, blocks: int, bands: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(bands, 1, 1))
        self.register_buffer("deviation", torch.ones(bands, 1, 1))
        self.net = nn.Sequential()
        for inputs in [bands, 32, 32, 32][:blocks]:
            convolution = nn.Conv2d(inputs, 32, 3, padding=1, bias=False)
            self.net.extend([convolution, nn.BatchNorm2d(32), nn.MaxPool2d(2), nn.ReLU()])

    def forward(self, images: Tensor) -> list[Tensor]:
        return [self.net((images - self.mean) / self.deviation)]


class Pooling(nn.Module):
    """Turns (..., channels, side, side) maps into vectors: every cell if flat, else their mean."""

    def __init__(self, flat: bool) -> None:
        super().__init__()
        self.flat = flat

    def forward(self, maps: Tensor) -> Tensor:
        return maps.flatten(-3) if self.flat else maps.mean((-2, -1))


class Encoder(nn.Module):
    """Turns (n, bands, size, size) images into (n, channels, side, side) maps.

    Attributes:
        frozen: Whether no weight trains, so that an image's map can be kept.
        flat: Whether an embedding keeps every cell, as Conv4's does, or takes their mean.
        width: The values in an embedding.
    """

    def __init__(self, config: EncoderConfig, bands: int) -> None:
        super().__init__()
        self.config = config
        self.flat = config.backbone in (CONV4, PIXELS)
        self.pretrained = not self.flat and config.backbone != TINY and config.weights != "random"
        with self._creating():
            self.backbone = (
                Plain(4 if config.backbone == CONV4 else 0, bands)
                if self.flat
                else Backbone(config.backbone, sorted(set(config.strides)), bands)
            )
        trained = config.train_backbone
        self.frozen = trained == "none" or (trained == "auto" and self.pretrained)
        if self.frozen:
            self.requires_grad_(False)
        elif trained == "last" and isinstance(self.backbone, Backbone):
            self.backbone.freeze_stages(len(self.backbone.reductions) - 1)
        elif trained == "last":
            self.backbone.net[:-4].requires_grad_(False)
        with torch.no_grad():
            probe = self.eval()(torch.zeros(1, bands, config.size, config.size))
        self.channels, self.side = probe.shape[1:3]
        self.width = Pooling(self.flat)(probe).shape[1]
        if isinstance(self.backbone, Backbone):
            self.backbone.fixed = self.frozen

    def load_weights(self) -> None:
        """Load the configured weights, if there are any."""
        if isinstance(self.backbone, Backbone):
            with self._creating():
                self.backbone.load_weights(self.config.weights)

    def measure(self, batches: Iterable[Tensor]) -> None:
        """Standardise each band by its mean and deviation in these images."""
        moments = [torch.stack([x.mean((2, 3)), x.square().mean((2, 3))], 2) for x in batches]
        mean, square = torch.cat(moments).mean(0).T[..., None, None]
        deviation = (square - mean**2).clamp(min=0).sqrt()
        self.backbone.mean.copy_(mean)
        self.backbone.deviation.copy_(deviation.where(deviation > 1e-6 * mean.abs(), 1))

    def train(self, mode: bool = True) -> Encoder:
        """Let only a backbone that starts from random weights update its batch statistics."""
        return super().train(mode and not self.frozen and not self.pretrained)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.backbone(images)
        if self.flat:
            return maps[0]
        side = min(self.config.grid, maps[-1].shape[-1])
        maps = [functional.interpolate(each.float(), side, mode="area") for each in maps]
        if self.config.norm:
            share = self.config.norm / len(maps) ** 0.5
            lengths = (each.mean((2, 3), keepdim=True).norm(dim=1, keepdim=True) for each in maps)
            maps = [each * (share / (n + 1e-6)) for each, n in zip(maps, lengths, strict=True)]
        return torch.cat(maps, 1)

    def _creating(self) -> AbstractContextManager[object]:
        from_hub = self.pretrained and self.config.weights == "pretrained"
        return BlankWeights() if from_hub else nullcontext()
