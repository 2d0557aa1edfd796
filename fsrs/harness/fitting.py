"""A method with its fitted model: base training through the cache, encoding and adaptation."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn

from fsrs.batches import batches
from fsrs.data.feature_cache import FeatureCache
from fsrs.data.imagery import Picture, Pixels, decode_all
from fsrs.data.scenes import Examples
from fsrs.harness.cache import Entry
from fsrs.harness.environment import library_versions
from fsrs.harness.fingerprint import code_digest
from fsrs.methods.contract import Method, Predictor
from fsrs.nn.storage import Stored
from fsrs.nn.training import Curves, Job
from fsrs.seeds import digest

ENCODED_BYTES = 2**31
ENCODED_AT_ONCE = {"detection": 8, "classification": 64}


class Adapted(NamedTuple):
    """A predictor, with the time and the training curves of its adaptation."""

    predictor: Predictor
    seconds: float
    curves: dict[str, Curves]


def fit_key(method: Method[Any, Any], base: Examples, training: object, seed: int) -> str:
    """Hash all that decides a fitted model. ``training`` says how ``base`` is sampled."""
    identity = method.fit_identity()
    return digest(
        identity.code.__qualname__,
        code_digest(identity.code),
        identity.settings,
        method.pretraining(),
        base.digest(),
        base.own,
        method.context,
        training,
        seed,
        method.runtime.device.type,
        method.runtime.precision,
        library_versions(),
    )


def fit_base(method: Method[Any, Any], base: Examples, seed: int, entry: Entry) -> Stored:
    """Train on the base classes, unless the entry has the weights, ``seconds`` and ``curves``."""

    def compute() -> Stored:
        job = Job("Base training", seed, method.runtime, entry.checkpoints)

        def fit() -> nn.Module:
            model = method.runtime.place(method.build(base.classes))
            method.fit(model, base, job)
            return model

        model, seconds = _timed(fit, job)
        return Stored(model.state_dict(), {"seconds": seconds, "curves": job.curves})

    return entry.fetch(compute)


class Fitted:
    """A model built from stored weights, so that a cached fit is no different from a new one."""

    def __init__(
        self,
        method: Method[Any, Any],
        classes: Sequence[str],
        weights: Mapping[str, Tensor],
        seed: int,
    ) -> None:
        self.method = method
        self.runtime = method.runtime
        self.at_once = ENCODED_AT_ONCE[method.task]
        self.encoded = FeatureCache(ENCODED_BYTES)
        with self.runtime.seeded(seed):
            self.model = self.runtime.place(method.build(classes)).eval()
        self.model.load_state_dict(weights)

    def learn(self, support: Examples, seed: int, title: str, folder: Path | None) -> Adapted:
        """Adapt to some supports, with checkpoints in a folder if there is one."""
        job = Job(title, seed, self.runtime, folder, encode=self.encode)
        return Adapted(
            *_timed(lambda: self.method.adapt(self.model, support, job), job), job.curves
        )

    def encode(self, pictures: Sequence[Picture]) -> list[Any]:
        """Encode pictures, each once for all episodes while memory lasts."""

        def compute(new: Sequence[Picture]) -> Iterator[Any]:
            for batch in batches(new, self.at_once):
                yield from self.encode_afresh(decode_all(batch))

        return self.encoded.of(pictures, compute)

    def encode_afresh(self, images: Sequence[Pixels]) -> Sequence[Any]:
        """Encode decoded images, and keep nothing."""
        with self.runtime.inference():
            return self.method.encode(self.model, images)

    def apply(self, predictor: Predictor, queries: Sequence[Any]) -> Sequence[Any]:
        """Predict for encoded queries."""
        # A stochastic predictor must not depend on what ran before it.
        with self.runtime.inference(), self.runtime.seeded(0):
            return predictor(queries)


def _timed[T](work: Callable[[], T], job: Job) -> tuple[T, float]:
    started = time.perf_counter()
    with job.runtime.seeded(job.seed):
        result = work()
    job.runtime.synchronize()
    return result, time.perf_counter() - started + job.resumed_seconds
