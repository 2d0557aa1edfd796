"""The one loop: fit on base classes, adapt to an episode, predict its queries, score them."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fsrs.batches import batches
from fsrs.data.imagery import Picture, decode_all
from fsrs.data.stream import count_workers, stream
from fsrs.files import cache_root
from fsrs.harness.cache import Entry
from fsrs.harness.fingerprint import code_digest
from fsrs.harness.fitting import Adapted, Fitted, fit_base, fit_key
from fsrs.harness.protocol import Benchmark, Episode, Outcome
from fsrs.methods.contract import Method, Predictor
from fsrs.nn.storage import Stored
from fsrs.nn.training import Curves
from fsrs.progress import track
from fsrs.seeds import digest

type Result = tuple[Outcome, float]
"""An episode's outcome, with its seconds of adaptation."""


def evaluation_code(method: Method[Any, Any], benchmark: Benchmark) -> str:
    """Hash the source that trains and scores a method."""
    own = type(method)
    return digest(own.__qualname__, code_digest(own, type(benchmark), Loop), benchmark.training)


class Loop(Fitted):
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
        self.benchmark = benchmark
        self._cache = cache or cache_root()
        key = fit_key(method, benchmark.base, benchmark.training, seed)
        self._key = digest(key, evaluation_code(method, benchmark), method.config.flat())
        stored = fit_base(method, benchmark.base, seed, Entry(self._cache / "fits" / key))
        super().__init__(method, benchmark.base.classes, stored.tensors, seed)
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
        return self.learn(
            episode.support, episode.seed, title, checkpoints and checkpoints / episode.id
        )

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
            predictions.extend(self.apply(predictor, queries))
        return predictions

    def encode_ahead(self, episodes: Iterable[Episode]) -> None:
        """Encode the episodes' queries in full batches, until memory is nearly used up."""
        if self.benchmark.streams:
            return
        pictures = {s.picture.digest: s.picture for each in episodes for s in each.queries.scenes}
        for batch in track(batches(list(pictures.values()), self.at_once), "Encoding"):
            added = sum(each.nbytes for each in self.encode(batch))
            if added > self.encoded.free_bytes:
                break

    def _streamed(self, parts: Sequence[Sequence[Picture]]) -> Iterator[Sequence[Any]]:
        workers = count_workers() if len(parts) > 1 else 0
        return map(self.encode_afresh, stream(decode_all, parts, workers))

    def _entry(self, block: Sequence[Episode]) -> Entry:
        return Entry(self._cache / "episodes" / digest(self._key, [each.id for each in block]))
