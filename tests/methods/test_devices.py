"""Every method keeps its tensors on its device."""

import pytest
import torch

import fsrs
from fsrs.nn import runtime
from fsrs.registry import METHODS
from tests.helpers import BRIEF, known_to, write, write_coco
from tests.second_device import SECOND, SecondDevice

SETTINGS = BRIEF | {"base.views": 16, "tune.views": 16, "inference.min_score": 0.001}


@pytest.fixture
def second(monkeypatch):
    monkeypatch.setattr(runtime, "_device", lambda name: SECOND)
    with SecondDevice():
        yield


def test_the_stand_in_refuses_what_cuda_refuses(second):
    here, there = torch.ones(2), torch.ones(2, device=SECOND)
    for mistake in (lambda: here + there, lambda: here[there.long()], (2 * there).numpy):
        with pytest.raises((RuntimeError, TypeError), match="device"):
            mistake()
    assert (there[here.long()] + here.to(there) + here.sum()).cpu().numpy().tolist() == [4, 4]


@pytest.mark.parametrize(("name", "metric"), [("msffdet", "nap"), ("protonet", "accuracy")])
def test_a_run_scores_on_a_second_device(name, metric, second):
    options = {"shots": 2, "episodes": 1, "settings": known_to(name, SETTINGS)}
    (record,) = fsrs.run(fsrs.RunOptions(method=name, dataset="toy", **options))
    assert 0 <= record.metrics[metric].mean <= 100


@pytest.mark.parametrize("name", METHODS.names())
def test_a_model_trains_saves_and_predicts_on_a_second_device(name, toy, second, weights_for):
    weights_for(name)
    classes = ["red plane", "blue boat"]
    scenes = [each for one in toy.scenes[40:] if (each := one.keep(classes)).objects][:12]
    labels = write_coco("set/labels.json", scenes, classes)
    fsrs.fit(labels, "model", method=name, base="toy", settings=known_to(name, SETTINGS))
    model = fsrs.Model.load("model")
    assert {each.device for each in model.fitted.model.parameters()} == {SECOND}
    assert fsrs.predict(model, write("a.png", toy.scenes[0].picture.decode()), threshold=0)
