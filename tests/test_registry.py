import pytest

import fsrs
from fsrs.errors import FsrsError
from fsrs.registry import METHODS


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


def test_a_name_registered_twice_is_refused(install):
    install("methods", {"msffdet": "tests.plugins:Spy"})
    with pytest.raises(FsrsError, match="names both"):
        METHODS.load("msffdet")
