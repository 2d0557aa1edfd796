"""Conformance tests for a method, on the toy scenes."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from fsrs.batches import batches
from fsrs.data.detections import Detections
from fsrs.data.scenes import Examples
from fsrs.harness.loop import Loop
from fsrs.harness.options import RunOptions
from fsrs.harness.protocol import Episode
from fsrs.harness.setup import load_method, set_up
from fsrs.methods.contract import Predictor

QUERIES = 8
BEST_BOXES = 10


@dataclass(frozen=True)
class Exam:
    """The episodes on which a task's methods must reach a score."""

    shots: int
    episodes: int
    metric: str
    least: float


EXAMS = {"detection": Exam(10, 1, "nap", 10), "classification": Exam(5, 20, "accuracy", 35)}


def check(
    method: str, settings: Mapping[str, Any] | None = None, device: str = "cpu"
) -> dict[str, dict[str, Any]]:
    """Test that a method keeps its promises, in float32 and with nothing from the cache.

    Returns:
        For ``learns``, ``repeats``, ``keeps_state``, ``independent_queries`` and ``class_order``:
        whether it ``passed``, and a ``detail``.
    """
    exam = EXAMS.get(load_method(method).task, EXAMS["detection"])
    options = RunOptions(
        method=method,
        dataset="toy",
        shots=[exam.shots],
        episodes=exam.episodes,
        settings=settings or {},
        device=device,
        precision="float32",
    )
    first, second = _fit(options), _fit(options)
    episodes = first.benchmark.protocols[0].episodes[: exam.episodes]
    episode, fitted = episodes[0], copy.deepcopy(first.model.state_dict())
    refitted = _equal(fitted, second.model.state_dict())
    images = [each.picture.decode() for each in episode.queries.scenes[:QUERIES]]

    def predict(loop: Loop, predictor: Predictor, size: int = QUERIES) -> list[Any]:
        found: list[Any] = []
        for batch in batches(images, size):
            found.extend(loop.apply(predictor, loop.encode_afresh(batch)))
        return found

    predictor = first.adapt(episode, "Adapting").predictor
    together, alone = predict(first, predictor), predict(first, predictor, 1)
    others = (first.adapt(each, "Adapting").predictor for each in episodes[1:])
    score = fmean(
        _score(first, *pair, exam.metric)
        for pair in zip(episodes, [predictor, *others], strict=True)
    )
    unchanged = _equal(fitted, first.model.state_dict())
    repeated = predict(second, second.adapt(episode, "Adapting again").predictor)
    classes = episode.support.classes
    turned = replace(episode, support=Examples(classes[::-1], episode.support.scenes))
    backwards = predict(first, first.adapt(turned, "Adapting, classes reversed").predictor)
    undisturbed = _alike(together, predict(first, predictor))
    transductive = first.method.transductive
    results = {
        "learns": (
            score >= exam.least,
            f"{exam.metric} is {score:.1f} at K={exam.shots}, and must reach {exam.least}.",
        ),
        "repeats": (
            refitted and _alike(together, repeated),
            "Two runs with one seed must give the same weights and predictions.",
        ),
        "keeps_state": (
            unchanged and undisturbed,
            "adapt must change neither the fitted model nor an earlier predictor.",
        ),
        "independent_queries": (
            transductive or _alike(together, alone),
            "Not required: the method is transductive."
            if transductive
            else "A query must score the same alone and among others.",
        ),
        "class_order": (
            _alike(together, [_reversed(each, len(classes)) for each in backwards]),
            "Reversing the support's classes must only reverse the outputs.",
        ),
    }
    return {name: {"passed": passed, "detail": text} for name, (passed, text) in results.items()}


def _fit(options: RunOptions) -> Loop:
    setup = set_up(options)
    with TemporaryDirectory() as cache:
        return Loop(setup.method, setup.benchmark, options.seed, Path(cache))


def _score(loop: Loop, episode: Episode, predictor: Predictor, metric: str) -> float:
    return loop.score(episode, predictor).scores[metric] or 0.0


def _equal(first: Mapping[str, torch.Tensor], second: Mapping[str, torch.Tensor]) -> bool:
    return first.keys() == second.keys() and all(first[key].equal(second[key]) for key in first)


def _reversed(prediction: Any, classes: int) -> Any:
    if isinstance(prediction, Detections):
        return replace(prediction, labels=classes - 1 - prediction.labels)
    return torch.as_tensor(prediction).flip(0)


def _alike(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Compare predictions, allowing for the rounding that another batch size brings."""
    if isinstance(first[0], Detections):
        return all(map(_best_found_in, [*first, *second], [*second, *first], strict=True))
    a, b = (torch.stack([torch.as_tensor(x).double() for x in each]) for each in (first, second))
    spread = a[a.isfinite()].std().nan_to_num().item()
    return a.shape == b.shape and torch.allclose(a, b, rtol=1e-5, atol=1e-3 * spread)


def _best_found_in(found: Detections, other: Detections) -> bool:
    ours, theirs = found.table(), other.table()
    best = ours[np.argsort(-found.scores)[:BEST_BOXES]]
    tolerance = [0.1] * 4 + [1e-3, 0]
    return bool((np.abs(best[:, None] - theirs) <= tolerance).all(2).any(1).all())
