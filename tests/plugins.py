"""Methods written against the public contract, as a plugin's would be."""

import numpy as np
import torch
from scipy import ndimage

from fsrs.config import Config
from fsrs.data.detections import Detections
from fsrs.methods.contract import Method, Predictor
from fsrs.methods.detection.config import DetectorConfig
from fsrs.methods.detection.two_stage import TwoStageDetector

CALLS = []


class Plain(TwoStageDetector):
    """The shared detector, with no support branch."""

    config_class = DetectorConfig


class SpyConfig(Config):
    size: int = 3
    capped: bool = False


class Spy(Method):
    """Logs what the harness gives it, and finds one box of the first class."""

    task = "detection"
    config_class = SpyConfig

    def build(self, classes):
        return torch.nn.Linear(self.config.size, len(classes))

    def fit(self, model, base, job):
        print("chatter on standard output")
        CALLS.append(("fit", base))

    def encode(self, model, images):
        CALLS.append(("encode", images))
        return images

    def adapt(self, model, support, job):
        CALLS.append(("adapt", support))
        return OneBox(model, self.config.capped)


class OneBox(Predictor):
    def __init__(self, model, capped):
        super().__init__()
        self.model = model
        self.capped = capped

    def forward(self, queries):
        CALLS.append(("predict", queries))
        box = np.array([[0.0, 2, 5, 9]])
        return [Detections(box, np.ones(1), np.zeros(1, int), capped=self.capped) for _ in queries]


class Blobs(Spy):
    """Finds each bright patch of one shade, exactly."""

    def adapt(self, model, support, job):
        CALLS.append(("adapt", support))
        return BrightPatches()


class BrightPatches(Predictor):
    def forward(self, queries):
        (image,) = queries
        CALLS.append(("predict", image.shape[:2]))
        bright, striped = image[..., 0] > 127, image[..., 1] > 127
        shades = (ndimage.label(bright & shade)[0] for shade in (striped, ~striped))
        patches = [each for shade in shades for each in ndimage.find_objects(shade)]
        boxes = np.reshape([(x.start, y.start, x.stop, y.stop) for y, x in patches], (-1, 4))
        return [Detections(boxes.astype(float), np.ones(len(boxes)), np.zeros(len(boxes), int))]


class Colour(Method):
    """Takes the class of the support with the nearest mean colour, and logs its calls."""

    task = "classification"
    config_class = Config

    def build(self, classes):
        return torch.nn.Identity()

    def fit(self, model, base, job):
        CALLS.append(("fit", base))

    def encode(self, model, images):
        CALLS.append(("encode", images))
        return [each.mean((0, 1)) for each in images]

    def adapt(self, model, support, job):
        CALLS.append(("adapt", support))
        colours = np.array(job.encode([each.picture for each in support.scenes]))
        own = [colours[np.equal(support.labels(), label)] for label in range(len(support.classes))]
        return Scoring(lambda _, query: [-np.abs(each - query).sum(1).min() for each in own])


class Position(Colour):
    """Guesses that the queries come class by class."""

    def adapt(self, model, support, job):
        ways = len(support.classes)
        return Scoring(lambda place, _: np.eye(ways)[int(place * ways)])


class Scoring(Predictor):
    def __init__(self, score):
        super().__init__()
        self.score = score

    def forward(self, queries):
        return [self.score(i / len(queries), query) for i, query in enumerate(queries)]


class Faulty(Colour):
    """A sound classifier with one stored weight, for the faults below to spoil."""

    def build(self, classes):
        return torch.nn.Linear(1, 1)


class Guessing(Faulty):
    def adapt(self, model, support, job):
        return Scoring(lambda _, query: [sum(name.encode()) for name in support.classes])


class Unseeded(Faulty):
    def fit(self, model, base, job):
        model.bias.data += np.random.default_rng().random()


class Mutating(Faulty):
    def adapt(self, model, support, job):
        model.bias.data += 1
        return super().adapt(model, support, job)


class Centring(Faulty):
    """Subtracts a little of the mean score of all queries."""

    def adapt(self, model, support, job):
        predictor = super().adapt(model, support, job)
        plain = predictor.forward
        predictor.forward = lambda q: list(np.array(plain(q)) - np.mean(plain(q), 0) / 10)
        return predictor


class Declared(Centring):
    transductive = True


class FirstClass(Faulty):
    def adapt(self, model, support, job):
        predictor = super().adapt(model, support, job)
        plain = predictor.score
        predictor.score = lambda *a: np.add(plain(*a), np.eye(len(support.classes))[0])
        return predictor


class Crashing(Colour):
    def fit(self, model, base, job):
        raise ZeroDivisionError("a plugin's own bug")
