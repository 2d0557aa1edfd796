"""What all classifiers share: an encoder, and training on tasks."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fsrs.batches import batches
from fsrs.data.feature_cache import FeatureCache
from fsrs.data.imagery import RGB, Picture, Pixels, resize
from fsrs.data.scenes import Examples
from fsrs.errors import FsrsError
from fsrs.methods.classification.config import ClassifierConfig, shared_recipe
from fsrs.methods.contract import Method
from fsrs.nn.encoder import Encoder
from fsrs.nn.training import Job, Losses
from fsrs.samplers.tasks import Tasks

KEPT_BYTES = 2**30
MEASURED_IMAGES = 512


class Network(nn.Module):
    """An encoder and a head. `fixed` is the part that never trains, and `forward` is the rest."""

    def __init__(self, encoder: Encoder, head: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    def fixed(self, images: Tensor) -> Tensor:
        """Return a frozen encoder's maps, or else the images themselves."""
        return self.encoder(images) if self.encoder.frozen else images

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(inputs if self.encoder.frozen else self.encoder(inputs))


def projection(encoder: Encoder) -> nn.Module:
    """Give a frozen encoder a layer to train. It starts as the identity; others need none."""
    if not encoder.frozen:
        return nn.Identity()
    layer = nn.Linear(encoder.width, encoder.width, bias=False)
    nn.init.eye_(layer.weight)
    return layer


@dataclass(frozen=True)
class Batch:
    """One training task.

    Attributes:
        inputs: The output of `Network.fixed` for the supports, then for the queries.
        labels: Their class indices.
        ways: The number of classes.
        support: The supports' pictures.
    """

    inputs: Tensor
    labels: Tensor
    ways: int
    support: Sequence[Picture]

    def sides(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Part one row for each image into the supports' and the queries'."""
        if len(rows) == len(self.support):
            raise FsrsError("This method trains on queries. Set base.queries to 1 or more.")
        return rows[: len(self.support)], rows[len(self.support) :]


class Classifier[ConfigT: ClassifierConfig, NetworkT: Network](Method[ConfigT, NetworkT]):
    """A network trained on tasks from the run's sampler. A frozen encoder sees each image once."""

    task = "classification"

    @classmethod
    def recipe(cls, name: str, dataset: str) -> Mapping[str, Any]:
        return shared_recipe(name, dataset)

    def pretraining(self) -> str:
        return self.config.pretraining()

    def build_encoder(self) -> Encoder:
        """Create the configured encoder for the dataset's bands."""
        return Encoder(self.config, len(self.context.bands))

    @abstractmethod
    def losses(self, model: NetworkT, draw: Callable[[], Batch]) -> Losses:
        """Compute the losses of one training step, on as many tasks as it draws."""

    def fit(self, model: NetworkT, base: Examples, job: Job) -> None:
        assert isinstance(base, Tasks)
        training, encoder = self.config.base, model.encoder
        encoder.load_weights()
        if base.scenes and (self.context.bands != RGB or not encoder.pretrained):
            sample = base.scenes[:: max(len(base.scenes) // MEASURED_IMAGES, 1)]
            parts = batches([each.picture for each in sample], 32)
            encoder.measure(self.images(part).cpu().double() for part in parts)
        if not training.steps:
            return
        kept = FeatureCache(KEPT_BYTES)

        def draw(rng: np.random.Generator) -> Batch:
            task = base.draw(int(rng.choice(training.shots)), training.queries, rng)
            pictures = [each.picture for side in task for each in side.scenes]
            return Batch(
                self._maps(model, pictures, kept) if encoder.frozen else self._views(pictures, rng),
                self.labels(task.support.labels() + task.queries.labels()),
                len(task.support.classes),
                pictures[: len(task.support.scenes)],
            )

        job.train(model.train(), lambda rng: self.losses(model, lambda: draw(rng)), training)
        model.eval()

    def images(self, pictures: Sequence[Picture]) -> Tensor:
        """Stack pictures at the configured size."""
        return self.runtime.batch([each.square(self.config.size) for each in pictures])

    def labels(self, indices: Sequence[int]) -> Tensor:
        """Put class indices on the device."""
        return torch.tensor(indices, device=self.runtime.device)

    def fixed(self, model: NetworkT, images: Sequence[Pixels]) -> Tensor:
        """Resize decoded images, and run the part of the network that never trains."""
        side = self.config.size
        return model.fixed(self.runtime.batch([resize(each, side, side) for each in images]))

    def encoded(self, support: Examples, job: Job) -> Tensor:
        """Stack the supports as `encode` gives them, from the harness's cache."""
        assert job.encode is not None
        return torch.stack(list(job.encode([each.picture for each in support.scenes])))

    def _maps(self, model: NetworkT, pictures: Sequence[Picture], kept: FeatureCache) -> Tensor:
        return torch.stack(
            kept.of(pictures, lambda new: map(torch.clone, model.fixed(self.images(new))))
        )

    def _views(self, pictures: Sequence[Picture], rng: np.random.Generator) -> Tensor:
        views = [each.square(self.config.size) for each in pictures]
        if self.config.base.flip:
            turns = zip(views, rng.integers(8, size=len(views)).tolist(), strict=True)
            views = [np.rot90(view, turn)[:: -1 if turn > 3 else 1] for view, turn in turns]
        return self.runtime.batch(views)
