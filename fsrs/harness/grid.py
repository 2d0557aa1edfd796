"""A suite's TOML file, as the options of its runs."""

import math
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from fsrs.errors import FsrsError, unknown
from fsrs.files import read_text
from fsrs.harness.options import LISTS, RunOptions

MOST_CELLS = 10_000

_OPTIONS = [each.name for each in fields(RunOptions) if each.name != "out"]
_PLURALS = {f"{name}s": name for name in _OPTIONS} | {"categories": "category"}


@dataclass(frozen=True)
class Grid:
    """The runs of a suite, and its options for ``sbatch``."""

    runs: list[RunOptions]
    slurm: Mapping[str, Any]


def read_grid(path: Path, **fixed: Any) -> Grid:
    """Expand every list of alternatives. ``fixed`` options replace the file's.

    Raises:
        FsrsError: If the file is malformed, or has more than `MOST_CELLS` cells.
    """
    text, adapter = read_text(path), TypeAdapter(RunOptions)
    try:
        content = tomllib.loads(text)
        content.pop("title", None)
        slurm, blocks = content.pop("slurm", {}), content.pop("grid", [{}])
        if not (isinstance(slurm, dict) and _are_tables(blocks)):
            raise FsrsError("Write [slurm] with single brackets, and [[grid]] with double ones.")
        shared = _singular(content)
        runs: dict[str, RunOptions] = {}
        for block in map(_singular, blocks):
            for cell in _cells(shared, block, len(runs)):
                options = adapter.validate_python(cell | fixed)
                runs[repr(options)] = options
    except ValidationError as error:
        first = error.errors()[0]
        raise FsrsError(f"{path}: {first['loc'][0]}: {first['msg']}.") from error
    except (FsrsError, tomllib.TOMLDecodeError) as error:
        raise FsrsError(f"{path}: {error}") from error
    return Grid(list(runs.values()), slurm)


def _singular(table: Mapping[str, Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for key, value in table.items():
        name = _PLURALS.get(spelt := key.replace("-", "_"), spelt)
        if name not in _OPTIONS:
            raise unknown("key", key, [*_OPTIONS, "grid", "slurm", "title"])
        if name in named:
            raise FsrsError(f"{name} is given twice. Keep one.")
        named[name] = value
    return named


def _cells(shared: dict[str, Any], block: dict[str, Any], before: int) -> Iterator[dict[str, Any]]:
    axes = {name: _alternatives(name, value) for name, value in (shared | block).items()}
    axes.pop("settings", None)
    layers = [_alternatives("settings", each.get("settings", {})) for each in (shared, block)]
    if not all(map(_are_tables, layers)):
        raise FsrsError("settings must be a table, or a list of tables.")
    for outer, inner in product(*layers):
        settings = {k: _alternatives(k, v) for k, v in (_flat(outer) | _flat(inner)).items()}
        before += math.prod(map(len, [*axes.values(), *settings.values()]))
        if before > MOST_CELLS:
            raise FsrsError(f"The grid has over {MOST_CELLS} cells. Divide it.")
        for values, chosen in product(product(*axes.values()), product(*settings.values())):
            cell = dict(zip(axes, values, strict=True))
            yield cell | {"settings": dict(sorted(zip(settings, chosen, strict=True)))}


def _alternatives(name: str, value: Any) -> list[Any]:
    if value == [] and name not in LISTS:
        raise FsrsError(f"{name} is an empty list. Give it a value.")
    if name in LISTS:
        value = value if isinstance(value, list) else [value]
        return value if value and isinstance(value[0], list) else [value]
    return value if isinstance(value, list) else [value]


def _are_tables(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _flat(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
