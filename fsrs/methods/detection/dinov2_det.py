"""``dinov2-det``: small one-stage heads on frozen DINOv2 and ResNet features.

Base classes keep the head of base training, so nothing is forgotten. An episode trains a second
head, from scratch, for its new classes. docs/dinov2.md has the ablations.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from statistics import median
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fsrs.data.imagery import Pixels, rescale
from fsrs.data.scenes import Examples, count_objects
from fsrs.data.sizes import suited_scale
from fsrs.methods.contract import Identity, Method, Predictor
from fsrs.methods.detection.dinov2_config import QUICK, DenseStage, DinoDetectorConfig
from fsrs.methods.detection.dinov2_predictor import DinoNetwork, DinoPredictor, Levels
from fsrs.methods.detection.view_bank import ViewBank, in_batches
from fsrs.nn.backbone import Backbone, pretraining
from fsrs.nn.dense_head import DenseHead, Targets
from fsrs.nn.storage import under
from fsrs.nn.token_maps import CNN_STRIDE, TokenMaps
from fsrs.nn.tokens import Tokens
from fsrs.nn.training import Job, Losses
from fsrs.progress import track
from fsrs.samplers.levels import View, level_views

MEASURED_VIEWS = 256
FEW_SHOTS = 5


class DinoDetector(Method[DinoDetectorConfig, DinoNetwork]):
    """Detector: one-stage heads on frozen DINOv2 features; needs no base dataset."""

    task = "detection"
    config_class = DinoDetectorConfig
    threshold = 0.4

    @classmethod
    def recipe(cls, name: str, dataset: str) -> Mapping[str, Any]:
        return QUICK if name == "quick" else {}

    def pretraining(self) -> str:
        config = self.config
        sources = [pretraining(config.backbone, config.weights)]
        if config.cnn != "none":
            sources.append(pretraining(config.cnn, config.cnn_weights))
        return " + ".join(each for each in sources if each != "none") or "none"

    def fit_identity(self) -> Identity:
        later = "tune.", "inference.", "known_share"
        settings = {k: v for k, v in self.config.flat().items() if not k.startswith(later)}
        return Identity(type(self), settings)

    def build(self, classes: Sequence[str]) -> DinoNetwork:
        config = self.config
        cnn = None if config.cnn == "none" else Backbone(config.cnn, [CNN_STRIDE // 2, CNN_STRIDE])
        features = TokenMaps(Tokens(config.backbone, config.blocks), cnn, config.widths)
        return DinoNetwork(features, _head(classes, features, config.base))

    def fit(self, model: DinoNetwork, base: Examples, job: Job) -> None:
        config, features = self.config, model.features
        features.load_weights(config.weights, config.cnn_weights)
        model.scale.fill_(config.scale * suited_scale(base.scenes, 1, 2))
        count = min(MEASURED_VIEWS, config.base.views)
        views = self._views(model, base, _counts(count, 0.5, base.classes, ()), job.seed)
        with self.runtime.inference():
            parts = track(list(in_batches(views)), "Measuring features")
            images = (self.runtime.batch([each.crop.pixels for each in part]) for part in parts)
            features.measure(images, config.positional)
        if set(base.classes) - set(base.own):
            counts = _counts(config.base.views, config.base.background, base.classes, ())
            self._train(model, model.head, base, counts, config.base, job)

    def encode(self, model: DinoNetwork, images: Sequence[Pixels]) -> list[Levels]:
        stride = model.features.stride

        def level(image: Pixels, scale: float) -> Tensor:
            pixels = rescale(image, scale)
            padding = [(0, -side % stride) for side in pixels.shape[:2]]
            padded = np.pad(pixels, [*padding, (0, 0)], "edge")
            return model.features(self.runtime.batch([padded]))[0]

        return [
            Levels(image.shape[:2], {scale: level(image, scale) for scale in self._scales(model)})
            for image in images
        ]

    def adapt(self, model: DinoNetwork, support: Examples, job: Job) -> Predictor:
        # Training draws by a class's index, so it takes the classes in one order however they come.
        classes = sorted(support.classes)
        new = [name for name in classes if name not in model.head.classes or name in support.own]
        head = self._new_head(model, classes)
        if new:
            stage, known = self.config.tune, [name for name in classes if name not in new]
            counts = _counts(stage.views, stage.background, new, known, self.config.known_share)
            examples = replace(support, classes=tuple(classes), own=tuple(new))
            self._train(model, head, examples, counts, stage, job)
        return DinoPredictor(model, head, new, support.classes, self.config)

    def restore(
        self, model: DinoNetwork, classes: Sequence[str], state: Mapping[str, Tensor]
    ) -> Predictor:
        head = self._new_head(model, sorted(classes))
        head.load_state_dict(under(state, "head"))
        new = [classes[index] for index in state["new"].tolist()]
        return DinoPredictor(model, head, new, classes, self.config)

    def _new_head(self, model: DinoNetwork, classes: Sequence[str]) -> DenseHead:
        return self.runtime.place(_head(classes, model.features, self.config.tune))

    def _scales(self, model: DinoNetwork) -> list[float]:
        scale = round(model.scale.item(), 3)
        added = round(math.log2(scale / self.config.scale))
        return [scale / 2**level for level in range(self.config.levels + added)]

    def _views(
        self, model: DinoNetwork, examples: Examples, counts: dict[str | None, int], seed: int
    ) -> Iterator[View]:
        config, stride = self.config, model.features.stride
        side, ideal = config.view * stride, config.ideal * stride
        return level_views(examples, counts, self._scales(model), side, ideal, config.augment, seed)

    def _train(
        self,
        model: DinoNetwork,
        head: DenseHead,
        examples: Examples,
        counts: dict[str | None, int],
        stage: DenseStage,
        job: Job,
    ) -> None:
        config, features = self.config, model.features
        learnt, boxes = examples.own or examples.classes, count_objects(examples.scenes)
        shots = max(median(boxes[name] for name in learnt), FEW_SHOTS)
        rate = stage.dropout * max(math.sqrt(FEW_SHOTS / shots), 1 / 3)

        @cache  # A head that comes whole from its checkpoint needs no views.
        def bank() -> ViewBank:
            views = self._views(model, examples, counts, job.seed)
            shape = sum(counts.values()), config.view, len(examples.classes)
            bank = ViewBank(features, views, shape, job.runtime)
            for label in map(examples.classes.index, learnt):
                with torch.autocast(bank.maps.device.type, enabled=False):
                    head.prototypes[label] = bank.prototype(label, features.semantic)
                    if stage.lookalike:
                        bank.spare_lookalikes(label, head.prototypes[label], stage.lookalike)
            return bank

        def losses(rng: np.random.Generator) -> Losses:
            views = bank()
            rows = torch.from_numpy(rng.integers(len(views.maps), size=stage.batch))
            maps = views.maps[rows]
            maps *= ((torch.rand(stage.batch, 1, 1, features.width) >= rate) / (1 - rate)).to(maps)
            targets = Targets(*(each[rows] for each in views.targets))
            return head.losses(maps, views.cells, targets, views.weights[rows])

        for label, name in enumerate(examples.classes):
            own = (each for scene in examples.scenes for each in scene.objects if each.name == name)
            sides = np.log([each.side for each in own if not each.crowd] or [1.0])
            spread = max(config.size_spread, 2 * sides.std()) if config.size_spread else math.inf
            head.sizes[label] = torch.tensor([sides.mean(), spread])
        job.train(head, losses, stage)


def _head(classes: Sequence[str], features: TokenMaps, stage: DenseStage) -> DenseHead:
    return DenseHead(classes, features.width, features.semantic, stage.width, stage.dilations)


def _counts(
    views: int, background: float, new: Sequence[str], known: Sequence[str], share: float = 0
) -> dict[str | None, int]:
    """Divide views among the background, the classes to learn and, by a share, the known ones."""
    objects, share = views * (1 - background), share if known else 0
    counts: dict[str | None, int] = {None: round(views * background)}
    for names, part in ((new, 1 - share), (known, share)):
        counts |= {name: math.ceil(objects * part / len(names)) for name in names}
    return counts
