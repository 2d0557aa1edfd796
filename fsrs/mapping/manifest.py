"""What a saved model's ``model.json`` says. docs/own-data.md describes the format."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from fsrs.data.forms import parse
from fsrs.data.scenes import Box
from fsrs.errors import FsrsError
from fsrs.files import read_json

FORMAT = 1
NAME = "model.json"
SAME_RESOLUTION = 1.05
"""Resolutions that differ by a smaller factor count as equal."""


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Values(_Frozen):
    """A classifier's input, where it takes a file's own values and not 8-bit RGB."""

    count: PositiveInt
    positions: tuple[NonNegativeInt, ...]
    type: str


class Preprocessing(_Frozen):
    """How an image is made to match the examples.

    Attributes:
        bands: The bands that the user named. None named: the likeliest.
        values: Set if the model takes a file's own values.
        resolution: The examples' metres a pixel, if known.
        zoom: The factor by which a detector enlarges images of that resolution.
        side: A detector's longest box after that, or a classifier's typical example, in pixels.
    """

    bands: tuple[str, ...] = ()
    values: Values | None = None
    resolution: PositiveFloat | None = None
    zoom: PositiveFloat = 1.0
    side: PositiveInt

    def zooms(self, ground: tuple[float, float] | None) -> tuple[float, float]:
        """Return the factors across and down, for an image of some metres a pixel."""
        ratios = [each / self.resolution for each in ground or () if self.resolution] or [1, 1]
        x, y = (r if max(r, 1 / r) > SAME_RESOLUTION else 1 for r in ratios)
        return self.zoom * x, self.zoom * y


class Part(_Frozen):
    """One adaptation of the fitted model.

    Attributes:
        classes: Its outputs.
        replaced: Those of them that a later part has learnt again.
        seed: The seed of its adaptation.
        examples: For a method that cannot restore a predictor: each stored image's labels, as a
            class, a box (none for a whole image) and a crowd flag.
        own: The classes of the user's own examples.
    """

    classes: tuple[str, ...]
    replaced: tuple[str, ...] = ()
    seed: int
    examples: list[list[tuple[str, Box | None, bool]]] | None = None
    own: tuple[str, ...]


class Manifest(_Frozen):
    """All of a model but its tensors."""

    format: Literal[1] = 1
    method: str
    task: Literal["detection", "classification"]
    classes: tuple[str, ...]
    threshold: Annotated[float, Field(ge=0, le=1)]
    preprocessing: Preprocessing
    pretraining: str
    config: dict[str, Any]
    base_classes: tuple[str, ...]
    bands: tuple[str, ...]
    ways: NonNegativeInt
    parts: Annotated[tuple[Part, ...], Field(min_length=1)]
    weights: Annotated[str, Field(pattern=r"^weights-[0-9a-f]{16}\.safetensors$")] | None = None

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        """Read the manifest in a model's folder."""
        path = folder / NAME
        if not path.is_file():
            raise FsrsError(f"{folder} is not a model: it has no {NAME}. Make one with fsrs fit.")
        content = read_json(path)
        version = content.get("format") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise FsrsError(f"{path} has format {version}, from a later fsrs. Upgrade fsrs-bench.")
        return parse(cls, content, path, "an fsrs model")
