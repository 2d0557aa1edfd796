"""Tables for the terminal. Cells are `Text`, so a user's names are never read as markup."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table
from rich.text import Text

from fsrs.errors import abridge

if TYPE_CHECKING:
    from fsrs.harness.records import Record

METRIC_TITLES = {
    "accuracy": "Accuracy, novel",
    "accuracy_all": "Accuracy, all classes",
    "nap": "nAP",
    "bap": "bAP",
    "ap50": "AP50 (11-point)",
    "coco_ap": "COCO AP",
    "coco_ap50": "COCO AP50",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "recall@100": "Recall@100",
    "recall@300": "Recall@300",
    "recall@1000": "Recall@1000",
}


def run_table(records: Sequence[Record]) -> Table:
    """Tabulate a run's records, one column for each K."""
    first = records[0]
    # A class can be large enough for the episodes of one K alone.
    keys = [
        key for each in records for key, metric in each.metrics.items() if metric.mean is not None
    ]
    titles = {key: METRIC_TITLES[key] for key in first.metrics if key in METRIC_TITLES}
    for key in keys:
        metric, _, name = key.partition("/")
        novel = name in first.protocol["novel"]
        if metric == "ap":
            titles[key] = f"AP {name}" + "*" * novel
        elif name and novel == (metric == "accuracy"):
            titles[key] = name + "*" * novel
    rows = [
        [title, *(each.metrics.get(key, "n/a") for each in records)]
        for key, title in titles.items()
    ]
    rows += [
        ["Params (M)", *(f"{each.cost.params / 1e6:.2f}" for each in records)],
        ["FPS", *(f"{each.cost.fps:.1f}" for each in records)],
        ["Latency (ms)", *(f"{each.cost.latency_ms:.1f}" for each in records)],
    ]
    table = _table(first.title, ["", *(f"K={each.protocol['shots']}" for each in records)], rows)
    table.caption = "* novel class. ± is a 95% interval over episodes, for one base training."
    return table


def survey_table(survey: Mapping[str, Any]) -> Table:
    """Tabulate a dataset's objects by class."""
    counts = {"Objects" if survey["boxes"] else "Images": survey["classes"]}
    title = f"{survey['name']}: {survey['images']} images"
    if survey["boxes"]:
        counts["In test set"] = survey["test_classes"]
        counts["Median side"] = {name: sides[1] for name, sides in survey["box_sides"].items()}
        title += f", {survey['test_images']} for testing"
    if survey["bands"][0] != "red":
        title += f", bands {' '.join(survey['bands'])}"
    rows = []
    for name in survey["classes"]:
        splits = [split for split, novel in survey["splits"].items() if name in novel]
        label = " / ".join(filter(None, [survey["categories"].get(name), name]))
        rows.append([label, *(each.get(name, "") for each in counts.values()), ", ".join(splits)])
    rows.append(["All", *(sum(each.values()) for each in list(counts.values())[:2])])
    table = _table(title, ["Class", *counts, "Novel in split"], rows)
    sizes = [f"{w}×{h}" for w, h in zip(survey["widths"], survey["heights"], strict=True)]
    lines = [f"Pixels: {' to '.join(dict.fromkeys(sizes[::2]))}."]
    if survey["duplicates"]:
        groups = abridge((" = ".join(ids) for ids in survey["duplicates"]), 10)
        lines.append(f"Identical images: {groups}")
    table.caption = Text("\n".join(lines))
    return table


def model_table(manifest: Any) -> Table:
    """Tabulate a model's manifest."""
    preprocessing = manifest.preprocessing
    rows = {
        "Method": manifest.method,
        "Classes": abridge(manifest.classes, 100),
        "Score threshold": manifest.threshold,
        "Bands": " ".join(preprocessing.bands) or "default",
        "Metres a pixel": preprocessing.resolution or "unknown",
        "Zoom": preprocessing.zoom,
    }
    return _table("", ["Model", ""], list(rows.items()), text_columns=2)


def prediction_table(result: Mapping[str, Any]) -> Table:
    """Tabulate the result of `fsrs.predict`."""
    title = f"Images: {result['images']}. Scores from {result['threshold']:g}."
    table = _table(title, ["Class", "Found"], result["classes"].items())
    if result["failed"]:
        table.caption = Text(f"Not used: {abridge(result['failed'], 20)}")
    return table


def score_table(scores: Mapping[str, Any]) -> Table:
    """Tabulate the result of `fsrs.score`."""
    values = [(title, scores[key]) for key, title in METRIC_TITLES.items() if key in scores]
    values += [(f"AP {name}", value) for name, value in scores["classes"].items()]
    rows = [[title, "n/a" if value is None else f"{value:.2f}"] for title, value in values]
    return _table(f"{scores['detections']} detections, {scores['images']} images", ["", "%"], rows)


def suite_table(cells: Sequence[Mapping[str, Any]]) -> Table:
    """Tabulate what became of a suite's cells."""
    rows = [
        [each["title"], ": ".join(filter(None, (each["status"], each["error"])))] for each in cells
    ]
    return _table("", ["Cell", "Status"], rows, text_columns=2)


def check_table(results: Mapping[str, Mapping[str, Any]]) -> Table:
    """Tabulate the result of `fsrs.check`."""
    rows = [[k, "passed" if v["passed"] else "FAILED", v["detail"]] for k, v in results.items()]
    return _table("", ["Check", "Result", "Rule"], rows, text_columns=3)


def pages_table(built: Mapping[str, Any]) -> Table:
    """Tabulate the result of `fsrs.leaderboard`."""
    rows = [
        [path, "out of date" if path in built["stale"] else "current"] for path in built["pages"]
    ]
    return _table(
        f"{built['records']} records on {built['boards']} boards", ["Page", "State"], rows, 2
    )


def plugin_table(available: Mapping[str, Mapping[str, str]]) -> Table:
    """Tabulate what is installed."""
    rows = [
        [kind.removesuffix("s"), name, summary]
        for kind, summaries in available.items()
        for name, summary in summaries.items()
    ]
    return _table("", ["Kind", "Name", "Summary"], rows, text_columns=3)


def _table(
    title: str, columns: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1
) -> Table:
    table = Table(title=Text(title), box=box.SIMPLE_HEAD, min_width=min(len(title), 70))
    for index, column in enumerate(columns):
        table.add_column(
            column, justify="left" if index < text_columns else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    return table
