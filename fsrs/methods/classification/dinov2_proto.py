"""``dinov2-proto``: the nearest class mean, on frozen and whitened DINOv2 features.

Nothing is trained by gradient. docs/dinov2.md has the ablations.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import torch
from einops import rearrange
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from fsrs.batches import batches
from fsrs.config import Config
from fsrs.data.imagery import RGB, Pixels, resize
from fsrs.data.scenes import Examples, Scene
from fsrs.errors import FsrsError
from fsrs.methods.classification.metric import class_weights
from fsrs.methods.contract import Method, Predictor
from fsrs.nn.backbone import pretraining
from fsrs.nn.frozen import Frozen
from fsrs.nn.tokens import DINOV2, Tokens
from fsrs.nn.training import Job
from fsrs.nn.whitening import Whitening
from fsrs.progress import track
from fsrs.seeds import generator

VIEWS_AT_ONCE = 64
SOFTNESS = 0.08
"""The temperature with which an image is assigned to a base class, or to none."""
SHARPNESS = 15
"""Turns cosines into logits."""


class DinoProtoConfig(Config):
    """The defaults are the ``standard`` recipe."""

    backbone: str = DINOV2
    weights: str = "pretrained"
    blocks: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (4, 6, 8, 10, 12)
    """Each gives its class token, and the mean and the deviation of its patch tokens."""
    size: Annotated[int, Field(ge=16, le=1024)] = 112
    """The side that images are stretched to, rounded to whole patches."""
    views: Annotated[int, Field(ge=1, le=8)] = 4
    """The quarter turns and flips whose features are averaged."""
    measured: Annotated[int, Field(ge=2, le=10_000)] = 800
    """Base images that the whitening is fitted to, shared equally among the classes."""
    shrinkage: PositiveFloat = 15.0
    """Added to the base classes' covariance, in units of its mean variance."""
    pull: NonNegativeFloat = 0.75
    """How far an image that is typical of a base class moves towards that class's mean."""
    typical: NonNegativeFloat = 0.7
    """Typical means this share of the cosine that the class's own images have with its mean."""


class DinoEmbedding(nn.Module):
    """From (n, bands, size, size) images to unit vectors.

    Bands other than RGB are standardised, and shown to the transformer three at a time.
    """

    gain: Tensor
    offset: Tensor
    means: Tensor
    medians: Tensor

    def __init__(self, config: DinoProtoConfig, bands: int, classes: int) -> None:
        super().__init__()
        self.config = config
        tokens = Tokens(config.backbone, config.blocks)
        self.size = max(round(config.size / tokens.patch), 2) * tokens.patch
        self.tokens = Frozen(tokens)
        self.shown = [min(band, bands - 1) for band in range(3 * math.ceil(bands / 3))]
        width = tokens.width * len(self.shown)
        self.whitening = Whitening(width)
        self.register_buffer("gain", torch.ones(bands, 1, 1))
        self.register_buffer("offset", torch.zeros(bands, 1, 1))
        self.register_buffer("means", torch.zeros(classes, width))
        self.register_buffer("medians", torch.ones(classes))

    def features(self, images: Tensor) -> Tensor:
        """Average the transformer's features over the views."""
        shown = (images * self.gain + self.offset)[:, self.shown]
        turned = [shown.rot90(view, (2, 3)) for view in range(self.config.views)]
        views = [each.flip(3) if 2 <= view < 6 else each for view, each in enumerate(turned)]
        parts = []
        for batch in rearrange(views, "v n (g c) h w -> (v n g) c h w", c=3).split(VIEWS_AT_ONCE):
            leading, patches = (each.float() for each in self.tokens(batch))
            mean = patches.mean((1, 2))
            deviation = (patches - mean[:, None, None]).square().mean((1, 2)).sqrt()
            parts.append(torch.cat([leading, mean, deviation], 1))
        return torch.cat(parts).view(len(views), len(images), -1).mean(0)

    def forward(self, images: Tensor) -> Tensor:
        features = self.features(images)
        with torch.autocast(images.device.type, enabled=False):
            vectors = self.whitening(features)
            likeness = functional.pad(
                vectors @ self.means.T / self.medians, (0, 1), value=self.config.typical
            )
            shares = (likeness / SOFTNESS).softmax(1)[:, :-1]
            return functional.normalize(vectors + self.config.pull * shares @ self.means)


class DinoProto(Method[DinoProtoConfig, DinoEmbedding]):
    """Classifier: class means of whitened DINOv2 features; needs no base dataset."""

    task = "classification"
    config_class = DinoProtoConfig

    @classmethod
    def recipe(cls, name: str, dataset: str) -> Mapping[str, Any]:
        if name == "quick":
            return {"blocks": (1, 2), "size": 28, "views": 1, "measured": 200}
        return {"views": 1} if dataset == "eurosat-ms" else {}

    def pretraining(self) -> str:
        return pretraining(self.config.backbone, self.config.weights)

    def build(self, classes: Sequence[str]) -> DinoEmbedding:
        return DinoEmbedding(self.config, len(self.context.bands), len(classes))

    def fit(self, model: DinoEmbedding, base: Examples, job: Job) -> None:
        if not base.scenes:
            raise FsrsError("dinov2-proto needs base images. Name fewer classes in --novel.")
        assert isinstance(model.tokens.net, Tokens)
        model.tokens.net.load_weights(self.config.weights)
        sample = self._sample(base, job.seed)
        parts = batches([each.picture for each in sample.scenes], VIEWS_AT_ONCE)
        images = [self._stack(model, [each.decode() for each in part]) for part in parts]
        if self.context.bands != RGB:
            deviation, mean = torch.std_mean(torch.cat(images).float(), (0, 2, 3), keepdim=True)
            model.gain.copy_(model.tokens.net.deviation.mean() / deviation[0].clamp(min=1e-12))
            model.offset.copy_(model.tokens.net.mean.mean() - mean[0] * model.gain)
        with self.runtime.inference():
            features = torch.cat([model.features(each) for each in track(images, job.title)])
        labels = torch.tensor(sample.labels(), device=features.device)
        averaging = class_weights(labels, len(base.classes)).nan_to_num()
        model.whitening.measure(features, (averaging @ features)[labels], self.config.shrinkage)
        vectors = model.whitening(features)
        means = functional.normalize(averaging @ vectors)
        for label in labels.unique().tolist():
            if base.classes[label] not in base.own:
                model.means[label] = means[label]
                model.medians[label] = (vectors[labels == label] @ means[label]).median().clamp(0.1)

    def encode(self, model: DinoEmbedding, images: Sequence[Pixels]) -> Sequence[Tensor]:
        return model(self._stack(model, images)).unbind()

    def adapt(self, model: DinoEmbedding, support: Examples, job: Job) -> Predictor:
        assert job.encode is not None
        vectors = torch.stack(list(job.encode([each.picture for each in support.scenes])))
        labels = torch.tensor(support.labels(), device=vectors.device)
        prototypes = functional.normalize(class_weights(labels, len(support.classes)) @ vectors)
        return CosinePredictor(model, prototypes)

    def restore(
        self, model: DinoEmbedding, classes: Sequence[str], state: Mapping[str, Tensor]
    ) -> Predictor:
        return CosinePredictor(model, state["prototypes"])

    def _stack(self, model: DinoEmbedding, images: Sequence[Pixels]) -> Tensor:
        return self.runtime.batch([resize(each, model.size, model.size) for each in images])

    def _sample(self, base: Examples, seed: int) -> Examples:
        by_class: dict[str, list[Scene]] = {}
        for index in generator(seed, "measured").permutation(len(base.scenes)).tolist():
            by_class.setdefault(base.scenes[index].label, []).append(base.scenes[index])
        share = max(self.config.measured // len(by_class), 2)
        return Examples(base.classes, tuple(s for own in by_class.values() for s in own[:share]))


class CosinePredictor(Predictor):
    """Scores a query by its cosine with each class's prototype."""

    def __init__(self, model: DinoEmbedding, prototypes: Tensor) -> None:
        super().__init__()
        self.model = model
        self.prototypes = prototypes

    def forward(self, queries: Sequence[Tensor]) -> Sequence[Tensor]:
        with torch.autocast(self.prototypes.device.type, enabled=False):
            return (SHARPNESS * torch.stack(list(queries)) @ self.prototypes.T).unbind()

    def saved(self) -> dict[str, Tensor]:
        return {"prototypes": self.prototypes}
