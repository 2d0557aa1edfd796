"""The one loop: fit on base classes, adapt to an episode, predict its queries, score them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import islice
from typing import Any, TypeVar

import torch
from cachetools import LRUCache

from fsrs.data.imagery import Picture
from fsrs.files import cache_root
from fsrs.harness.cache import Entry
from fsrs.harness.environment import library_versions
from fsrs.harness.fingerprint import code_digest
from fsrs.harness.protocol import Benchmark, Episode, Outcome
from fsrs.methods.contract import Method, Predictor
from fsrs.nn.storage import Stored
from fsrs.nn.training import Job
from fsrs.progress import bar
from fsrs.seeds import digest

T = TypeVar("T")

ENCODED_BYTES = 2**29
QUERIES_AT_ONCE = 8


class Loop:
    """A method fitted to a benchmark's base classes, now or from the cache.

    Attributes:
        model: The fitted model.
        fit_seconds: How long it took to fit, whenever that was.
    """

    def __init__(self, method: Method[Any, Any], benchmark: Benchmark, seed: int) -> None:
        self.method = method
        self.benchmark = benchmark
        self.runtime = runtime = method.runtime
        self._encoded: LRUCache[str, Any] = LRUCache(ENCODED_BYTES, lambda each: each.nbytes)

        identity = method.fit_identity()
        fit_key = digest(
            identity.code.__qualname__,
            code_digest(identity.code),
            identity.settings,
            method.pretraining(),
            benchmark.base.digest(),
            seed,
            runtime.device.type,
            runtime.precision,
            library_versions(),
        )
        self._key = digest(
            fit_key,
            type(method).__qualname__,
            code_digest(type(method), type(benchmark), Loop),
            method.config.flat(),
        )
        entry = Entry(cache_root() / "fits" / fit_key)
        stored = entry.fetch(
            lambda: self._fit(Job("Base training", seed, runtime, entry.checkpoints))
        )
        # Even a new fit goes through its stored state, so that a cached one is no different.
        with runtime.seeded(seed):
            self.model = self._build().eval()
        self.model.load_state_dict(stored.tensors)
        self.fit_seconds: float = stored.facts["seconds"]

    def is_finished(self, episode: Episode) -> bool:
        """Tell whether the cache holds an episode's result."""
        return self._entry(episode).result.exists()

    def evaluate(self, episode: Episode, title: str, *, keep: bool) -> tuple[Outcome, float]:
        """Return an episode's outcome and the seconds that adapting took.

        With ``keep``, its trained weights stay in the cache, and `predictor` trains nothing.
        """

        def compute() -> Stored:
            predictor, seconds = self._adapt(episode, title)
            pictures = [scene.picture for scene in episode.queries.scenes]
            outcome = self.benchmark.score(episode, self.predict(predictor, pictures))
            return Stored({}, {"outcome": asdict(outcome), "seconds": seconds})

        facts = self._entry(episode).fetch(compute, tidy=not keep).facts
        return Outcome(**facts["outcome"]), facts["seconds"]

    def predictor(self, episode: Episode, title: str) -> Predictor:
        """Adapt to an episode, from its checkpoints where they exist."""
        with self._entry(episode).locked():
            return self._adapt(episode, title)[0]

    def predict(self, predictor: Predictor, pictures: Sequence[Picture]) -> list[Any]:
        """Predict for unlabelled pictures, encoding each once for all episodes."""
        size = len(pictures) if self.method.transductive else QUERIES_AT_ONCE
        predictions: list[Any] = []
        remaining = iter(pictures)
        with self.runtime.inference(), bar("Predicting", len(pictures)) as advance:
            while batch := list(islice(remaining, size)):
                queries = self._encode(batch)
                # A stochastic predictor must not depend on what ran before it.
                with self.runtime.seeded(0):
                    predictions += predictor(queries)
                advance(len(batch))
        return predictions

    def _encode(self, pictures: Sequence[Picture]) -> list[Any]:
        known = {each.digest: self._encoded.get(each.digest) for each in pictures}
        if new := [each for each in pictures if known[each.digest] is None]:
            encoded = self.method.encode(self.model, [each.decode() for each in new])
            for picture, features in zip(new, encoded, strict=True):
                known[picture.digest] = features
                if features.nbytes <= ENCODED_BYTES:
                    self._encoded[picture.digest] = features
        return [known[each.digest] for each in pictures]

    def _entry(self, episode: Episode) -> Entry:
        return Entry(cache_root() / "episodes" / digest(self._key, episode.id))

    def _build(self) -> torch.nn.Module:
        return self.runtime.place(self.method.build(self.benchmark.base.classes))

    def _fit(self, job: Job) -> Stored:
        def fit() -> torch.nn.Module:
            model = self._build()
            self.method.fit(model, self.benchmark.base, job)
            return model

        model, seconds = self._timed(fit, job)
        return Stored(model.state_dict(), {"seconds": seconds})

    def _adapt(self, episode: Episode, title: str) -> tuple[Predictor, float]:
        job = Job(title, episode.seed, self.runtime, self._entry(episode).checkpoints)
        return self._timed(lambda: self.method.adapt(self.model, episode.support, job), job)

    def _timed(self, work: Callable[[], T], job: Job) -> tuple[T, float]:
        started = time.perf_counter()
        with self.runtime.seeded(job.seed):
            result = work()
        self.runtime.synchronize()
        return result, time.perf_counter() - started + job.resumed_seconds
