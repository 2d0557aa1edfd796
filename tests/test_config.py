import pytest

from fsrs.errors import FsrsError
from fsrs.methods.detection.msffdet import MSFFDetConfig


def test_text_becomes_typed_values_and_siblings_stay():
    default = MSFFDetConfig()
    config = default.override({"tune.steps": "7", "effm": "false", "tune.frozen": "rpn, pyramid"})
    assert (config.tune.steps, config.effm, config.tune.frozen) == (7, False, ("rpn", "pyramid"))
    assert (config.tune.lr, config.base) == (default.tune.lr, default.base)


def test_differences_can_be_set_again():
    default = MSFFDetConfig()
    config = default.override({"alpha": 0.2, "rpn.anchors": (3, 4), "nlfm": False, "effm": True})
    assert config.differences(default) == "rpn.anchors=3.0,4.0 nlfm=false alpha=0.2"
    assert (
        default.override(dict(x.split("=") for x in config.differences(default).split())) == config
    )


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("alpah", "1", "Did you mean 'alpha'"),
        ("tune", "1", "Unknown setting 'tune'"),
        ("alpha", "nan", "alpha='nan'"),
        ("base.steps", "-1", "base.steps='-1'"),
        ("base.crop", "100", "multiple of 32"),
        ("tune.frozen", "neck", "tune.frozen='neck'"),
    ],
)
def test_bad_settings_are_named(key, value, message):
    with pytest.raises(FsrsError, match=message):
        MSFFDetConfig().override({key: value})
