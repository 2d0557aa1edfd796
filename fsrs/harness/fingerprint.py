"""A hash of the code behind a class, so that editing it retires its cached results."""

import ast
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fsrs.harness.environment import LIBRARIES, SOURCE_ROOT
from fsrs.seeds import digest


def code_digest(*classes: Any) -> str:
    """Hash the modules that define functions, classes and their bases, and their nearby imports.

    Nearby means fsrs, the same installed package or, outside ``site-packages``, the same source
    tree. Comments, docstrings and layout do not count, and `LIBRARIES` are known by their versions.
    Code without a file, such as a notebook's, hashes differently every time.
    """
    modules = {base.__module__ for each in classes for base in getattr(each, "__mro__", [each])}
    pending = []
    for name in sorted(modules):
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names or top in LIBRARIES:
            continue
        path = Path(getattr(sys.modules.get(name), "__file__", None) or "")
        if path.suffix != ".py" or not path.is_file():
            return uuid.uuid4().hex
        pending.append((name, path))
    trees: dict[str, str] = {}
    while pending:
        name, path = pending.pop()
        if name not in trees:
            tree = ast.parse(path.read_bytes())
            pending += _imports(tree, name, path)
            trees[name] = ast.dump(_without_docstrings(tree))
    return digest(trees)


def _imports(tree: ast.Module, module: str, path: Path) -> Iterator[tuple[str, Path]]:
    package = module.split(".") if path.name == "__init__.py" else module.split(".")[:-1]
    root = path.parents[len(package)]
    installed = root.name in ("site-packages", "dist-packages")
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = package[: len(package) - node.level + 1] if node.level else []
            parent += node.module.split(".") if node.module else []
            names = [parent, *([*parent, alias.name] for alias in node.names)]
        else:
            continue
        for parts in filter(None, names):
            if installed and parts[0] not in ("fsrs", module.partition(".")[0]):
                continue
            stem = (SOURCE_ROOT if parts[0] == "fsrs" else root).joinpath(*parts)
            for file in (stem.with_suffix(".py"), stem / "__init__.py"):
                if file.is_file():
                    yield ".".join(parts), file


def _without_docstrings(tree: ast.Module) -> ast.Module:
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [
                each
                for each in node.body
                if not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant))
            ]
    return tree
