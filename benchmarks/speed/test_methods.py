"""Every registered method, at the usual size and at ten times it."""

import json
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks.speed.tools import at_both_sizes, command, fit, timed_losses
from fsrs.batches import batches
from fsrs.data.toy import draw_scene, load_toy
from fsrs.harness.fitting import Fitted
from fsrs.harness.options import RunOptions
from fsrs.harness.setup import load_method, set_up
from fsrs.nn.training import Job
from fsrs.registry import METHODS
from tests.helpers import known_to, settings_as_arguments, write_coco

STEPS = 4
BRIEF = {"base.steps": STEPS, "tune.steps": STEPS, "base.views": 32, "tune.views": 32}
BRIEF |= {"measured": 50}
SHOTS = {"detection": (3, 5, 10, 20, 200), "classification": (1, 5, 10, 20, 50)}
TOY = load_toy(Path())


def brief(name, full):
    """Cut a method's training short, and on a trial run spare it the download of weights."""
    offline = {} if full else {"weights": "random", "cnn_weights": "random"}
    return known_to(name, BRIEF | offline)


@pytest.fixture(scope="module", params=METHODS.names())
def setup(request, full):
    name = request.param
    task = load_method(name).task
    real = "nwpu" if task == "detection" else "eurosat"
    options = RunOptions(method=name, dataset=real, shots=SHOTS[task], episodes=1)
    options = options if full else replace(options, dataset="toy", shots=[2])
    return set_up(replace(options, settings=brief(name, full)))


@pytest.fixture(scope="module")
def fitted(setup):
    weights = fit(setup, Job("", 0, setup.method.runtime)).state_dict()
    return Fitted(setup.method, setup.benchmark.base.classes, weights, 0)


def test_a_fit_step(timed, setup, fitted):
    time = partial(timed, f"{setup.options.method}: fit")
    if "base.steps" in setup.method.config.flat():
        assert timed_losses(setup, partial(time, "a step", units=STEPS))["step"][-1] == STEPS
    else:
        assert time("all of it", lambda: fit(setup, Job("", 0, fitted.runtime))).state_dict()


@pytest.mark.parametrize("which", range(5))
def test_adapting(timed, setup, fitted, which):
    """With its training cut short, so that what grows with K shows."""
    protocol = setup.benchmark.protocols[which]
    adapt = partial(fitted.learn, protocol.episodes[0].support, 0, "", None)
    work = f"{setup.options.method}: adapt"
    assert timed(work, f"K={protocol.shots}", adapt, warm=True).predictor.saved()


@at_both_sizes
def test_predicting(timed, setup, fitted, times):
    """An image of ten times the area, or ten times the queries, with nothing cached."""
    episode = setup.benchmark.protocols[-1].episodes[0]
    first = setup.benchmark.protocols[0].episodes[0]
    predictor = fitted.learn(first.support, 0, "", None).predictor
    if setup.method.task == "detection":
        image = episode.queries.scenes[0].picture.decode()
        images = [np.tile(image, (2, 5, 1)) if times > 1 else image]
    else:
        images = [each.picture.decode() for each in first.queries.scenes] * times

    def predict():
        parts = map(fitted.encode_afresh, batches(images, fitted.at_once))
        return fitted.apply(predictor, [each for part in parts for each in part])

    work = f"{setup.options.method}: predict"
    assert len(timed(work, f"×{times}", predict, warm=times == 1)) == len(images)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Write a folder of 200 scenes, or of ten times as many, once."""

    @cache
    def write(times):
        folder, scenes = tmp_path_factory.mktemp("scenes"), [*map(draw_scene, range(200 * times))]
        write_coco(folder / "labels.json", scenes, list(TOY.classes))
        return folder

    return write


@at_both_sizes
@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.full] * (n != "protonet")) for n in METHODS.names()],
)
def test_the_run_command(timed, full, written, name, times, tmp_path, monkeypatch):
    monkeypatch.setenv("FSRS_CACHE", str(tmp_path / "cache"))
    episodes = 1 if load_method(name).task == "detection" else 10 * times
    arguments = ["run", "--method", name, "--dataset", written(times), "--novel", *TOY.splits["1"]]
    arguments += ["--recipe", "quick", "--shots", 5, "--episodes", episodes, "--out", tmp_path]
    arguments += ["--json", *settings_as_arguments(brief(name, full))]
    done = timed(f"{name}: fsrs run, 200 scenes", f"×{times}", lambda: command(*arguments))
    assert json.loads(done.output)[0]["cost"]["fps"] > 0
