import json

import pytest

import fsrs
from fsrs.cli.main import main
from fsrs.registry import METHODS


def failures(method):
    return {name for name, result in fsrs.check(method).items() if not result["passed"]}


@pytest.mark.parametrize("method", METHODS.names())
def test_every_built_in_method_conforms(method, weights_for):
    weights_for(method)
    assert failures(method) == set()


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
