"""Timings of the detector and of scoring: ``tox -e bench``. Nothing here asserts a time."""

from pathlib import Path

import numpy as np
import pytest

from fsrs.data.detections import Detections
from fsrs.data.imagery import rescale
from fsrs.data.scenes import Examples, Object
from fsrs.data.toy import load_toy
from fsrs.harness.average_precision import score_classes
from fsrs.harness.detection_metrics import episode_scores
from fsrs.methods.detection.msffdet import MSFFDet, MSFFDetConfig
from fsrs.nn.runtime import Runtime
from fsrs.nn.training import Job
from fsrs.samplers.k_boxes import k_boxes, label_shots
from fsrs.seeds import generator

TOY = load_toy(Path())


@pytest.mark.parametrize("k", [1, 20])
def test_detect_in_a_1024_pixel_image(benchmark, k):
    runtime = Runtime.choose()
    method = MSFFDet(MSFFDetConfig().override({"weights": "random", "tune.steps": 0}), runtime)
    model = runtime.place(method.build(TOY.classes))
    shots = k_boxes(Examples(TOY.classes, TOY.scenes), TOY.classes, k, 0)
    predictor = method.adapt(
        model, label_shots(TOY.scenes, shots, TOY.classes), Job("", 0, runtime)
    )
    image = rescale(TOY.scenes[0].picture.decode(), 8)
    with runtime.inference():
        (found,) = benchmark(lambda: predictor(method.encode(model, [image])))
    assert len(found.proposals)


@pytest.mark.parametrize("images", [400, 4000])
def test_score(benchmark, images):
    truth = [scene.objects for scene in TOY.scenes] * (images // len(TOY.scenes))
    found = [
        Detections(
            np.array([each.box for each in objects]),
            np.ones(len(objects)),
            np.array([TOY.classes.index(each.name) for each in objects]),
        )
        for objects in truth
    ]
    scores = benchmark(score_classes, TOY.classes, truth, found)
    assert {each.ap50 for each in scores.values()} == {100}


def test_score_a_test_set_of_diors_size(benchmark):
    """11,738 images with 124,000 true boxes, unevenly spread, and ten detections for each box."""
    rng, classes = generator("dior"), [str(label) for label in range(20)]
    truth, found = [], []
    for count in rng.multinomial(124_000, rng.dirichlet(np.full(11_738, 0.2))):
        corners, label = rng.uniform(0, 760, (count, 2)), rng.integers(20)
        boxes = np.hstack([corners, corners + 30])
        truth.append([Object(classes[label], tuple(box)) for box in boxes.tolist()])
        guesses = np.vstack([boxes, np.tile(boxes, (9, 1)) + rng.normal(0, 5, (9 * count, 1))])
        scores = np.concatenate([np.ones(count), rng.uniform(0, 0.9, 9 * count)])
        found.append(Detections(guesses, scores, np.full(10 * count, label), guesses))
    scores = benchmark.pedantic(episode_scores, (classes, classes[:5], truth, found), rounds=2)
    assert scores["nap"] == 100
