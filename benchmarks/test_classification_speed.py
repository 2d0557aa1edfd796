"""Timings of classification episodes: ``tox -e bench``. Nothing here asserts a time."""

from pathlib import Path

import pytest

from fsrs.harness.loop import Loop
from fsrs.harness.options import RunOptions
from fsrs.harness.setup import set_up


@pytest.mark.parametrize("method", ["protonet", "rgfs-net"])
def test_600_episodes_from_embeddings(benchmark, method, tmp_path: Path, monkeypatch):
    monkeypatch.setenv("FSRS_CACHE", str(tmp_path))
    setup = set_up(RunOptions(method=method, dataset="toy", shots=[5], settings={"base.steps": 20}))
    loop, episodes = Loop(setup.method, setup.benchmark, 0), setup.benchmark.protocols[0].episodes
    loop.encode_ahead(episodes)
    outcomes = benchmark(
        lambda: [loop.score(e, loop.adapt(e, "").predictor) for e in episodes[:600]]
    )
    assert sum(each.scores["accuracy"] for each in outcomes) / 600 > 35
