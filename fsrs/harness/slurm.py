"""A suite's cells as Slurm jobs, through submitit."""

import shlex
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fsrs.errors import FsrsError, unknown
from fsrs.harness.cells import Cell
from fsrs.harness.loop import Loop
from fsrs.harness.options import RunOptions
from fsrs.harness.run import run
from fsrs.harness.setup import set_up
from fsrs.progress import bar, say

MOST_CPUS = 8
LONGEST = "1-00:00:00"
"""The time limit where the partition has none."""
MOST_REQUEUES = 100
POLL_SECONDS = (0.5, 30.0)
"""The first and the longest wait between two looks at the queue."""


@dataclass(frozen=True)
class Work:
    """One job. Its progress is in the cache, so that it resumes by simply starting again."""

    options: RunOptions
    fit_only: bool

    def __call__(self) -> None:
        if self.fit_only:
            setup = set_up(self.options)
            Loop(setup.method, setup.benchmark, self.options.seed)
        else:
            run(self.options)

    def checkpoint(self) -> Any:
        """Have submitit requeue the job when it is pre-empted or runs out of time."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


class Cluster:
    """A partition, with the options for its jobs and the folder for their logs."""

    def __init__(self, partition: str, options: Mapping[str, Any], folder: Path) -> None:
        if find_spec("submitit") is None:
            raise FsrsError("--slurm needs submitit: pip install 'fsrs-bench[slurm]'.")
        rows = [line.split("|") for line in _ask("sinfo", "--all", "--format=%R|%c|%l|%G")]
        row = next((each for each in rows if each[0] == partition), None)
        if row is None:
            raise unknown("partition", partition, {each[0] for each in rows})
        _, cpus, limit, resources = row
        self.folder = folder
        self.options: dict[str, Any] = {
            "partition": partition,
            "cpus-per-task": min(int(cpus.rstrip("+")), MOST_CPUS),
            "time": LONGEST if limit == "infinite" else limit,
            "requeue": True,
            "kill-on-invalid-dep": "yes",
        }
        given = {key.replace("_", "-"): value for key, value in options.items()}
        if "gpu" in resources and not any(key.startswith(("gpu", "gres")) for key in given):
            self.options["gres"] = "gpu:1"
        self.options |= given
        for key, value in self.options.items():
            if shlex.quote(key) != key or not str(value).isprintable():
                raise FsrsError(f"The sbatch option {key!r}={value!r} must be plain, on one line.")

    def run(self, cells: Sequence[Cell]) -> None:
        """Fit each base model in one job, run each cell in a job that follows it, and wait."""
        fits: dict[str | None, Any] = {}
        jobs = []
        for cell in cells:
            if cell.base not in fits:
                fits[cell.base] = self._submit(Work(cell.options, fit_only=True), {})
            after = {"dependency": f"afterok:{fits[cell.base].job_id}"}
            jobs.append(self._submit(Work(cell.options, fit_only=False), after))
        if jobs:
            say(
                f"Submitted {len(fits)} base models and {len(jobs)} cells; logs are in "
                f"{self.folder}. The jobs go on if this command is stopped."
            )
            _wait({job.job_id for job in jobs})
        for cell, job in zip(cells, jobs, strict=True):
            cell.status = "done" if cell.is_finished() else "failed"
            if cell.status == "failed":
                culprit = job if job.paths.stderr.exists() else fits[cell.base]
                lines = (culprit.stderr() or "").splitlines()
                last = next((x for x in reversed(lines) if x and not x.startswith("srun")), "")
                cell.error = f"Job {culprit.job_id} failed; see {culprit.paths.stderr}. {last}"

    def _submit(self, work: Work, extra: Mapping[str, str]) -> Any:
        from submitit import SlurmExecutor
        from submitit.core.utils import FailedJobError

        executor = SlurmExecutor(self.folder, max_num_timeout=MOST_REQUEUES)
        # submitit spells its own options with underscores, and these must replace them.
        options = {key.replace("-", "_"): v for key, v in (self.options | dict(extra)).items()}
        name = "fsrs-fit" if work.fit_only else "fsrs-episodes"
        executor.update_parameters(job_name=name, additional_parameters=options)
        try:
            return executor.submit(work)
        except FailedJobError as error:
            raise FsrsError(f"Slurm refused a job: {error}. Correct it with --sbatch.") from error


def _wait(jobs: set[str]) -> None:
    """Watch the queue itself: submitit asks ``sacct``, which a small cluster may lack."""
    pause = POLL_SECONDS[0]
    with bar("Cells", len(jobs)) as advance:
        while jobs:
            time.sleep(pause)
            pause = min(1.1 * pause, POLL_SECONDS[1])
            left = jobs.intersection(_ask("squeue", "--all", "--me", "--format=%i"))
            advance(len(jobs) - len(left))
            jobs = left


def _ask(*command: str) -> list[str]:
    try:
        answer = subprocess.run(
            [*command, "--noheader"], capture_output=True, text=True, check=True
        )
    except (OSError, subprocess.CalledProcessError) as error:
        reason = str(getattr(error, "stderr", error)).strip()
        raise FsrsError(f"Slurm's {command[0]} failed: {reason}. Use a login node.") from error
    return answer.stdout.split()
