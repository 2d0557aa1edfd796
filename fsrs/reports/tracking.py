"""Records and leaderboards in Weights & Biases.

Runs are first written offline, and only then uploaded by a child process with a time limit. So no
network fault can hold up or lose a result, and an upload can be repeated.
"""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fsrs.errors import FsrsError
from fsrs.files import find, safe_name
from fsrs.harness.records import Record
from fsrs.progress import say, track
from fsrs.reports.formats import flat_rows
from fsrs.reports.plots import plots
from fsrs.reports.rankings import Board
from fsrs.seeds import digest

FOLDER = "wandb"
ANSWER_SECONDS = 3
UPLOAD_SECONDS = 60


def check_project(project: str) -> None:
    """Refuse a name that W&B would."""
    if not re.fullmatch(r"[^/\\#?%:]{1,128}", project):
        raise FsrsError(f"--wandb {project!r} must be 1 to 128 characters, with none of /\\#?%:")


def publish(
    records: Sequence[str | Path],
    project: str,
    boards: Sequence[Board] = (),
    out: Path | None = None,
) -> list[Path]:
    """Make a W&B run of each record, and one of any boards; upload them if W&B can be reached.

    A run's id follows from its scores, so publishing again adds no second run.

    Args:
        records: The paths of records. Their pictures are taken from beside them.
        project: The W&B project.
        boards: Leaderboards, whose tables and plots make one more run.
        out: Where that run is kept; a record's is kept beside the record.

    Returns:
        The folder of each offline run.
    """
    check_project(project)
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    runs = []
    for path in track(list(map(Path, records)), "Writing W&B runs"):
        record = Record.read(path)
        key = digest(record.name, {name: each.mean for name, each in record.metrics.items()})
        about = {"name": record.name, "group": record.title[:120], "job_type": record.task}
        pictures = find(path.parent / "pictures" / record.name, "*.jpg", "*.png")
        runs.append(
            _write(path.parent, project, key, about, partial(_log_record, record, pictures))
        )
    if boards and out:
        about = {"name": "leaderboard", "job_type": "leaderboard"}
        runs.append(
            _write(out, project, digest(flat_rows(boards)), about, partial(_log_boards, boards))
        )
    waiting = [each for each in runs if not _is_uploaded(each)]
    if waiting and (reason := _upload(waiting)):
        say(
            f"Not uploaded to W&B: {reason}. The runs are kept in {waiting[-1].parent}; the same "
            "command, or `fsrs leaderboard --wandb`, uploads them later."
        )
    return runs


def _write(
    beside: Path, project: str, key: str, about: dict[str, Any], log: Callable[[Any], None]
) -> Path:
    """Write an offline run, unless it is there. Its folder appears whole or not at all."""
    import wandb

    # `wandb sync` knows an offline run by this name.
    folder = beside / FOLDER / f"{safe_name(project)}-{digest(project)[:4]}" / f"offline-run-{key}"
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    settings = wandb.Settings(
        console="off",
        silent=True,
        host="fsrs",
        disable_git=True,
        save_code=False,
        x_disable_meta=True,
        x_disable_stats=True,
        x_save_requirements=False,
    )
    with TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        with wandb.init(
            project=project, id=key, dir=scratch, mode="offline", settings=settings,
            reinit="create_new", **about,
        ) as run:  # fmt: skip
            log(run)
        Path(run.dir).parent.rename(folder)
    return folder


def _log_record(record: Record, pictures: Sequence[Path], run: Any) -> None:
    import wandb

    run.config.update(
        record.model_dump(exclude={"metrics", "cost", "episodes", "confusion", "training"})
    )
    for stage, curves in (record.training or {}).items():
        run.define_metric(f"{stage}/*", step_metric=f"{stage}/step")
        for values in zip(*curves.values(), strict=True):
            run.log({f"{stage}/{name}": value for name, value in zip(curves, values, strict=True)})
    scores = {name: each.mean for name, each in record.metrics.items()}
    scores |= {f"ci95/{name}": each.ci95 for name, each in record.metrics.items()}
    scores |= {f"cost/{name}": value for name, value in record.cost}
    final: dict[str, Any] = {name: value for name, value in scores.items() if value is not None}
    if pictures:
        final["pictures"] = [wandb.Image(str(path), caption=path.stem) for path in pictures]
    run.log(final)


def _log_boards(boards: Sequence[Board], run: Any) -> None:
    import wandb

    for number, board in enumerate(boards, 1):
        rows = flat_rows([board])
        views: dict[str, Any] = {
            "table": wandb.Table(list(rows[0]), [list(row.values()) for row in rows])
        }
        for plot in plots(board):
            points = [[x, y, name] for name, own in plot.series.items() for x, y, _ in own]
            # A scatter plot has no field for a series, and a line needs two points.
            spec = "lineseries" if len(points) > len(plot.series) else "scatter"
            fields = {"step": plot.x, "lineVal": plot.y, "lineKey": "method"}
            views[safe_name(plot.title)] = wandb.plot_table(
                f"wandb/{spec}/v0",
                wandb.Table([plot.x, plot.y, "method"], points),
                fields if spec == "lineseries" else {"x": plot.x, "y": plot.y},
                {"title": f"{plot.title}: {board.title}", "xname": plot.x},
            )
        run.log({f"{number}_{safe_name(board.title[:40])}/{name}": v for name, v in views.items()})


def _is_uploaded(folder: Path) -> bool:
    return any(folder.glob("*.synced"))


def _upload(folders: Sequence[Path]) -> str | None:
    """Upload offline runs, or say why not."""
    import requests
    import wandb

    settings = wandb.setup().settings
    address = settings.base_url
    if settings.mode in ("offline", "dryrun", "disabled"):
        return f"its mode is {settings.mode}"
    if not (
        settings.api_key or settings.identity_token_file or requests.utils.get_netrc_auth(address)
    ):
        return "you are not logged in (run `wandb login`)"
    # With a service of its own, the child's retries end when it does.
    variables = {name: value for name, value in os.environ.items() if name != "WANDB_SERVICE"}
    try:
        requests.head(address, timeout=ANSWER_SECONDS)
        for folder in track(folders, "Uploading to W&B"):
            subprocess.run(
                [sys.executable, "-m", "wandb", "sync", str(folder.absolute())],
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=UPLOAD_SECONDS,
                check=True,
            )
            # The command can fail and still exit with 0.
            if not _is_uploaded(folder):
                return f"`wandb sync {folder}` failed"
    except (OSError, subprocess.SubprocessError) as error:
        return f"{address} did not take them ({type(error).__name__})"
    return None
