"""A run that is configured and checked, but has trained nothing yet."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fsrs.data.catalogue import load_dataset
from fsrs.data.scenes import Dataset
from fsrs.errors import FsrsError, unknown
from fsrs.files import cache_root, require_writable
from fsrs.harness.classification import ClassificationBenchmark
from fsrs.harness.detection import DetectionBenchmark
from fsrs.harness.loop import evaluation_code
from fsrs.harness.options import RunOptions
from fsrs.harness.protocol import Benchmark
from fsrs.harness.records import record_name
from fsrs.methods.contract import RECIPES, Method
from fsrs.nn.runtime import Runtime
from fsrs.registry import METHODS

BENCHMARKS: dict[str, Callable[[Dataset, RunOptions], Benchmark]] = {
    "detection": DetectionBenchmark,
    "classification": ClassificationBenchmark,
}

type MethodClass = type[Method[Any, Any]]


@dataclass(frozen=True)
class Setup:
    """A method with its settings, and the benchmark that it is to meet.

    Attributes:
        changes: The settings that differ from the recipe's, as ``--set`` takes them.
    """

    options: RunOptions
    dataset: Dataset
    recipe: str
    method: Method[Any, Any]
    changes: str
    pretraining: str
    benchmark: Benchmark

    @property
    def variant(self) -> str | None:
        choices = (f"{key}={value}" for key, value in self.benchmark.variant.items())
        return " ".join([*choices, self.changes]).strip() or None

    @property
    def config(self) -> dict[str, Any]:
        return self.method.config.model_dump(mode="json") | dict(self.benchmark.variant)

    @cached_property
    def code(self) -> str:
        """A hash of the source that decides the scores."""
        return evaluation_code(self.method, self.benchmark)

    def record_paths(self) -> list[Path]:
        """Say where the records will be saved."""
        run = self.options.method, self.dataset.name, self.recipe, self.config, self.pretraining
        out = Path(self.options.out).expanduser()
        return [out / f"{record_name(*run, p.id, p.shots)}.json" for p in self.benchmark.protocols]


def load_method(name: str) -> MethodClass:
    """Import a registered method, if it keeps to the contract."""
    method = METHODS.load(name)
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise FsrsError(f"The method {name!r} must be a subclass of fsrs.methods.contract.Method.")
    lacking = [each for each in ("task", "config_class") if not hasattr(method, each)]
    if lacking := lacking + sorted(method.__abstractmethods__):
        raise FsrsError(f"The method {name!r} must define {', '.join(lacking)}.")
    return method


def require_runnable(method_class: MethodClass, recipe: str | None) -> None:
    """Refuse an unknown task or recipe. This needs no dataset, which may take long to get."""
    if method_class.task not in BENCHMARKS:
        raise unknown("task", method_class.task, BENCHMARKS)
    if recipe and recipe not in RECIPES:
        raise unknown("recipe", recipe, RECIPES)


def configure(
    method_class: MethodClass,
    recipe: str,
    dataset: str,
    settings: Mapping[str, Any],
    runtime: Runtime,
) -> tuple[Method[Any, Any], str]:
    """Create a method from a recipe and changes to it, and spell out those changes."""
    require_runnable(method_class, recipe)
    defaults = method_class.config_class().override(method_class.recipe(recipe, dataset))
    method = method_class(defaults.override(settings), runtime)
    return method, method.config.differences(defaults)


def set_up(
    options: RunOptions,
    method_class: MethodClass | None = None,
    dataset: Dataset | None = None,
    load: Callable[[str | Dataset, Path | None], Dataset] = load_dataset,
) -> Setup:
    """Read the data and draw the episodes, so that every mistake shows before training.

    Raises:
        FsrsError: If an option or the data is wrong.
    """
    method_class = method_class or load_method(options.method)
    require_runnable(method_class, options.recipe)
    settings = dict(options.settings)
    if options.backbone and settings.setdefault("backbone", options.backbone) != options.backbone:
        raise FsrsError("--backbone and --set backbone disagree. Give one of them.")
    runtime = Runtime.choose(options.device, options.precision)
    require_writable(cache_root(), "FSRS_CACHE")
    source = replace(dataset, name=options.dataset) if dataset else options.dataset
    dataset = load(source, options.data_dir)
    recipe = options.recipe or dataset.recipe
    method, changes = configure(method_class, recipe, dataset.name, settings, runtime)
    pretraining = method.pretraining()
    benchmark = BENCHMARKS[method.task](dataset, options)
    method.context = benchmark.context
    return Setup(options, dataset, recipe, method, changes, pretraining, benchmark)
