"""An optional bridge to torchmeta 1.8. Importing it makes torchmeta work on current torch."""

from fsrs.bridge import compatibility

compatibility.import_torchmeta()

from fsrs.bridge.datasets import from_torchmeta, to_torchmeta  # noqa: E402
from fsrs.bridge.fomaml import MetaModuleFOMAML  # noqa: E402

__all__ = ["MetaModuleFOMAML", "from_torchmeta", "to_torchmeta"]
