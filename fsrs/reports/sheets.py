"""Rankings and quoted scores as tables of text, which every format then writes its own way."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

from fsrs.harness.records import Metric
from fsrs.reports.rankings import Board, Row

MISSING = "–"
EXPLANATION = (
    "Each table ranks methods that met the same episodes. Scores are percentages, and ± is a 95% "
    "interval. For one seed it is over episodes, and conditional on one base training; for several "
    "it is over the seeds' means. Behind is the paired difference from the leader, episode by "
    "episode or seed by seed. Speeds are shown only if they come from the hardware named."
)
QUOTED_EXPLANATION = (
    "These scores were not measured with fsrs. Their backbones, image splits and shots differ from "
    "those above, so they are never ranked beside them."
)


class Cell(NamedTuple):
    """What is shown, and the number that it sorts by, if any."""

    text: str
    value: float | None = None


@dataclass(frozen=True)
class Sheet:
    """A table. Its columns of text come first, after any rank."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    text_columns: range


def label(row: Row) -> str:
    """Name a row's method and its variant."""
    return row.record.method + (f" ({row.record.variant})" if row.record.variant else "")


def ranking_sheets(board: Board) -> list[Sheet]:
    """Tabulate each of a board's rankings."""
    entrants, shots = board.entrants(), list(board.rankings)
    latencies = {
        entrant: " / ".join(_number(own[k].latency_ms if k in own else None).text for k in shots)
        for entrant, own in entrants.items()
    }
    columns = [
        "Rank",
        "Method",
        "Recipe",
        "Pretraining",
        board.titles[0],
        "Behind",
        board.titles[1],
    ]
    columns += ["Params (M)", "FPS", f"Latency (ms) at K={'/'.join(map(str, shots))}"]
    sheets = []
    for k, rows in board.rankings.items():
        cells = [
            [
                Cell(str(row.rank), row.rank),
                *map(Cell, (label(row), row.record.recipe, row.record.pretraining)),
                *map(_metric, (row.score, row.behind, row.second)),
                _number(row.record.cost.params / 1e6),
                _number(row.latency_ms and 1000 / row.latency_ms),
                Cell(latencies[row.entrant], row.latency_ms),
            ]
            for row in rows
        ]
        protocols = " ".join(each.protocol["id"] for each in rows[0].records)
        sheets.append(Sheet(f"K={k}, protocol {protocols}", columns, cells, range(1, 4)))
    return sheets


def summary_sheet(board: Board) -> Sheet:
    """Tabulate a board as papers do: one row a method, one column for each K."""
    shots, rows = list(board.rankings), []
    for own in board.entrants().values():
        last = own[max(own)]
        rows.append(
            [
                *map(Cell, (label(last), last.record.recipe, last.record.pretraining)),
                *(_metric(own[k].score if k in own else None) for k in shots),
                _number(last.record.cost.params / 1e6),
                _number(last.latency_ms and 1000 / last.latency_ms),
            ]
        )
    columns = ["Method", "Recipe", "Pretraining", *(f"K={k}" for k in shots), "Params (M)", "FPS"]
    return Sheet(f"{board.titles[0]} on {board.title}", columns, rows, range(3))


def quoted_sheets() -> list[Sheet]:
    """Tabulate the scores that papers report, each under its source."""
    content = tomllib.loads(files("fsrs.reports").joinpath("quoted.toml").read_text("utf-8"))
    papers = content["papers"]
    return [
        Sheet(
            f"{table['title']}. Source: {papers[table['paper']]}, Table {table['table']}",
            ["Method", *(f"K={k}" for k in table["shots"])],
            [[Cell(name), *(_number(v, 2) for v in own)] for name, own in table["scores"].items()],
            range(1),
        )
        for table in content["quoted"]
    ]


def _metric(metric: Metric | None) -> Cell:
    return Cell(MISSING) if not metric or metric.mean is None else Cell(str(metric), metric.mean)


def _number(value: float | None, digits: int = 1) -> Cell:
    return Cell(MISSING) if value is None or value != value else Cell(f"{value:.{digits}f}", value)
