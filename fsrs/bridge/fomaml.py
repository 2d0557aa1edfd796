"""FOMAML on a torchmeta ``MetaModule``."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from fsrs.errors import FsrsError
from fsrs.methods.classification.fomaml import FOMAML
from fsrs.methods.classification.gradient import Learner
from fsrs.nn.encoder import PIXELS


class MetaModuleFOMAML(FOMAML):
    """A subclass supplies the network. As in torchmeta, only its meta-parameters adapt."""

    @classmethod
    def recipe(cls, name: str, dataset: str) -> Mapping[str, Any]:
        return {**super().recipe(name, dataset), "backbone": PIXELS}

    @abstractmethod
    def network(self, bands: int, size: int, ways: int) -> Any:
        """Create a ``MetaModule`` from standardised (n, bands, size, size) images to logits."""

    def learner(self) -> Learner:
        if self.config.backbone != PIXELS:
            raise FsrsError("The MetaModule is the whole network. Leave out --backbone.")
        network = self.network(len(self.context.bands), self.config.size, self.context.ways)
        model = Learner(self.build_encoder(), network)
        meta = dict(network.meta_named_parameters("head"))
        model.adapted = [name for name in model.adapted if name in meta]
        return model
