"""A grid of runs, here or on a Slurm cluster."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from fsrs.errors import FsrsError
from fsrs.files import require_writable
from fsrs.harness.cells import Cell, plan
from fsrs.harness.grid import read_grid
from fsrs.harness.run import run
from fsrs.harness.slurm import Cluster
from fsrs.progress import say


def suite(
    file: str | Path,
    *,
    out: str | Path = "results",
    plan_only: bool = False,
    slurm: str | None = None,
    sbatch: Mapping[str, Any] | None = None,
    **fixed: Any,
) -> list[dict[str, Any]]:
    """Show a suite's plan, then run the cells that have no records yet. A failure stops no other.

    Args:
        file: The TOML grid.
        out: The folder for records.
        plan_only: Stop after the plan.
        slurm: The partition to run on. Default: run here.
        sbatch: Options for ``sbatch``, on top of the file's.
        fixed: Fields of `RunOptions` that replace the file's, such as ``recipe``.

    Returns:
        For each cell: its ``title``, its ``status`` (done, skipped, failed or, in a plan, pending),
        any ``error``, and the paths of its ``records``.

    Raises:
        FsrsError: If the file is malformed, or the cluster cannot be used.
    """
    if sbatch and not slurm:
        raise FsrsError("--sbatch needs --slurm PARTITION.")
    out = Path(out).expanduser()
    grid = read_grid(Path(file).expanduser(), out=out, **fixed)
    cluster = Cluster(slurm, {**grid.slurm, **(sbatch or {})}, out / "slurm") if slurm else None
    cells = plan(grid.runs)
    _show(cells)
    pending = [] if plan_only else [cell for cell in cells if cell.status == "pending"]
    if pending:
        require_writable(out, "--out")
    if cluster:
        cluster.run(pending)
    for number, cell in enumerate([] if cluster else pending, 1):
        say(f"Cell {number} of {len(pending)}: {cell.title}")
        cell.status = "done"
        cell.attempt(partial(run, cell.options))
        if cell.error:
            say(f"Failed: {cell.error}")
    return [
        {
            "title": cell.title,
            "status": cell.status,
            "error": cell.error,
            "records": [] if cell.error else list(map(str, cell.records)),
        }
        for cell in cells
    ]


def _show(cells: Sequence[Cell]) -> None:
    counts = Counter(cell.status for cell in cells)
    bases = list(dict.fromkeys(cell.base for cell in cells if cell.status == "pending"))
    say(
        f"Plan: {len(cells)} cells; {counts['pending']} to run on {len(bases)} base models, "
        f"{counts['skipped']} finished, {counts['failed']} impossible."
    )
    for cell in cells:
        state = (
            f"run, base {bases.index(cell.base) + 1}" if cell.status == "pending" else "finished"
        )
        say(
            f"  impossible: {cell.title}: {cell.error}"
            if cell.error
            else f"  {state}: {cell.title}"
        )
