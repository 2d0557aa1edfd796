"""Methods, samplers and datasets, found through entry points and imported on first use."""

import ast
from collections import defaultdict
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fsrs.errors import FsrsError, unknown

DISTRIBUTION = "fsrs-bench"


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
        """Map each name to the first line of its docstring, or to what is wrong with it.

        Only other distributions' objects are imported to find out: fsrs's own would load torch.
        """
        summaries = {}
        for name, (entry, *rivals) in self._entries().items():
            try:
                if rivals or not (entry.dist and entry.dist.name == DISTRIBUTION):
                    self.load(name)
                summaries[name] = _summary(entry)
            except FsrsError as error:
                summaries[name] = f"Broken: {error}"
        return summaries

    def names(self) -> list[str]:
        """List the registered names."""
        return list(self._entries())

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
        except (Exception, SystemExit) as error:
            raise FsrsError(
                f"The {self.kind} {name!r} ({entry.value}) cannot be imported: {error!r}."
            ) from error


def _summary(entry: EntryPoint) -> str:
    spec = find_spec(entry.module)
    if spec is None or not (spec.origin or "").endswith(".py"):
        return ""
    module = ast.parse(Path(str(spec.origin)).read_bytes())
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
