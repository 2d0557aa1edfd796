"""The ``fsrs`` command. Each subcommand is a thin call of a function of the `fsrs` package."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, CycloptsError, Parameter
from rich.console import Console
from rich.table import Table

import fsrs
from fsrs.errors import FsrsError
from fsrs.harness.options import RunOptions
from fsrs.reports import tables

app = App(
    name="fsrs",
    help="A benchmark suite for few-shot learning in remote sensing.",
    version=lambda: version("fsrs-bench"),
    default_parameter=Parameter(negative=(), consume_multiple=True),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)

Json = Annotated[bool, Parameter(name="--json", help="Print JSON, and nothing else.")]


@app.command
def run(
    *,
    options: Annotated[RunOptions, Parameter(name="*")],
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    as_json: Json = False,
) -> None:
    """Train and evaluate a method, print a table and save records.

    Args:
        options: What to run.
        settings: Changes to the method's config, each as KEY=VALUE.
        as_json: Print JSON, and nothing else.
    """
    if malformed := [each for each in settings or () if "=" not in each]:
        raise FsrsError(f"--set takes KEY=VALUE, not {malformed[0]!r}.")
    options = replace(options, settings=dict(each.split("=", 1) for each in settings or ()))
    _show(lambda: fsrs.run(options), tables.run_table, as_json)


@app.command(name="list")
def list_(*, as_json: Json = False) -> None:
    """List the methods, samplers and datasets, plugins included."""
    _show(fsrs.available, tables.plugin_table, as_json)


@app.command
def data(dataset: str, *, data_dir: Path | None = None, as_json: Json = False) -> None:
    """Find or download a dataset, verify it and count it by class.

    Args:
        dataset: A dataset's name, a COCO file, class folders, or a known dataset's folder.
        data_dir: The folder of named datasets. Default: FSRS_DATA.
        as_json: Print JSON, and nothing else.
    """
    _show(lambda: fsrs.survey(dataset, data_dir), tables.survey_table, as_json)


@app.command
def score(*, truth: Path, detections: Path, as_json: Json = False) -> None:
    """Score COCO-format detections from any tool.

    Args:
        truth: A COCO annotation file.
        detections: A JSON list of objects with image_id, category_id, bbox and score.
        as_json: Print JSON, and nothing else.
    """
    _show(lambda: fsrs.score(truth, detections), tables.score_table, as_json)


def _show(compute: Callable[[], Any], tabulate: Callable[[Any], Table], as_json: bool) -> None:
    # Whatever a plugin or a library prints is progress, and must not mix with the result.
    with redirect_stdout(sys.stderr):
        result = compute()
    if as_json:
        print(json.dumps(result, indent=1, default=lambda record: record.model_dump(mode="json")))
    else:
        Console().print(tabulate(result))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for a user's mistake, 130 if interrupted."""
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except (FsrsError, CycloptsError, OSError) as error:
        print(f"fsrs: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("fsrs: interrupted. The same command resumes.", file=sys.stderr)
        return 130
    return 0
