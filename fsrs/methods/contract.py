"""What a method promises the harness. Detectors and classifiers share it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from torch import Tensor, nn

from fsrs.config import Config
from fsrs.data.imagery import RGB, Pixels
from fsrs.data.scenes import Examples
from fsrs.nn.runtime import Runtime
from fsrs.nn.training import Job

RECIPES = ("quick", "standard", "paper")


class Predictor(nn.Module, ABC):
    """A model adapted to one episode. Its parameters are the ones that a record counts."""

    @abstractmethod
    def forward(self, queries: Sequence[Any]) -> Sequence[Any]:
        """Predict for queries as `Method.encode` returned them.

        Returns:
            For each query, `Detections` from a detector, or one score for each class from a
            classifier. Both follow the order of the support's classes.
        """

    def saved(self) -> Mapping[str, Tensor] | None:
        """Return what `Method.restore` needs besides the fitted model.

        With None, a saved model holds its example images, and adapts again as it loads.
        """
        return None


class Context(NamedTuple):
    """What shapes a network: the images' bands and, for a classifier, an episode's ways."""

    bands: tuple[str, ...] = RGB
    ways: int = 0


@dataclass(frozen=True)
class Identity:
    """What decides a fitted model, besides its data, its seed and the runtime.

    Attributes:
        code: The class whose source, with all that it imports from its package, does the fitting.
        settings: JSON values.
    """

    code: type
    settings: Mapping[str, Any]


class Method[ConfigT: Config, ModelT: nn.Module](ABC):
    """A few-shot method: fit once on base classes, then adapt to each episode.

    The harness owns sampling, labels, scoring, timing and caching. It seeds torch before each
    call, and runs `encode` and the predictor without gradients at the runtime's precision.
    """

    task: ClassVar[Literal["detection", "classification"]]
    config_class: type[ConfigT]
    transductive: ClassVar[bool] = False
    """Whether a query's prediction may depend on the other queries."""
    threshold: ClassVar[float] = 0.5
    """The score from which a saved detector reports a box, by default."""
    context = Context()
    """Set by the harness before `build`."""

    def __init__(self, config: ConfigT, runtime: Runtime) -> None:
        self.config = config
        self.runtime = runtime

    @classmethod
    def recipe(cls, name: str, dataset: str) -> Mapping[str, Any]:
        """Return the settings in which one of `RECIPES` departs from the config's defaults."""
        return {}

    def pretraining(self) -> str:
        """Name the data that the starting weights have seen."""
        return "none"

    def fit_identity(self) -> Identity:
        """Say what `fit` depends on. Runs with equal identities share one fitted model."""
        return Identity(type(self), self.config.flat())

    @abstractmethod
    def build(self, classes: Sequence[str]) -> ModelT:
        """Create the untrained model. Its ``state_dict`` must hold all that `fit` learns."""

    @abstractmethod
    def fit(self, model: ModelT, base: Examples, job: Job) -> None:
        """Train a newly built model, in place, on the base classes.

        A classifier's ``base`` is a `Tasks`, which draws episodes with the run's sampler.
        """

    def encode(self, model: ModelT, images: Sequence[Pixels]) -> Sequence[Any]:
        """Compute what depends on one image alone, as an array or a tensor for each.

        The harness keeps the results, within a memory bound, for every episode. It encodes the
        queries itself; `adapt` can ask it for the supports through ``job.encode``.
        """
        return images

    @abstractmethod
    def adapt(self, model: ModelT, support: Examples, job: Job) -> Predictor:
        """Learn an episode's classes from its shots, leaving ``model`` unchanged."""

    def restore(
        self, model: ModelT, classes: Sequence[str], state: Mapping[str, Tensor]
    ) -> Predictor:
        """Rebuild a predictor from `Predictor.saved`, given its support's classes."""
        raise NotImplementedError
