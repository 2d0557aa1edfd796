"""The one loop: fit on base classes, adapt to an episode, predict its queries, score them."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from cachetools import LRUCache

from fsrs.batches import batches
from fsrs.data.imagery import Picture, decode_all
from fsrs.data.stream import count_workers, stream
from fsrs.files import cache_root
from fsrs.harness.cache import Entry
from fsrs.harness.environment import library_versions
from fsrs.harness.fingerprint import code_digest
from fsrs.harness.protocol import Benchmark, Episode, Outcome
from fsrs.methods.contract import Method, Predictor
from fsrs.nn.storage import Stored
from fsrs.nn.training import Curves, Job
from fsrs.progress import track
from fsrs.seeds import digest

T = TypeVar("T")

ENCODED_BYTES = 2**29
ENCODED_AT_ONCE = 64

Result = tuple[Outcome, float]
"""An episode's outcome, with its seconds of adaptation."""


class Adapted(NamedTuple):
    """A predictor, with the time and the training curves of its adaptation."""

    predictor: Predictor
    seconds: float
    curves: dict[str, Curves]


def fit_key(method: Method[Any, Any], benchmark: Benchmark, seed: int) -> str:
    """Hash all that decides a fitted model."""
    identity = method.fit_identity()
    return digest(
        identity.code.__qualname__,
        code_digest(identity.code),
        identity.settings,
        method.pretraining(),
        benchmark.base.digest(),
        benchmark.context,
        benchmark.training,
        seed,
        method.runtime.device.type,
        method.runtime.precision,
        library_versions(),
    )


def evaluation_code(method: Method[Any, Any], benchmark: Benchmark) -> str:
    """Hash the source that trains and scores a method."""
    own = type(method)
    return digest(own.__qualname__, code_digest(own, type(benchmark), Loop), benchmark.training)


class Loop:
    """A method fitted to a benchmark's base classes, now or from the cache.

    Episodes are cached in blocks: one slow episode, or many quick ones.

    Attributes:
        model: The fitted model.
        fit_seconds: How long it took to fit, whenever that was.
        curves: The losses of that training.
    """

    def __init__(
        self, method: Method[Any, Any], benchmark: Benchmark, seed: int, cache: Path | None = None
    ) -> None:
        self.method = method
        self.benchmark = benchmark
        self.runtime = runtime = method.runtime
        self._cache = cache or cache_root()
        self._encoded: LRUCache[str, Any] = LRUCache(ENCODED_BYTES, lambda each: each.nbytes)

        method.context = benchmark.context
        key = fit_key(method, benchmark, seed)
        self._key = digest(key, evaluation_code(method, benchmark), method.config.flat())
        entry = Entry(self._cache / "fits" / key)
        stored = entry.fetch(
            lambda: self._fit(Job("Base training", seed, runtime, entry.checkpoints))
        )
        # Even a new fit goes through its stored state, so that a cached one is no different.
        with runtime.seeded(seed):
            self.model = self._build().eval()
        self.model.load_state_dict(stored.tensors)
        self.fit_seconds: float = stored.facts["seconds"]
        self.curves: dict[str, Curves] = stored.facts["curves"]

    def is_finished(self, block: Sequence[Episode]) -> bool:
        """Tell whether the cache holds a block's results."""
        return self._entry(block).result.exists()

    def evaluate(self, block: Sequence[Episode], title: str, *, keep: bool) -> list[Result]:
        """Adapt to each episode of a block, predict its queries and score them.

        With ``keep``, trained weights stay in the cache, and `readapt` trains nothing.
        """
        entry = self._entry(block)

        def compute() -> Stored:
            results = []
            for episode in block:
                predictor, seconds, _ = self.adapt(episode, title, entry.checkpoints)
                results.append((vars(self.score(episode, predictor)), seconds))
            return Stored({}, {"results": results})

        results = entry.fetch(compute, tidy=not keep).facts["results"]
        return [(Outcome(**outcome), seconds) for outcome, seconds in results]

    def readapt(self, block: Sequence[Episode], title: str) -> Adapted:
        """Adapt to a block's first episode, from its checkpoints where they exist."""
        entry = self._entry(block)
        with entry.locked():
            return self.adapt(block[0], title, entry.checkpoints)

    def adapt(self, episode: Episode, title: str, checkpoints: Path | None = None) -> Adapted:
        """Adapt the fitted model to an episode's supports."""
        folder = checkpoints and checkpoints / episode.id
        job = Job(title, episode.seed, self.runtime, folder, encode=self.encode)
        timed = self._timed(lambda: self.method.adapt(self.model, episode.support, job), job)
        return Adapted(*timed, job.curves)

    def score(self, episode: Episode, predictor: Predictor) -> Outcome:
        """Predict an episode's queries, and score the predictions."""
        pictures = [scene.picture for scene in episode.queries.scenes]
        return self.benchmark.score(episode, self.predict(predictor, pictures))

    def predict(self, predictor: Predictor, pictures: Sequence[Picture]) -> list[Any]:
        """Predict for unlabelled pictures."""
        size = len(pictures) if self.method.transductive else self.benchmark.queries_at_once
        predictions: list[Any] = []
        parts = batches(pictures, size)
        encoded = self._streamed(parts) if self.benchmark.streams else map(self.encode, parts)
        for _, queries in zip(track(parts, "Predicting"), encoded, strict=True):
            # A stochastic predictor must not depend on what ran before it.
            with self.runtime.inference(), self.runtime.seeded(0):
                predictions.extend(predictor(queries))
        return predictions

    def encode(self, pictures: Sequence[Picture]) -> list[Any]:
        """Encode pictures, each once for all episodes while memory lasts."""
        digests = [each.digest for each in pictures]
        known = {key: self._encoded.get(key) for key in digests}
        new = {key: each for key, each in zip(digests, pictures, strict=True) if known[key] is None}
        for batch in batches(list(new.values()), self._encoded_at_once):
            with self.runtime.inference():
                encoded = self.method.encode(self.model, decode_all(batch))
            for picture, features in zip(batch, encoded, strict=True):
                known[picture.digest] = features
                if features.nbytes <= ENCODED_BYTES:
                    self._encoded[picture.digest] = features
        return [known[key] for key in digests]

    def encode_ahead(self, episodes: Iterable[Episode]) -> None:
        """Encode the episodes' queries in full batches, until memory is nearly used up."""
        if self.benchmark.streams:
            return
        pictures = {s.picture.digest: s.picture for each in episodes for s in each.queries.scenes}
        for batch in track(batches(list(pictures.values()), self._encoded_at_once), "Encoding"):
            added = sum(each.nbytes for each in self.encode(batch))
            if self._encoded.currsize + added > ENCODED_BYTES:
                break

    def _streamed(self, parts: Sequence[Sequence[Picture]]) -> Iterator[Sequence[Any]]:
        for images in stream(decode_all, parts, count_workers() if len(parts) > 1 else 0):
            with self.runtime.inference():
                encoded = self.method.encode(self.model, images)
            yield encoded

    @property
    def _encoded_at_once(self) -> int:
        return min(self.benchmark.queries_at_once, ENCODED_AT_ONCE)

    def _entry(self, block: Sequence[Episode]) -> Entry:
        return Entry(self._cache / "episodes" / digest(self._key, [each.id for each in block]))

    def _build(self) -> torch.nn.Module:
        return self.runtime.place(self.method.build(self.benchmark.base.classes))

    def _fit(self, job: Job) -> Stored:
        def fit() -> torch.nn.Module:
            model = self._build()
            self.method.fit(model, self.benchmark.base, job)
            return model

        model, seconds = self._timed(fit, job)
        return Stored(model.state_dict(), {"seconds": seconds, "curves": job.curves})

    def _timed(self, work: Callable[[], T], job: Job) -> tuple[T, float]:
        started = time.perf_counter()
        with self.runtime.seeded(job.seed):
            result = work()
        self.runtime.synchronize()
        return result, time.perf_counter() - started + job.resumed_seconds
