"""The ``fsrs`` command. Each subcommand is a thin call of a function of the `fsrs` package."""

import io
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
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
Settings = Annotated[list[str] | None, Parameter(name="--set")]


@app.command
def run(
    *,
    options: Annotated[RunOptions, Parameter(name="*")],
    settings: Settings = None,
    wandb: str | None = None,
    as_json: Json = False,
) -> None:
    """Train and evaluate a method, print a table and save records.

    Args:
        options: What to run.
        settings: Changes to the method's config, each as KEY=VALUE.
        wandb: Also log the records to this W&B project.
        as_json: Print JSON, and nothing else.
    """
    options = replace(options, settings=_pairs("--set", settings))
    publish = _publisher(wandb)
    records = _show(lambda: fsrs.run(options), tables.run_table, as_json)
    publish([options.out.expanduser() / f"{each.name}.json" for each in records])


@app.command
def suite(
    file: Path,
    *,
    out: Path = Path("results"),
    plan: bool = False,
    recipe: str | None = None,
    device: str | None = None,
    data_dir: Path | None = None,
    slurm: str | None = None,
    sbatch: list[str] | None = None,
    wandb: str | None = None,
    as_json: Json = False,
) -> int:
    """Run a TOML grid of runs, skipping finished cells. Exits with 1 if a cell fails.

    Args:
        file: The grid.
        out: The folder for records and pictures.
        plan: Show the plan, and run nothing.
        recipe: Replaces the file's recipe.
        device: Replaces the file's device.
        data_dir: The folder of named datasets. Default: FSRS_DATA.
        slurm: Run as jobs on this Slurm partition.
        sbatch: Options for those jobs, each as KEY=VALUE, such as mem=16G.
        wandb: Also log the records to this W&B project.
        as_json: Print JSON, and nothing else.
    """
    given = {"recipe": recipe, "device": device, "data_dir": data_dir}
    where = {"slurm": slurm, "sbatch": _pairs("--sbatch", sbatch), "out": out, "plan_only": plan}
    fixed, publish = {key: value for key, value in given.items() if value}, _publisher(wandb)
    cells = _show(lambda: fsrs.suite(file, **where, **fixed), tables.suite_table, as_json)
    publish([] if plan else [path for cell in cells for path in cell["records"]])
    return any(cell["error"] for cell in cells)


@app.command
def leaderboard(
    folder: Path = Path("results"),
    *,
    out: Path | None = None,
    csv: bool = False,
    latex: bool = False,
    check: bool = False,
    wandb: str | None = None,
    as_json: Json = False,
) -> int:
    """Rank records, and write leaderboard.md and leaderboard.html.

    Args:
        folder: Holds the records, at any depth.
        out: The folder for the pages. Default: the records' folder.
        csv: Also write leaderboard.csv.
        latex: Also write leaderboard.tex.
        check: Write nothing, and exit with 1 if the pages are out of date.
        wandb: Also publish the records, tables and plots to this W&B project.
        as_json: Print JSON, and nothing else.
    """
    build = partial(
        fsrs.leaderboard, folder, out=out, csv=csv, latex=latex, check=check, wandb=wandb
    )
    return bool(_show(build, tables.pages_table, as_json)["stale"])


@app.command
def check(
    method: str, *, settings: Settings = None, device: str = "cpu", as_json: Json = False
) -> int:
    """Test a method's conformance on the toy scenes. Exits with 1 if a check fails.

    Args:
        method: A method's name; see `fsrs list`.
        settings: Changes to the method's config, each as KEY=VALUE.
        device: cpu, cuda, cuda:N or mps.
        as_json: Print JSON, and nothing else.
    """
    changes = _pairs("--set", settings)
    results = _show(lambda: fsrs.check(method, changes, device), tables.check_table, as_json)
    return not all(each["passed"] for each in results.values())


@app.command(name="list")
def list_(*, as_json: Json = False) -> None:
    """List the methods, samplers and datasets, plugins included."""
    _show(fsrs.available, tables.plugin_table, as_json)


@app.command
def data(
    dataset: str,
    *,
    bands: list[str] | None = None,
    sheet: Path | None = None,
    data_dir: Path | None = None,
    as_json: Json = False,
) -> None:
    """Find or download a dataset, verify it, count it by class and draw a contact sheet.

    Args:
        dataset: A dataset's name, or a folder, a zip file or a label file.
        bands: The bands to read, by name or number.
        sheet: The .png or .jpg for the contact sheet. Default: one in the cache.
        data_dir: The folder of named datasets. Default: FSRS_DATA.
        as_json: Print JSON, and nothing else.
    """
    survey = partial(fsrs.survey, dataset, data_dir, bands=bands or (), sheet=sheet)
    _show(survey, tables.survey_table, as_json)


@app.command
def fit(
    *,
    examples: str,
    out: Path,
    method: str | None = None,
    base: str | None = None,
    bands: list[str] | None = None,
    backbone: str | None = None,
    recipe: str | None = None,
    settings: Settings = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    data_dir: Path | None = None,
    as_json: Json = False,
) -> None:
    """Make a model from a few labelled examples.

    Args:
        examples: Class folders, or images with COCO, Pascal VOC, YOLO, DOTA or GeoJSON labels.
        out: The folder for the model.
        method: A method's name; see `fsrs list`. Default: one that suits the labels.
        base: A dataset or an earlier model to build on. A detector keeps its classes too.
        bands: The bands to read, by name or number.
        backbone: A timm model name. Default: the recipe's.
        recipe: quick, standard or paper. Default: the base dataset's, or else standard.
        settings: Changes to the method's config, each as KEY=VALUE.
        seed: Seeds the training.
        device: auto, cpu, cuda, cuda:N or mps.
        precision: auto, bfloat16 or float32.
        data_dir: The folder of named datasets. Default: FSRS_DATA.
        as_json: Print JSON, and nothing else.
    """
    changes = ({"backbone": backbone} if backbone else {}) | _pairs("--set", settings)
    what = {"method": method, "base": base, "bands": bands or (), "recipe": recipe, "seed": seed}
    where = {"device": device, "precision": precision, "data_dir": data_dir}
    make = partial(fsrs.fit, examples, out, settings=changes, **what, **where)
    _show(lambda: make().manifest, tables.model_table, as_json)


@app.command
def predict(
    model: Path,
    *images: Path,
    out: Path,
    threshold: float | None = None,
    classes: list[str] | None = None,
    bands: list[str] | None = None,
    zoom: float | None = None,
    tile: int | None = None,
    preview: Path | None = None,
    device: str = "auto",
    precision: str = "auto",
    as_json: Json = False,
) -> int:
    """Apply a model to images of any size. Exits with 1 if some of them cannot be used.

    Args:
        model: The folder that `fsrs fit` wrote.
        images: Files, and folders that hold them at any depth.
        out: A .geojson, COCO .json or .csv file.
        threshold: The lowest score that is kept. Default: the model's.
        classes: The classes that are kept. Default: all.
        bands: The bands to read, by name or number. Default: those of the examples.
        zoom: Resize images by this factor, and not to the examples' ground resolution.
        tile: A tile's side in pixels. For a classifier, 0 labels each image whole.
        preview: A .png or .jpg of the first images with their boxes.
        device: auto, cpu, cuda, cuda:N or mps.
        precision: auto, bfloat16 or float32.
        as_json: Print JSON, and nothing else.
    """
    kept = {"threshold": threshold, "classes": classes or (), "preview": preview}
    read = {"bands": bands or (), "zoom": zoom, "tile": tile}
    apply = partial(fsrs.predict, model, images, out, device=device, precision=precision)
    return bool(_show(lambda: apply(**kept, **read), tables.prediction_table, as_json)["failed"])


@app.command
def score(*, truth: Path, detections: Path, as_json: Json = False) -> None:
    """Score COCO-format detections from any tool.

    Args:
        truth: A COCO annotation file.
        detections: A JSON list of objects with image_id, category_id, bbox and score.
        as_json: Print JSON, and nothing else.
    """
    _show(lambda: fsrs.score(truth, detections), tables.score_table, as_json)


def _pairs(option: str, texts: Sequence[str] | None) -> dict[str, str]:
    if malformed := [each for each in texts or () if "=" not in each]:
        raise FsrsError(f"{option} takes KEY=VALUE, not {malformed[0]!r}.")
    return dict(each.split("=", 1) for each in texts or ())


def _publisher(project: str | None) -> Callable[[Sequence[Path]], object]:
    """Check a W&B project's name now, and return what publishes records to it later."""
    if project is None:
        return lambda _: None
    fsrs.publish([], project)
    return partial(fsrs.publish, project=project)


def _show(compute: Callable[[], Any], tabulate: Callable[[Any], Table], as_json: bool) -> Any:
    # Whatever a plugin or a library prints is progress, and must not mix with the result.
    with redirect_stdout(sys.stderr):
        result = compute()
    if as_json:
        print(json.dumps(result, indent=1, default=lambda record: record.model_dump(mode="json")))
    else:
        Console().print(tabulate(result))
    sys.stdout.flush()
    return result


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its status: 1 for a failure, 2 for a mistake, 130 if stopped."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except (FsrsError, CycloptsError, OSError) as error:
        print(f"fsrs: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("fsrs: interrupted. Run the same command again: training resumes.", file=sys.stderr)
        return 130
