"""A classifier plugin: matching networks (Vinyals et al., 2016), without context embeddings."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from fsrs.methods.classification.config import ClassifierConfig
from fsrs.methods.classification.episodic import projection
from fsrs.methods.classification.metric import Judge, MetricClassifier, MetricNetwork, Summary
from fsrs.nn.encoder import Pooling


class MatchingConfig(ClassifierConfig):
    """The shared settings and one more, which ``--set sharpness=…`` changes."""

    sharpness: float = 20.0


class Attention(Judge):
    """Each support votes for its class, by a softmax over its cosine with the query."""

    def __init__(self, sharpness: float) -> None:
        super().__init__()
        self.sharpness = sharpness

    def summarise(self, support: Tensor, labels: Tensor, ways: int) -> Summary:
        return functional.normalize(support), functional.one_hot(labels, ways).float()

    def forward(self, summary: Summary, queries: Tensor) -> Tensor:
        support, votes = summary
        return (self.sharpness * functional.normalize(queries) @ support.T).softmax(1) @ votes

    def losses(self, summary: Summary, queries: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"matching": functional.nll_loss((self(summary, queries) + 1e-8).log(), labels)}


class MatchingNet(MetricClassifier[MatchingConfig]):
    """Classifier: attention over single supports."""

    config_class = MatchingConfig

    def build(self, classes: Sequence[str]) -> MetricNetwork:
        encoder = self.build_encoder()
        head = nn.Sequential(Pooling(encoder.flat), projection(encoder))
        return MetricNetwork(encoder, head, Attention(self.config.sharpness))
