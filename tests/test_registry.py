import re
import sys
from importlib import metadata

import pytest

import fsrs
from fsrs.errors import FsrsError
from fsrs.registry import METHODS
from tests.helpers import write


def test_plugins_are_listed_beside_built_ins(plugins):
    methods = fsrs.available()["methods"]
    assert methods["plain"] == "The shared detector, with no support branch."
    assert "msffdet" in methods


def test_a_broken_plugin_leaves_the_rest_working(install):
    install("methods", {"broken": "no_such_module:Method"})
    assert fsrs.available()["methods"]["broken"].startswith("Broken")
    assert METHODS.load("msffdet").task == "detection"
    with pytest.raises(FsrsError, match=r"'broken'.*no_such_module"):
        METHODS.load("broken")


@pytest.mark.parametrize("source", ["1 / 0", "raise SystemExit", "def (", "Other = 1"])
def test_a_plugin_that_fails_on_import_is_listed_as_broken(install, source):
    install("samplers", {"mine": "unlucky:sampler"})
    write("site/unlucky.py", source)
    samplers = fsrs.available()["samplers"]
    sys.modules.pop("unlucky", None)
    assert [name for name in samplers if samplers[name].startswith("Broken")] == ["mine"]


@pytest.mark.parametrize(
    ("target", "message"),
    [("tests.helpers:noise", "subclass"), ("fsrs.methods.contract:Method", "task, config_class")],
)
def test_what_is_no_method_is_refused_by_name(install, target, message):
    install("methods", {"mine": target})
    with pytest.raises(FsrsError, match=f"'mine'.*{message}"):
        fsrs.run(fsrs.RunOptions(method="mine", dataset="toy"))


def test_pitfall_28_nothing_pins_torch_or_needs_a_meta_learning_library():
    needs = metadata.requires("fsrs-bench")
    assert [
        each for each in needs if re.search("torchmeta|learn2learn|^torch.*[<~]|^torch==", each)
    ] == []
    assert "torch>=2.9" in needs


def test_a_name_registered_twice_is_refused(install):
    install("methods", {"msffdet": "tests.plugins:Spy"})
    with pytest.raises(FsrsError, match="names both"):
        METHODS.load("msffdet")
