"""Timings of the detector and of scoring: ``tox -e bench``. Nothing here asserts a time."""

from pathlib import Path

import numpy as np
import pytest

from fsrs.data.detections import Detections
from fsrs.data.imagery import rescale
from fsrs.data.scenes import Examples
from fsrs.data.toy import load_toy
from fsrs.harness.average_precision import score_classes
from fsrs.methods.detection.msffdet import MSFFDet, MSFFDetConfig
from fsrs.nn.runtime import Runtime
from fsrs.nn.training import Job
from fsrs.samplers.k_boxes import k_boxes, label_shots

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


@pytest.mark.parametrize("images", [200, 2000])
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
