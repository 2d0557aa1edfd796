"""A whole run: from options to saved records."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from fsrs.data.catalogue import load_dataset
from fsrs.data.scenes import Dataset
from fsrs.errors import FsrsError, unknown
from fsrs.files import cache_root, require_writable
from fsrs.harness.detection import DetectionBenchmark
from fsrs.harness.environment import environment
from fsrs.harness.loop import Loop
from fsrs.harness.options import RunOptions
from fsrs.harness.protocol import Benchmark, Outcome, Protocol
from fsrs.harness.records import Cost, Metric, Record
from fsrs.harness.timing import latencies
from fsrs.methods.contract import RECIPES, Method, Predictor
from fsrs.nn.runtime import Runtime
from fsrs.progress import bar, say
from fsrs.registry import METHODS

BENCHMARKS = {"detection": DetectionBenchmark}

Results = Sequence[tuple[Outcome, float]]
"""Each episode's outcome, with its seconds of adaptation."""


def run(options: RunOptions) -> list[Record]:
    """Train, evaluate and time a method; save and return one record for each K, ascending.

    Finished work comes from the cache, and interrupted work resumes.

    Raises:
        FsrsError: If an option or the data is wrong, or training diverges. No record is saved.
    """
    method_class: type[Method[Any, Any]] = METHODS.load(options.method)
    if method_class.task not in BENCHMARKS:
        raise unknown("task", method_class.task, BENCHMARKS)
    if options.recipe not in (None, *RECIPES):
        raise unknown("recipe", str(options.recipe), RECIPES)
    runtime = Runtime.choose(options.device, options.precision)
    dataset = load_dataset(options.dataset, options.data_dir)
    recipe = options.recipe or dataset.recipe
    method, variant = _configure(method_class, recipe, dataset, options, runtime)
    pretraining = method.pretraining()
    benchmark = BENCHMARKS[method.task](dataset, options)
    out = Path(options.out).expanduser()
    require_writable(cache_root(), "FSRS_CACHE")
    require_writable(out, "--out")
    software = environment(runtime)

    say(
        f"{options.method} on {dataset.name}: {recipe} recipe, pretraining {pretraining}, "
        f"{runtime.device} in {runtime.precision}."
    )
    for note in dict.fromkeys(note for each in benchmark.protocols for note in each.notes):
        say(note)
    loop = Loop(method, benchmark, options.seed)
    results = _evaluate(loop, benchmark)
    firsts = [protocol.episodes[0] for protocol in benchmark.protocols]
    predictors = [loop.predictor(episode, "Adapting for timing") for episode in firsts]
    times = latencies(loop, predictors, firsts[0].queries.scenes)

    records = []
    for protocol, done, predictor, latency in zip(
        benchmark.protocols, results, predictors, times, strict=True
    ):
        record = Record(
            method=options.method,
            dataset=dataset.name,
            task=method.task,
            transductive=method.transductive,
            recipe=recipe,
            variant=variant,
            pretraining=pretraining,
            protocol={"id": protocol.id, **protocol.fields},
            metrics=_metrics(done),
            cost=Cost(
                params=sum(each.numel() for each in predictor.parameters()),
                fps=1000 / latency,
                latency_ms=latency,
                fit_seconds=loop.fit_seconds,
                adapt_seconds=fmean(seconds for _, seconds in done),
            ),
            config=method.config.model_dump(mode="json"),
            environment=software,
            notes=[*dataset.notes, *protocol.notes, *_notes(done)],
            episodes=[{"id": e.id, "seed": e.seed, **e.manifest} for e in protocol.episodes],
        )
        record.save(out)
        _illustrate(loop, protocol, predictor, out / "pictures" / record.name)
        records.append(record)
    say(f"Records and pictures are in {out}.")
    return records


def _configure(
    method_class: type[Method[Any, Any]],
    recipe: str,
    dataset: Dataset,
    options: RunOptions,
    runtime: Runtime,
) -> tuple[Method[Any, Any], str | None]:
    """Create the method, and spell out how its settings differ from the recipe's."""
    settings = dict(options.settings)
    if options.backbone and settings.setdefault("backbone", options.backbone) != options.backbone:
        raise FsrsError("--backbone and --set backbone disagree. Give one of them.")
    defaults = method_class.config_class().override(method_class.recipe(recipe, dataset.name))
    config = defaults.override(settings)
    return method_class(config, runtime), config.differences(defaults) or None


def _evaluate(loop: Loop, benchmark: Benchmark) -> list[Results]:
    """Run every episode, and print each K's scores as it finishes."""
    episodes = [episode for protocol in benchmark.protocols for episode in protocol.episodes]
    finished = {episode.id for episode in episodes if loop.is_finished(episode)}
    results: list[Results] = []
    with bar("Episodes", len(episodes), len(finished)) as advance:
        for protocol in benchmark.protocols:
            done = []
            for number, episode in enumerate(protocol.episodes, 1):
                title = f"K={protocol.shots}, episode {number} of {len(protocol.episodes)}"
                done.append(loop.evaluate(episode, title, keep=number == 1))
                if episode.id not in finished:
                    advance(1)
            metrics = _metrics(done)
            scores = (f"{title} {metrics[key]}" for key, title in benchmark.headline.items())
            say(" ".join([f"K={protocol.shots}: {', '.join(scores)}.", *_notes(done)]))
            results.append(done)
    return results


def _metrics(results: Results) -> dict[str, Metric]:
    scores = [outcome.scores for outcome, _ in results]
    return {key: Metric.over([each[key] for each in scores]) for key in scores[0]}


def _notes(results: Results) -> list[str]:
    return list(dict.fromkeys(note for outcome, _ in results for note in outcome.notes))


def _illustrate(loop: Loop, protocol: Protocol, predictor: Predictor, folder: Path) -> None:
    episode = protocol.episodes[0]
    for query in loop.benchmark.to_illustrate(episode):
        (prediction,) = loop.predict(predictor, [episode.queries.scenes[query].picture])
        loop.benchmark.illustrate(episode, query, prediction, folder)
