"""RGFS-Net: SPN with a bottleneck, a triplet loss and masked reconstruction.

Equation numbers are the paper's. docs/classifiers.md lists where the paper and its public code
disagree, and which reading is used here.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any

import torch
from einops import rearrange
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from fsrs.methods.classification.episodic import Batch
from fsrs.methods.classification.metric import MetricClassifier, MetricNetwork, Summary
from fsrs.methods.classification.protonet import squared_distances
from fsrs.methods.classification.spn import StablePrototypes, StochasticConfig
from fsrs.nn.encoder import Encoder
from fsrs.nn.training import Losses


class RGFSNetConfig(StochasticConfig):
    """The stochastic settings, and one switch for each row of the paper's Table III."""

    reconstruction: bool = True
    """Row 2: decode masked supports, with the whole-image term of equation 3."""
    mask_loss: bool = True
    """Row 3: add that equation's term on the masked pixels."""
    triplet: bool = True
    """Row 4: equation 2."""
    bottleneck: bool = True
    """Row 5: a 1×1 convolution, batch norm and ReLU after the encoder."""
    latent: PositiveInt = 512
    """The bottleneck's channels. The decoder halves them at each doubling of the side."""
    embedding: PositiveInt = 512
    triplet_weight: NonNegativeFloat = 1.0
    """β in equation 5."""
    reconstruction_weight: NonNegativeFloat = 5.0
    """λ in equation 5."""
    margin: NonNegativeFloat = 1.5
    mask_ratio: Annotated[float, Field(gt=0, lt=1)] = 0.1
    mask_cell: PositiveInt = 8
    """The side of a masked square, in pixels."""


class Head(nn.Module):
    """From (n, channels, side, side) maps to a latent map for each pass, and its embedding."""

    def __init__(self, channels: int, config: RGFSNetConfig) -> None:
        super().__init__()
        self.width = config.latent if config.bottleneck else channels
        self.first_drop, self.second_drop = config.drop(seed=0), config.drop(seed=1)
        self.mix: nn.Module = nn.Identity()
        self.activation = nn.Sequential()
        if config.bottleneck:
            self.mix = nn.Conv2d(channels, self.width, 1, bias=False)
            norm = nn.BatchNorm2d(self.width)
            self.activation.extend([norm, nn.ReLU()])
            # A rotation that mostly clears the ReLU: the head starts with what the backbone knows.
            nn.init.orthogonal_(self.mix.weight)
            nn.init.ones_(norm.bias)
        self.embed = nn.Linear(self.width, config.embedding, bias=False)
        nn.init.orthogonal_(self.embed.weight)

    def latent(self, maps: Tensor) -> Tensor:
        """Return (n, passes, width, side, side) maps."""
        # A mask that is alike in all channels commutes with a 1×1 convolution, which so runs once.
        dropped = self.first_drop(self.mix(maps)[:, None])
        return self.second_drop(self.activation(dropped.flatten(0, 1)).view_as(dropped))

    def forward(self, maps: Tensor) -> Tensor:
        return self.embed(self.latent(maps).mean((3, 4)))


class Decoder(nn.Sequential):
    """Transposed convolutions from a latent map to a standardised image."""

    def __init__(self, channels: int, side: int, config: RGFSNetConfig, bands: int) -> None:
        doublings = max(round(math.log2(config.size / side)), 0)
        widths = [channels, *(max(config.latent >> (n + 1), 8) for n in range(doublings))]
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(widths):
            layers += [nn.ConvTranspose2d(inputs, outputs, 3, 2, 1, output_padding=1), nn.ReLU()]
        layers.append(nn.Conv2d(widths[-1], bands, 3, padding=1))
        if side << doublings != config.size:
            layers.append(nn.Upsample(config.size, mode="bilinear"))
        super().__init__(*layers)


class TripletPrototypes(StablePrototypes):
    """Adds equation 2 to SPN's losses, and averages the passes' logits."""

    def __init__(self, config: RGFSNetConfig) -> None:
        super().__init__(config.variance_weight)
        self.config = config

    def forward(self, summary: Summary, queries: Tensor) -> Tensor:
        return -squared_distances(summary[0], queries).mean(2)

    def distance_losses(self, distances: Tensor, labels: Tensor) -> Losses:
        losses = super().distance_losses(distances, labels)
        if self.config.triplet:
            own = functional.one_hot(labels, distances.shape[1]).bool()
            nearest_wrong = distances.masked_fill(own[..., None], math.inf).amin(1)
            excess = functional.relu(self.config.margin + distances[own] - nearest_wrong)
            losses["triplet"] = self.config.triplet_weight * excess.mean()
        return losses


class RGFSNetwork(MetricNetwork):
    """The embedding network, with a decoder that only training uses."""

    head: Head

    def __init__(self, encoder: Encoder, config: RGFSNetConfig, bands: int) -> None:
        super().__init__(encoder, Head(encoder.channels, config), TripletPrototypes(config))
        if config.reconstruction:
            self.decoder = Decoder(self.head.width, encoder.side, config, bands)

    def reconstruction_errors(self, images: Tensor, masks: Tensor) -> Tensor:
        """Return (n, passes, bands, size, size) absolute errors, in standard deviations."""
        mean, deviation = self.encoder.backbone.mean, self.encoder.backbone.deviation
        latent = self.head.latent(self.encoder(torch.where(masks, mean, images)))
        flat = latent.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        decoded = rearrange(self.decoder(flat), "(n p) c h w -> n p c h w", n=len(images))
        return (decoded - ((images - mean) / deviation)[:, None]).abs()


def draw_masks(images: Tensor, ratio: float, cell: int) -> Tensor:
    """Hide that share of each image's cells, at least one: (n, 1, size, size), true if hidden."""
    size = images.shape[-1]
    side = math.ceil(size / cell)
    ranks = torch.rand(len(images), side**2, device=images.device).argsort(1)
    hidden = (ranks < max(int(ratio * side**2), 1)).view(-1, 1, side, side)
    return hidden.repeat_interleave(cell, 2).repeat_interleave(cell, 3)[..., :size, :size]


def reconstruction_losses(errors: Tensor, masks: Tensor, config: RGFSNetConfig) -> Losses:
    """Equation 3, with each term a mean over its own pixels."""
    by_pixel = errors.mean((1, 2))[:, None]
    losses = {"reconstruction": by_pixel.mean()}
    if config.mask_loss:
        losses["mask"] = by_pixel[masks].mean()
    return {name: config.reconstruction_weight * value for name, value in losses.items()}


class RGFSNet(MetricClassifier[RGFSNetConfig]):
    """Classifier: noisy prototypes, regularised by reconstructing masked images."""

    config_class = RGFSNetConfig

    @classmethod
    def recipe(cls, name: str, dataset: str) -> Mapping[str, Any]:
        own = {
            "quick": {"latent": 64, "embedding": 64, "passes": 3, "mask_cell": 4},
            "standard": {},
            "paper": {"embedding": 256},
        }
        return {**super().recipe(name, dataset), **own[name]}

    def build(self, classes: Sequence[str]) -> RGFSNetwork:
        return RGFSNetwork(self.build_encoder(), self.config, len(self.context.bands))

    def task_losses(self, model: MetricNetwork, batch: Batch) -> Losses:
        assert isinstance(model, RGFSNetwork)
        config, losses = self.config, super().task_losses(model, batch)
        if config.reconstruction:
            images = self.images(batch.support)
            masks = draw_masks(images, config.mask_ratio, config.mask_cell)
            errors = model.reconstruction_errors(images, masks)
            losses |= reconstruction_losses(errors, masks, config)
        return losses
