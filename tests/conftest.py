import os
from functools import cache
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from fsrs.data.toy import load_toy
from fsrs.errors import FsrsError
from fsrs.nn.backbone import Backbone
from fsrs.nn.runtime import Runtime
from fsrs.nn.tokens import DINOV2, Tokens
from tests.helpers import PLUGINS

settings.register_profile("fsrs", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("fsrs")

REAL_DATA = os.environ.get("FSRS_DATA") and Path(os.environ["FSRS_DATA"]).resolve()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Give each test its own cache, data and working folders."""
    monkeypatch.setenv("FSRS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("FSRS_DATA", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real():
    """Find a file or folder of real data, or skip the test."""

    def find(name):
        if not REAL_DATA or not Path(REAL_DATA, name).exists():
            pytest.skip(f"needs real data: {name} under FSRS_DATA")
        return Path(REAL_DATA, name)

    return find


@pytest.fixture(scope="session")
def weights_for():
    """Skip a test of a method whose pretrained weights cannot be had."""

    @cache
    def failure():
        try:
            Tokens(DINOV2, [1]).load_weights("pretrained")
            Backbone("resnet18.a1_in1k", [16]).load_weights("pretrained")
        except FsrsError as error:
            return str(error)

    def require(method):
        if method.startswith("dinov2") and failure():
            pytest.skip(f"needs pretrained weights: {failure()}")

    return require


@pytest.fixture(scope="session")
def toy():
    return load_toy(Path())


@pytest.fixture(scope="session")
def cpu():
    return Runtime.choose("cpu", "float32")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install entry points as a plugin's distribution would."""

    def add(group, entries, distribution="plugin"):
        folder = tmp_path / "site" / f"{distribution}-1.dist-info"
        folder.mkdir(parents=True)
        (folder / "METADATA").write_text(f"Name: {distribution}\nVersion: 1\n")
        lines = [f"[fsrs.{group}]", *(f"{name} = {target}" for name, target in entries.items())]
        (folder / "entry_points.txt").write_text("\n".join(lines))
        monkeypatch.syspath_prepend(folder.parent)

    return add


@pytest.fixture
def plugins(install):
    """Register the methods of tests/plugins.py, and return the calls that they receive."""
    from tests.plugins import CALLS

    install("methods", PLUGINS)
    CALLS.clear()
    return CALLS
