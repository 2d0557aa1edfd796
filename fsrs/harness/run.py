"""A whole run: from options to saved records."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from fsrs.batches import batches
from fsrs.data.imagery import Picture
from fsrs.data.scenes import Dataset
from fsrs.files import require_writable
from fsrs.harness.environment import environment
from fsrs.harness.loop import Loop, Result
from fsrs.harness.options import RunOptions
from fsrs.harness.protocol import Benchmark
from fsrs.harness.records import Cost, Metric, Record
from fsrs.harness.setup import MethodClass, set_up
from fsrs.harness.timing import latencies
from fsrs.methods.contract import Predictor
from fsrs.nn.training import Curves
from fsrs.progress import bar, say


def run(
    options: RunOptions,
    *,
    method_class: MethodClass | None = None,
    dataset: Dataset | None = None,
) -> list[Record]:
    """Train, evaluate and time a method; save and return one record for each K, ascending.

    Finished work comes from the cache, and interrupted work resumes.

    Args:
        options: What to run.
        method_class: A method that is not installed as a plugin; ``options.method`` names it.
        dataset: A dataset in memory; ``options.dataset`` names it.

    Raises:
        FsrsError: If an option or the data is wrong, or training diverges. No record is saved.
    """
    setup = set_up(options, method_class, dataset)
    method, benchmark, runtime = setup.method, setup.benchmark, setup.method.runtime
    out = Path(options.out).expanduser()
    require_writable(out, "--out")
    software = environment(runtime) | {"code": setup.code}

    say(
        f"{options.method} on {setup.dataset.name}: {setup.recipe} recipe, "
        f"pretraining {setup.pretraining}, {runtime.device} in {runtime.precision}."
    )
    for note in dict.fromkeys(note for each in benchmark.protocols for note in each.notes):
        say(note)
    loop = Loop(method, benchmark, options.seed)
    results = _evaluate(loop, benchmark)
    firsts = [each.episodes[: benchmark.episodes_at_once] for each in benchmark.protocols]
    adapted = [loop.readapt(block, "Adapting for timing") for block in firsts]
    times = latencies(loop, [each.predictor for each in adapted], firsts[0][0].queries.scenes)

    records = []
    for protocol, done, (predictor, _, curves), latency in zip(
        benchmark.protocols, results, adapted, times, strict=True
    ):
        record = Record(
            method=options.method,
            dataset=setup.dataset.name,
            task=method.task,
            transductive=method.transductive,
            recipe=setup.recipe,
            variant=setup.variant,
            pretraining=setup.pretraining,
            protocol={"id": protocol.id, **protocol.fields},
            metrics=_metrics(done, benchmark),
            cost=Cost(
                params=sum(each.numel() for each in predictor.parameters()),
                fps=1000 / latency,
                latency_ms=latency,
                fit_seconds=loop.fit_seconds,
                adapt_seconds=fmean(seconds for _, seconds in done),
            ),
            config=setup.config,
            environment=software,
            notes=[*setup.dataset.notes, *protocol.notes, *_notes(done)],
            episodes=benchmark.manifests(protocol),
            training=_curves(base=loop.curves, adapt=curves) or None,
            confusion=_confusion(done) or None,
        )
        record.save(out)
        predict = partial(_predict_one, loop, predictor)
        benchmark.illustrate(protocol, record, predict, out / "pictures" / record.name)
        records.append(record)
    say(f"Records and pictures are in {out}.")
    return records


def _evaluate(loop: Loop, benchmark: Benchmark) -> list[list[Result]]:
    """Run every episode, and print each K's scores as it finishes."""
    plan = [batches(each.episodes, benchmark.episodes_at_once) for each in benchmark.protocols]
    blocks = [block for own in plan for block in own]
    pending = [episode for block in blocks if not loop.is_finished(block) for episode in block]
    loop.encode_ahead(pending)
    total, waiting = sum(map(len, blocks)), {episode.id for episode in pending}
    results = []
    with bar("Episodes", total, total - len(pending)) as advance:
        for protocol, own in zip(benchmark.protocols, plan, strict=True):
            done: list[Result] = []
            for block in own:
                title = f"K={protocol.shots}, episode {len(done) + 1} of {len(protocol.episodes)}"
                done += loop.evaluate(block, title, keep=not done)
                if block[0].id in waiting:
                    advance(len(block))
            metrics = _metrics(done, benchmark)
            scores = (f"{title} {metrics[key]}" for key, title in benchmark.headline.items())
            say(" ".join([f"K={protocol.shots}: {', '.join(scores)}.", *_notes(done)]))
            results.append(done)
    return results


def _metrics(results: Sequence[Result], benchmark: Benchmark) -> dict[str, Metric]:
    """Summarise each metric over the episodes that report it."""
    values: dict[str, list[float | None]] = {key: [] for key in benchmark.headline}
    for outcome, _ in results:
        for key, value in outcome.scores.items():
            values.setdefault(key, []).append(value)
    return {key: Metric.over(own or [None] * len(results)) for key, own in values.items()}


def _notes(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(note for outcome, _ in results for note in outcome.notes))


def _confusion(results: Sequence[Result]) -> dict[str, dict[str, dict[str, int]]]:
    matrices: dict[str, dict[str, dict[str, int]]] = {}
    totals: Counter[tuple[str, str, str]] = Counter()
    for outcome, _ in results:
        totals.update({(metric, true, given): n for metric, true, given, n in outcome.confusion})
    for (metric, true, given), count in sorted(totals.items()):
        matrices.setdefault(metric, {}).setdefault(true, {})[given] = count
    return matrices


def _curves(**stages: dict[str, Curves]) -> dict[str, Curves]:
    return {
        stage if len(own) == 1 else f"{stage} {name}": curves
        for stage, own in stages.items()
        for name, curves in own.items()
        if curves
    }


def _predict_one(loop: Loop, predictor: Predictor, picture: Picture) -> Any:
    return loop.predict(predictor, [picture])[0]
