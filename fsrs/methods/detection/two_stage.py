"""Base training and fine-tuning of the shared Faster R-CNN."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fsrs.batches import batches
from fsrs.data.detections import Detections
from fsrs.data.imagery import Pixels, rescale
from fsrs.data.scenes import Examples
from fsrs.errors import FsrsError
from fsrs.methods.contract import Identity, Method, Predictor
from fsrs.methods.detection.batches import Batches
from fsrs.methods.detection.config import DetectorConfig, Stage, shared_recipe
from fsrs.nn.backbone import Backbone, pretraining
from fsrs.nn.class_rows import with_classes
from fsrs.nn.faster_rcnn import FasterRCNN, Sight
from fsrs.nn.memo import Memo
from fsrs.nn.pyramid import Pyramid
from fsrs.nn.roi_heads import Guide, Head, RegionEncoder
from fsrs.nn.rpn import Rpn
from fsrs.nn.runtime import Runtime
from fsrs.nn.storage import joined, under
from fsrs.nn.training import Job, Losses
from fsrs.samplers.augment import Floats
from fsrs.samplers.chips import Chips
from fsrs.samplers.crops import CropSampler

CHIPS_AT_ONCE = 32


class TwoStageDetector[ConfigT: DetectorConfig](Method[ConfigT, FasterRCNN]):
    """A plain Faster R-CNN, trained on base classes and fine-tuned on the shots.

    A detector subclasses this, and replaces parts of the network in `build`, or in `retool` if
    they matter only to fine-tuning.
    """

    task = "detection"

    @classmethod
    def recipe(cls, name: str, dataset: str) -> Mapping[str, Any]:
        return shared_recipe(name, dataset)

    def pretraining(self) -> str:
        return pretraining(self.config.backbone, self.config.weights)

    def fit_identity(self) -> Identity:
        later = "tune.", "inference."
        settings = {k: v for k, v in self.config.flat().items() if not k.startswith(later)}
        return Identity(type(self), settings)

    def build(self, classes: Sequence[str]) -> FasterRCNN:
        config = self.config
        strides = [2**level for level in range(config.finest_level, 6)]
        backbone = Backbone(config.backbone, strides)
        return FasterRCNN(
            backbone=backbone,
            pyramid=Pyramid(config.pyramid, backbone.channels, config.width),
            rpn=Rpn(config.rpn, config.width, strides),
            regions=RegionEncoder(config.roi, config.width),
            head=Head(config.roi, classes, config.width),
            config=config.roi,
        )

    def fit(self, model: FasterRCNN, base: Examples, job: Job) -> None:
        model.backbone.load_weights(self.config.weights)
        self._train(model, base, self.config.base, np.ones(len(base.classes)), job)

    def encode(self, model: FasterRCNN, images: Sequence[Pixels]) -> Sequence[Pixels | Sight]:
        """Resize images and, if no episode will change the backbone, pass them through it."""
        resized = [rescale(image, self.config.scale) for image in images]
        if "backbone" not in self.config.tune.frozen:
            return resized
        model.backbone.fixed = True
        return [model.look(self.runtime.batch([image])) for image in resized]

    def chips(self) -> Chips:
        """Say how a support is shown, for a network with a support branch."""
        return Chips(self.config.chip)

    def retool(self, model: FasterRCNN, novel: Collection[str]) -> None:
        """Replace parts of the copy that is about to be fine-tuned. It has its new classes."""

    def adapt(self, model: FasterRCNN, support: Examples, job: Job) -> Predictor:
        # Training draws by a class's index, so it takes the classes in one order however they come.
        stage, asked = self.config.tune, support.classes
        support = Examples(tuple(sorted(asked)), support.scenes)
        model, novel = self._grown(model, support.classes)
        weights = np.ones(len(support.classes))
        if 0 < len(novel) < len(weights):
            shares = (
                stage.novel_share / len(novel),
                (1 - stage.novel_share) / (len(weights) - len(novel)),
            )
            weights = np.where(np.isin(support.classes, novel), *shares)
        sampler = self._train(model, support, stage, weights, job)
        guide = self._mean_guide(model, sampler)
        return DetectorPredictor(model, guide, _labels(asked), self.config, self.runtime)

    def restore(
        self, model: FasterRCNN, classes: Sequence[str], state: Mapping[str, Tensor]
    ) -> Predictor:
        model, _ = self._grown(model, sorted(classes))
        model.eval().load_state_dict(under(state, "model"))
        guide = under(state, "guide")
        return DetectorPredictor(model, guide, _labels(classes), self.config, self.runtime)

    def _grown(self, model: FasterRCNN, classes: Sequence[str]) -> tuple[FasterRCNN, list[str]]:
        """Copy the base model for an episode's classes, and name those that are new to it."""
        novel = [name for name in classes if name not in model.head.classifier.classes]
        grown = with_classes(model, classes)
        self.retool(grown, novel)
        if "backbone" in self.config.tune.frozen and not _is_copy(grown.backbone, model.backbone):
            raise FsrsError(
                "retool changes the backbone, but queries pass through the base model's while it "
                "is frozen. Take backbone out of tune.frozen; tune.backbone_lr=0 still holds it."
            )
        return grown, novel

    def _train(
        self, model: FasterRCNN, examples: Examples, stage: Stage, weights: Floats, job: Job
    ) -> CropSampler:
        """Run one stage, cutting crops around each class in proportion to its weight."""
        sampler = CropSampler(examples, self.config.scale, stage.augment)
        source = Batches(
            sampler, stage, weights, None if model.support is None else self.chips(), job
        )

        def losses(_: np.random.Generator) -> Losses:
            batch, guide = source.current(), {}
            if batch.chips is not None:
                guide = self._guide(model, batch.chips, range(len(weights)), batch.chip_memo)
            terms = model.losses(batch.images, batch.truths, guide, batch.memo)
            return terms | {key: stage.box_weight * terms[key] for key in ("proposal box", "box")}

        _set_trainable(model, stage)
        rates = {"backbone": stage.backbone_lr, "head": stage.head_lr}
        groups = [
            (part.parameters(), rates.get(name, 1.0)) for name, part in model.named_children()
        ]
        with closing(source):
            job.train(model, losses, stage, groups)
        model.eval()
        return sampler

    def _guide(
        self, model: FasterRCNN, chips: Tensor, labels: Sequence[int], memo: Memo | None = None
    ) -> Guide:
        """Describe each label by the mean over its chips, of which all have equally many."""
        assert model.support is not None
        # A lone chip goes in twice, because batch norm cannot train on a single value.
        images = torch.cat([chips] * 2) if len(chips) == 1 else chips
        maps = [level[: len(chips)] for level in model.features(images, memo)]
        indices = torch.tensor(labels, device=chips.device)
        guide = model.support(maps, indices.repeat_interleave(len(chips) // len(labels)))
        return {
            k: rows.float().unflatten(0, (len(labels), -1)).mean(1) for k, rows in guide.items()
        }

    def _mean_guide(self, model: FasterRCNN, sampler: CropSampler) -> Guide:
        """Average each class's shots once, so that a query costs the same at every K."""
        if model.support is None:
            return {}
        means = []
        with self.runtime.inference():
            for label in range(len(sampler.instances)):
                parts = [
                    self._guide(model, self.runtime.batch(batch), [label] * len(batch))
                    for batch in batches(sampler.plain_chips(label, self.chips()), CHIPS_AT_ONCE)
                ]
                means.append({k: torch.cat([part[k] for part in parts]).mean(0) for k in parts[0]})
        return {name: torch.stack([mean[name] for mean in means]) for name in means[0]}


class DetectorPredictor(Predictor):
    """A fine-tuned Faster R-CNN with its cached supports, and each output's label."""

    def __init__(
        self,
        model: FasterRCNN,
        guide: Guide,
        labels: Sequence[int],
        config: DetectorConfig,
        runtime: Runtime,
    ) -> None:
        super().__init__()
        model.backbone.fixed = True
        self.model = model
        self.guide = guide
        self.labels = np.array(labels)
        self.config = config
        self.runtime = runtime

    def forward(self, queries: Sequence[Pixels | Sight]) -> list[Detections]:
        return [self._detect(each) for each in queries]

    def saved(self) -> dict[str, Tensor]:
        return joined({"model": self.model.state_dict(), "guide": self.guide})

    def _detect(self, query: Pixels | Sight) -> Detections:
        sight = query if isinstance(query, Sight) else self.model.look(self.runtime.batch([query]))
        found = self.model.detect(sight, self.guide, self.config.inference)
        return replace(found.scaled(1 / self.config.scale), labels=self.labels[found.labels])


def _is_copy(first: nn.Module, second: nn.Module) -> bool:
    ours, theirs = first.state_dict(), second.state_dict()
    alike = str(first) == str(second) and ours.keys() == theirs.keys()
    return alike and all(torch.equal(ours[name], theirs[name]) for name in ours)


def _labels(classes: Sequence[str]) -> list[int]:
    return [classes.index(name) for name in sorted(classes)]


def _set_trainable(model: FasterRCNN, stage: Stage) -> None:
    model.train().requires_grad_(True)
    for name, part in model.named_children():
        if name in stage.frozen:
            part.eval().requires_grad_(False)
    model.backbone.fixed = "backbone" in stage.frozen
    model.backbone.freeze_to(stage.frozen_stride)
    for layer in model.backbone.modules():
        trains = any(each.requires_grad for each in layer.parameters(recurse=False))
        if isinstance(layer, nn.BatchNorm2d) and not (stage.batch_norm and trains):
            layer.eval()
