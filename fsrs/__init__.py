"""A benchmark suite for few-shot learning in remote sensing.

Each command has a function here. They are imported on first use, because torch is slow to load.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "FsrsError": "fsrs.errors",
    "Model": "fsrs.mapping.model",
    "RunOptions": "fsrs.harness.options",
    "available": "fsrs.registry",
    "check": "fsrs.harness.check",
    "fit": "fsrs.mapping.fit",
    "leaderboard": "fsrs.reports.leaderboard",
    "predict": "fsrs.mapping.apply",
    "publish": "fsrs.reports.tracking",
    "run": "fsrs.harness.run",
    "score": "fsrs.harness.score",
    "suite": "fsrs.harness.suite",
    "survey": "fsrs.data.survey",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fsrs' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
