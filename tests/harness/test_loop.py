"""The loop knows no task: here it runs a classifier."""

import numpy as np
import torch

from fsrs.config import Config
from fsrs.data.imagery import ArrayPicture
from fsrs.data.scenes import Examples, Object, Scene
from fsrs.harness.loop import Loop
from fsrs.harness.protocol import Benchmark, Episode, Outcome
from fsrs.methods.contract import Method, Predictor


def examples(**greys):
    scenes = (
        Scene(name, ArrayPicture(np.full((4, 4, 3), grey, np.uint8)), (Object(name, (0, 0, 4, 4)),))
        for name, grey in greys.items()
    )
    return Examples(tuple(greys), tuple(scenes))


class Nearest(Predictor):
    def __init__(self, prototypes):
        super().__init__()
        self.prototypes = torch.stack(prototypes)

    def forward(self, queries):
        return list(-torch.cdist(torch.stack(queries), self.prototypes))


class MeanColour(Method):
    task = "classification"
    encoded = 0

    def build(self, classes):
        return torch.nn.Identity()

    def fit(self, model, base, job):
        pass

    def encode(self, model, images):
        self.encoded += len(images)
        return [torch.tensor(image).float().mean((0, 1)) for image in images]

    def adapt(self, model, support, job):
        return Nearest(
            [torch.tensor(each.picture.decode()[0, 0]).float() for each in support.scenes]
        )


class Accuracy(Benchmark):
    base = examples(other=0)

    def score(self, episode, predictions):
        right = [scores.argmax().item() == label for label, scores in enumerate(predictions)]
        return Outcome({"accuracy": 100 * float(np.mean(right))})


def test_a_classifier_runs_and_each_query_is_encoded_once(cpu):
    method = MeanColour(Config(), cpu)
    loop = Loop(method, Accuracy(), seed=0)
    queries = examples(dark=60, light=140)
    supports = examples(dark=0, light=200), examples(dark=100, light=250)
    results = [loop.evaluate(Episode(0, each, queries, {}), "", keep=False) for each in supports]
    assert [outcome.scores for outcome, _ in results] == [{"accuracy": 100}, {"accuracy": 50}]
    assert method.encoded == 2
