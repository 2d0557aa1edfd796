"""A model of a user's classes: in memory, and as a folder of JSON and safetensors."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor
from torchvision.ops import nms

from fsrs.data.detections import Detections
from fsrs.data.imagery import ArrayPicture, Pixels
from fsrs.data.scenes import WHOLE, Examples, Object, Scene
from fsrs.errors import FsrsError
from fsrs.files import atomic, is_hidden, require_writable
from fsrs.harness.fitting import Fitted
from fsrs.harness.setup import load_method
from fsrs.mapping.manifest import NAME, Manifest, Part
from fsrs.methods.contract import Context, Predictor
from fsrs.nn.runtime import Runtime
from fsrs.nn.storage import detached, under
from fsrs.nn.training import DivergedError

SAME_OBJECT = 0.7
"""Of two classes' boxes that overlap by this IoU, only the likelier is kept."""


class Model:
    """A fitted method with its adaptations.

    Attributes:
        manifest: What ``model.json`` says.
        tensors: The fitted weights under ``base/``, and each part's state under its number.
    """

    def __init__(self, manifest: Manifest, tensors: Mapping[str, Tensor], runtime: Runtime) -> None:
        self.manifest, self.tensors = manifest, tensors
        method_class = load_method(manifest.method)
        method = method_class(method_class.config_class().override(manifest.config), runtime)
        method.context = Context(manifest.bands, manifest.ways)
        self.fitted = Fitted(method, manifest.base_classes, under(tensors, "base"), 0)
        self._predictors = [self._restore(*each) for each in enumerate(manifest.parts)]

    @classmethod
    def load(cls, folder: Path | str, device: str = "auto", precision: str = "auto") -> Model:
        """Open a saved model. It needs no dataset and no network."""
        folder = Path(folder).expanduser()
        folder = folder.parent if folder.name == NAME else folder
        manifest, runtime = Manifest.read(folder), Runtime.choose(device, precision)
        path = folder / str(manifest.weights)
        content = path.read_bytes() if path.is_file() else b""
        if _weights_name(content) != manifest.weights:
            raise FsrsError(f"{path} is missing or damaged. Copy the model's whole folder again.")
        try:
            return cls(manifest, load(content), runtime)
        except (SafetensorError, RuntimeError, LookupError, ValueError) as error:
            reason = " ".join(str(error).split())[:200]
            raise FsrsError(f"{path} does not fit {folder / NAME}: {reason}") from error

    def save(self, folder: Path | str) -> None:
        """Write the model. An earlier one in the folder stays whole until this one is."""
        folder = Path(folder).expanduser()
        require_replaceable(folder)
        content = save(detached(self.tensors))
        self.manifest = self.manifest.model_copy(update={"weights": _weights_name(content)})
        if folder.exists():
            return self._write(folder, content)
        with TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
            self._write(Path(scratch, "model"), content)
            Path(scratch, "model").rename(folder)

    def detect(self, image: Pixels, threshold: float) -> Detections:
        """Find the objects in one image, labelled by their index in the manifest's classes."""
        tables, capped = [], False
        for part, (found,) in zip(self.manifest.parts, self._outputs([image]), strict=True):
            labels = np.array([self.manifest.classes.index(name) for name in part.classes])
            current = ~np.isin(part.classes, part.replaced)
            table = replace(found, labels=labels[found.labels]).table()
            tables.append(table[current[found.labels] & (found.scores >= threshold)])
            capped |= found.capped and bool(found.scores.min() >= threshold)
        rows = torch.from_numpy(np.concatenate(tables).astype(float))
        kept = rows[nms(rows[:, :4], rows[:, 4], SAME_OBJECT)].numpy()
        return Detections.from_table(kept, capped=capped)

    def classify(self, images: Sequence[Pixels]) -> Tensor:
        """Return each image's probabilities for the manifest's classes."""
        (scores,) = self._outputs(images)
        stacked = torch.stack([torch.as_tensor(each) for each in scores]).float().cpu()
        if stacked.isnan().any():
            raise DivergedError("The classifier's scores are NaN. Check the images' values.")
        is_share = (stacked >= 0).all() and torch.allclose(stacked.sum(1), torch.ones(1), atol=1e-2)
        return stacked if is_share else stacked.softmax(1)

    def _outputs(self, images: Sequence[Pixels]) -> list[Sequence[Any]]:
        queries = self.fitted.encode_afresh(images)
        return [self.fitted.apply(each, queries) for each in self._predictors]

    def _restore(self, number: int, part: Part) -> Predictor:
        fitted, state = self.fitted, under(self.tensors, number)
        if part.examples is None:
            state = {name: each.to(fitted.runtime.device) for name, each in state.items()}
            with fitted.runtime.seeded(part.seed):
                return fitted.method.restore(fitted.model, part.classes, state)
        scenes = tuple(
            Scene(
                str(index),
                ArrayPicture(state[str(index)].numpy()),
                tuple(Object(name, box or WHOLE, crowd) for name, box, crowd in labels),
            )
            for index, labels in enumerate(part.examples)
        )
        support = Examples(part.classes, scenes, own=part.own)
        return fitted.learn(support, part.seed, "Adapting", None).predictor

    def _write(self, folder: Path, content: bytes) -> None:
        name = str(self.manifest.weights)
        with atomic(folder / name) as scratch:
            scratch.write_bytes(content)
        with atomic(folder / NAME) as scratch:
            scratch.write_text(self.manifest.model_dump_json(indent=1) + "\n", "utf-8")
        for old in folder.glob(f"weights-{'[0-9a-f]' * 16}.safetensors"):
            if old.name != name:
                old.unlink()


def learn_part(fitted: Fitted, support: Examples, seed: int) -> tuple[Part, Mapping[str, Tensor]]:
    """Adapt to some examples, and return what restores the predictor: if need be, themselves."""
    part = Part(classes=support.classes, seed=seed, own=support.own)
    state = fitted.learn(support, seed, "Learning the examples", None).predictor.saved()
    if state is not None:
        return part, state
    labels = [
        [(name, None if math.inf in box else box, crowd) for name, box, crowd in scene.objects]
        for scene in support.scenes
    ]
    pixels = {str(i): torch.tensor(each.picture.decode()) for i, each in enumerate(support.scenes)}
    return part.model_copy(update={"examples": labels}), pixels


def require_replaceable(folder: Path) -> None:
    """Refuse a place for a model that holds anything but an earlier model."""
    if folder.is_dir() and (folder / NAME).exists():
        Manifest.read(folder)
    elif folder.is_file() or any(
        not is_hidden(Path(each.name)) and not each.match("weights-*.safetensors")
        for each in folder.glob("*")
    ):
        raise FsrsError(f"{folder} exists, and is not a model. Give --out a new folder.")
    require_writable(folder if folder.exists() else folder.parent, "--out")


def _weights_name(content: bytes) -> str:
    return f"weights-{hashlib.sha256(content).hexdigest()[:16]}.safetensors"
