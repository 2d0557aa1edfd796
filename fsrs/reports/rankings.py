"""From a folder of records to rankings, each on one set of episodes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from fsrs.harness.records import HEADLINES, Metric, Record
from fsrs.seeds import digest

RECALLS = (100, 300, 1000)

_PER_RUN = {"id", "seed", "shots", "left_out", "test_images", "split"}
"""Fields of a protocol that may differ within one board."""


@dataclass(frozen=True)
class Row:
    """One method and configuration in a ranking.

    Attributes:
        rank: Its place, from 1; equal scores share one.
        records: One for each of the ranking's seeds.
        score: The ranked metric.
        behind: The paired difference from the leader; None for the leader.
        second: The task's other headline metric.
        latency_ms: Measured on the board's hardware, or None.
        recall: Novel proposal recall at each of `RECALLS`, if the method has proposals.
    """

    rank: int
    records: Sequence[Record]
    score: Metric
    behind: Metric | None
    second: Metric
    latency_ms: float | None
    recall: Sequence[float | None]

    @property
    def record(self) -> Record:
        return self.records[0]

    @property
    def entrant(self) -> str:
        """Equal for the rows of one method and configuration."""
        return self.record.entrant


@dataclass(frozen=True)
class Board:
    """The rankings of one dataset, protocol and set of seeds, by K."""

    subject: str
    titles: tuple[str, str]
    seeds: tuple[int, ...]
    hardware: str
    rankings: Mapping[int, Sequence[Row]]

    @property
    def title(self) -> str:
        return f"{self.subject}, seed{'s' * (len(self.seeds) > 1)} {' '.join(map(str, self.seeds))}"

    def entrants(self) -> dict[str, dict[int, Row]]:
        """Group the rows by method and configuration, best at the largest K first."""
        entrants: dict[str, dict[int, Row]] = {}
        for shots, rows in reversed(list(self.rankings.items())):
            for row in rows:
                entrants[row.entrant] = {shots: row} | entrants.get(row.entrant, {})
        return entrants


def slim(record: Record) -> Record:
    """Drop what no ranking shows, so that thousands of records fit in memory."""
    kept = [*HEADLINES[record.task], *(f"novel_recall@{count}" for count in RECALLS)]
    metrics = {key: record.metrics[key] for key in kept if key in record.metrics}
    rest: dict[str, object] = {"episodes": [], "confusion": None, "training": None}
    return record.model_copy(update={"metrics": metrics, **rest})


def boards(records: Iterable[Record]) -> list[Board]:
    """Rank records, in an order that depends on their content alone."""
    families: dict[str, list[Record]] = defaultdict(list)
    homes: dict[object, str] = {}
    for record in sorted(records, key=lambda each: each.name):
        shared = {k: v for k, v in record.protocol.items() if k not in _PER_RUN and v}
        split = None if "novel" in shared else record.protocol.get("split")
        kind = record.dataset, record.task, record.transductive, record.protocol["episodes"]
        # Equal protocols meet, even if they were asked for in different words.
        family = homes.setdefault((kind, record.protocol["id"]), digest(kind, split, shared))
        families[family].append(record)
    found = [board for _, own in sorted(families.items()) for board in _boards(own)]
    return sorted(found, key=lambda board: (board.subject, -len(board.seeds), board.seeds))


def _boards(records: Sequence[Record]) -> Iterator[Board]:
    """Make a ranking for each set of protocols that some entrant has run, of all who have."""
    runs: dict[int, dict[str, dict[str, Record]]] = defaultdict(lambda: defaultdict(dict))
    for record in records:
        runs[record.protocol["shots"]][record.entrant][record.protocol["id"]] = record
    layers: dict[tuple[tuple[int, ...], int], dict[int, list[list[Record]]]] = defaultdict(dict)
    for shots, entrants in sorted(runs.items()):
        rivals: Counter[tuple[int, ...]] = Counter()
        for pool in sorted({pool for own in entrants.values() for pool in _pools(own.values())}):
            seeds, ids = zip(*pool, strict=True)
            present = (own for own in entrants.values() if all(each in own for each in ids))
            layers[seeds, rivals[seeds]][shots] = [[own[each] for each in ids] for own in present]
            rivals[seeds] += 1
    for (seeds, _), by_shots in layers.items():
        every = [record for rows in by_shots.values() for row in rows for record in row]
        hardware = Counter(record.hardware for record in every).most_common(1)[0][0]
        titles = HEADLINES[every[0].task]
        rankings = {shots: _rank(rows, hardware) for shots, rows in by_shots.items()}
        first, second = titles.values()
        yield Board(_subject(every[0]), (first, second), seeds, hardware, rankings)


def _pools(records: Iterable[Record]) -> list[tuple[tuple[int, str], ...]]:
    """Pool one entrant's seeds, unless a seed stands for two protocols."""
    protocols = sorted((each.protocol["seed"], each.protocol["id"]) for each in records)
    distinct = len({seed for seed, _ in protocols}) == len(protocols)
    return [tuple(protocols)] if distinct else [(each,) for each in protocols]


def _rank(entrants: Sequence[Sequence[Record]], hardware: str) -> list[Row]:
    ranked, second = HEADLINES[entrants[0][0].task]
    scored = [(pooled([each.metrics[ranked] for each in own]), own) for own in entrants]
    scored.sort(key=lambda pair: (pair[0].mean is None, -(pair[0].mean or 0)))
    rows: list[Row] = []
    for place, (score, own) in enumerate(scored, 1):
        pairs = zip(own, scored[0][1], strict=True)
        speeds = [each.cost.latency_ms for each in own if each.hardware == hardware]
        recalls = ([each.metrics.get(f"novel_recall@{n}") for each in own] for n in RECALLS)
        rows.append(
            Row(
                rank=rows[-1].rank if rows and rows[-1].score.mean == score.mean else place,
                records=own,
                score=score,
                behind=pooled([a.minus(b, ranked) for a, b in pairs]) if rows else None,
                second=pooled([each.metrics.get(second) for each in own]),
                latency_ms=fmean(speeds) if speeds else None,
                recall=[pooled(each).mean for each in recalls],
            )
        )
    return rows


def pooled(metrics: Sequence[Metric | None]) -> Metric:
    """Keep one seed's interval over episodes; for several, take it over the seeds' means."""
    if len(metrics) == 1 and metrics[0]:
        return metrics[0]
    return Metric.over([each.mean if each else None for each in metrics])


def _subject(record: Record) -> str:
    given = record.protocol.get
    novel = "novel: " + ", ".join(map(str, given("novel") or ["unnamed"]))
    parts = [
        record.dataset + (f" to {given('test_dataset')}" if given("test_dataset") else ""),
        f"split {given('split')}" if given("split") else not given("test_dataset") and novel,
        given("lists") and f"lists {given('lists')}",
        given("category"),
        given("bands") and "bands " + " ".join(given("bands") or ()),
        given("ways") and f"{given('ways')} ways",
        given("queries") and f"{given('queries')} queries",
        given("test_sampler") not in ("uniform", None) and f"{given('test_sampler')} episodes",
        given("episodes") and f"{given('episodes')} episodes",
        *(mark for mark in ("partial", "validation") if given(mark)),
        record.transductive and "transductive",
    ]
    return ", ".join(map(str, filter(None, parts)))
