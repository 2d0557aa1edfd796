import json

import pytest

import fsrs
from fsrs.cli.main import main
from fsrs.registry import METHODS


def failures(method, settings=None):
    return {name for name, result in fsrs.check(method, settings).items() if not result["passed"]}


def shortened(method):
    """About half of a detector's quick training, which is still ample for the check."""
    if method == "dinov2-det":
        return {"base.views": 100, "tune.views": 60, "base.steps": 100, "tune.steps": 80}
    return {"base.steps": 200} if METHODS.load(method).task == "detection" else {}


@pytest.mark.parametrize("method", METHODS.names())
def test_every_built_in_method_conforms(method, weights_for):
    weights_for(method)
    assert failures(method, shortened(method)) == set()


@pytest.mark.parametrize(
    ("plugin", "fault"),
    [
        ("Faulty", None),
        ("Declared", None),
        ("Guessing", "learns"),
        ("Unseeded", "repeats"),
        ("Mutating", "keeps_state"),
        ("Centring", "independent_queries"),
        ("FirstClass", "class_order"),
    ],
)
def test_each_fault_fails_its_own_check_alone(plugin, fault, install, capsys):
    install("methods", {"mine": f"tests.plugins:{plugin}"})
    status = main(["check", "mine", "--json"])
    results = json.loads(capsys.readouterr().out)
    assert [name for name in results if not results[name]["passed"]] == [fault] * status
    assert status == (fault is not None)


def test_a_detector_that_always_names_the_first_class_is_caught(plugins):
    assert failures("spy") == {"learns", "class_order"}
