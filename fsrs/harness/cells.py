"""The cells of a suite: what each will run, and whether it has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache, partial
from pathlib import Path

from fsrs.data.catalogue import load_dataset
from fsrs.errors import FsrsError
from fsrs.harness.fitting import fit_key
from fsrs.harness.options import RunOptions
from fsrs.harness.records import Record
from fsrs.harness.setup import set_up
from fsrs.progress import track


@dataclass
class Cell:
    """One run of a suite, with all its values of K.

    Attributes:
        options: The run.
        status: ``pending``, ``skipped`` if it was finished already, ``done`` or ``failed``.
        error: Why it failed.
        base: Equal for cells that share a base model.
        code: The hash of the source that its records must come from.
        records: Where its records go.
    """

    options: RunOptions
    status: str = "pending"
    error: str | None = None
    base: str | None = None
    code: str | None = None
    records: Sequence[Path] = field(default_factory=list)

    @property
    def title(self) -> str:
        """The method, the dataset and every other option that is set."""
        options, plain = self.options, RunOptions(method="", dataset="")
        words = [f"{options.method} on {options.dataset}"]
        for name in (each.name for each in fields(options)):
            value = getattr(options, name)
            if name not in ("method", "dataset", "settings", "out", "data_dir", "device"):
                text = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
                words += [f"{name}={text}"] * (value != getattr(plain, name) and text != "")
        return " ".join([*words, *(f"{key}={value}" for key, value in options.settings.items())])

    def is_finished(self) -> bool:
        """Tell whether all its records are on disk, whole and made by the present code."""
        try:
            return all(Record.read(p).environment.get("code") == self.code for p in self.records)
        except FsrsError:
            return False

    def attempt(self, work: Callable[[], object]) -> None:
        """Do some work, and fail only this cell if a plugin, an option or the data is at fault."""
        try:
            work()
        except (Exception, SystemExit) as error:
            self.status = "failed"
            self.error = str(error) if isinstance(error, FsrsError) else repr(error)


def plan(runs: Sequence[RunOptions]) -> list[Cell]:
    """Set up every run, without training. Runs that would save the same records become one cell."""
    load = lru_cache(maxsize=2)(load_dataset)

    def prepare(cell: Cell) -> None:
        # The machine that plans need not have the device that runs.
        setup = set_up(replace(cell.options, device="cpu"), load=load)
        base, training = setup.benchmark.base, setup.benchmark.training
        cell.base = fit_key(setup.method, base, training, cell.options.seed)
        cell.code, cell.records = setup.code, setup.record_paths()
        cell.status = "skipped" if cell.is_finished() else "pending"

    cells: dict[object, Cell] = {}
    for cell in map(Cell, track(runs, "Planning")):
        cell.attempt(partial(prepare, cell))
        cells.setdefault(tuple(cell.records) or id(cell), cell)
    return list(cells.values())
