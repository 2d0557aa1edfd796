"""Classifiers that embed each image alone, and compare queries with supports."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fsrs.data.imagery import Pixels
from fsrs.data.scenes import Examples
from fsrs.methods.classification.config import ClassifierConfig
from fsrs.methods.classification.episodic import Batch, Classifier, Network
from fsrs.methods.contract import Predictor
from fsrs.nn.encoder import Encoder
from fsrs.nn.training import Job, Losses

type Summary = tuple[Tensor, ...]
"""What a judge keeps of an episode's supports."""


def class_weights(labels: Tensor, ways: int) -> Tensor:
    """Return the (ways, n) matrix that averages each class's rows."""
    members = functional.one_hot(labels, ways).T.float()
    return members / members.sum(1, keepdim=True)


class Judge(nn.Module):
    """Compares embeddings, in float32."""

    def summarise(self, support: Tensor, labels: Tensor, ways: int) -> Summary:
        """Reduce the supports' embeddings. The default is each class's mean."""
        return (torch.tensordot(class_weights(labels, ways), support, 1),)

    @abstractmethod
    def forward(self, summary: Summary, queries: Tensor) -> Tensor:
        """Return (queries, ways) scores."""

    @abstractmethod
    def losses(self, summary: Summary, queries: Tensor, labels: Tensor) -> Losses:
        """Compute the training losses."""


class MetricNetwork(Network):
    """A network whose head embeds, with the judge of its embeddings."""

    def __init__(self, encoder: Encoder, head: nn.Module, judge: Judge) -> None:
        super().__init__(encoder, head)
        self.judge = judge


class MetricClassifier[ConfigT: ClassifierConfig](Classifier[ConfigT, MetricNetwork]):
    """A subclass builds a `MetricNetwork`; nothing trains at test time."""

    def losses(self, model: MetricNetwork, draw: Callable[[], Batch]) -> Losses:
        return self.task_losses(model, draw())

    def task_losses(self, model: MetricNetwork, batch: Batch) -> Losses:
        """Compute the losses of one task."""
        support, queries = batch.sides(model(batch.inputs).float())
        known, wanted = batch.sides(batch.labels)
        with torch.autocast(support.device.type, enabled=False):
            summary = model.judge.summarise(support, known, batch.ways)
            return model.judge.losses(summary, queries, wanted)

    def encode(self, model: MetricNetwork, images: Sequence[Pixels]) -> Sequence[Tensor]:
        return model(self.fixed(model, images)).float().unbind()

    def adapt(self, model: MetricNetwork, support: Examples, job: Job) -> Predictor:
        embeddings, labels = self.encoded(support, job), self.labels(support.labels())
        with torch.no_grad():
            summary = model.judge.summarise(embeddings, labels, len(support.classes))
        return MetricPredictor(model, summary)

    def restore(
        self, model: MetricNetwork, classes: Sequence[str], state: Mapping[str, Tensor]
    ) -> Predictor:
        return MetricPredictor(model, tuple(state[str(index)] for index in range(len(state))))


class MetricPredictor(Predictor):
    """A judge with one episode's supports. It holds the parts that prediction uses."""

    def __init__(self, model: MetricNetwork, summary: Summary) -> None:
        super().__init__()
        self.encoder, self.head, self.judge = model.encoder, model.head, model.judge
        # The layout decides the order of sums, and a saved file does not keep it.
        self.summary = tuple(
            each.clone(
                memory_format=torch.channels_last if each.ndim == 4 else torch.contiguous_format
            )
            for each in summary
        )

    def forward(self, queries: Sequence[Tensor]) -> Sequence[Tensor]:
        with torch.autocast(queries[0].device.type, enabled=False):
            return self.judge(self.summary, torch.stack(list(queries))).unbind()

    def saved(self) -> dict[str, Tensor]:
        return {str(index): each for index, each in enumerate(self.summary)}
