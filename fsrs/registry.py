"""Methods, samplers and datasets, found through entry points and imported on first use."""

import ast
from collections import defaultdict
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fsrs.errors import FsrsError, unknown


@dataclass(frozen=True)
class Registry:
    """One entry-point group. Built-ins register exactly as plugins do."""

    kind: str

    def _entries(self) -> dict[str, list[EntryPoint]]:
        entries = defaultdict(list)
        for entry in entry_points(group=f"fsrs.{self.kind}s"):
            entries[entry.name].append(entry)
        return dict(sorted(entries.items()))

    def __contains__(self, name: str) -> bool:
        return name in self._entries()

    def summaries(self) -> dict[str, str]:
        """Map each name to the first line of its docstring, without importing it."""
        return {name: _summary(entries[0]) for name, entries in self._entries().items()}

    def load(self, name: str) -> Any:
        """Import the object of that name.

        Raises:
            FsrsError: If the name is unknown, registered twice or cannot be imported.
        """
        entries = self._entries()
        if not entries:
            raise FsrsError(f"No {self.kind} is registered. Install fsrs first: pip install -e .")
        if name not in entries:
            raise unknown(self.kind, name, entries)
        entry, *rivals = entries[name]
        if rivals:
            targets = " and ".join(each.value for each in entries[name])
            raise FsrsError(f"The {self.kind} {name!r} names both {targets}. Uninstall one.")
        try:
            return entry.load()
        except Exception as error:
            raise FsrsError(
                f"The {self.kind} {name!r} ({entry.value}) cannot be imported: {error!r}."
            ) from error


def _summary(entry: EntryPoint) -> str:
    try:
        spec = find_spec(entry.module)
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(entry.module)
        module = ast.parse(Path(spec.origin).read_bytes())
    except Exception as error:
        return f"Broken: {error!r}"
    for node in module.body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == entry.attr:
            return (ast.get_docstring(node) or "").partition("\n")[0]
    return ""


METHODS = Registry("method")
SAMPLERS = Registry("sampler")
DATASETS = Registry("dataset")


def available() -> dict[str, dict[str, str]]:
    """List the installed methods, samplers and datasets, each with a one-line summary."""
    return {f"{each.kind}s": each.summaries() for each in (METHODS, SAMPLERS, DATASETS)}
