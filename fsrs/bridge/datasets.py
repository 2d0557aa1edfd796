"""torchmeta's datasets in the harness, and the harness's episodes in torchmeta's loaders."""

from collections import OrderedDict
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image
from torch.utils.data import TensorDataset
from torchmeta.utils.data import MetaDataset

from fsrs.data.catalogue import load_dataset
from fsrs.data.imagery import ArrayPicture, Pixels
from fsrs.data.scenes import WHOLE, Dataset, Examples, Object, Scene
from fsrs.errors import FsrsError, unknown
from fsrs.harness.classification import ClassificationBenchmark
from fsrs.harness.options import RunOptions
from fsrs.seeds import generator


def from_torchmeta(base: Any, novel: Any) -> Dataset:
    """Read two torchmeta datasets into memory, as the base and the novel classes of one.

    Each is a ``CombinationMetaDataset`` or a ``ClassDataset`` of PIL images, or of tensors from 0
    to 1. Only their images are used: the harness draws the episodes.
    """
    scenes: list[Scene] = []
    names: dict[str, list[str]] = {"base": [], "novel": []}
    for part, source in (("base", base), ("novel", novel)):
        classes = getattr(source, "dataset", source)
        for index in range(len(classes)):
            name, images = f"{part} {index}", classes[index]
            names[part].append(name)
            for number in range(len(images)):
                picture = ArrayPicture(_pixels(images[number][0]))
                scenes.append(Scene(f"{name}/{number}", picture, (Object(name, WHOLE),)))
    return Dataset(
        name="torchmeta",
        classes=(*names["base"], *names["novel"]),
        scenes=tuple(scenes),
        test=frozenset(),
        splits={"1": tuple(names["novel"])},
        boxes=False,
    )


def _pixels(image: Any) -> Pixels:
    if isinstance(image, Image.Image) and image.mode[0] not in "IF":
        return np.asarray(image.convert("RGB"))
    planes = isinstance(image, torch.Tensor) and image.ndim == 3 and len(image) in (1, 3)
    if not planes or image.min() < 0 or image.max() > 1:
        raise FsrsError(
            "A torchmeta dataset must give 8-bit PIL images, or grey or RGB tensors from 0 to 1. "
            "Remove any Normalize from its transform: methods standardise for themselves."
        )
    return (255 * image.expand(3, -1, -1)).round().byte().movedim(0, 2).contiguous().numpy()


class Episodes(MetaDataset):  # type: ignore[misc]
    """A benchmark's tasks, each as torchmeta's ``train`` and ``test`` sets."""

    def __init__(self, benchmark: ClassificationBenchmark, part: str, size: int) -> None:
        super().__init__(meta_split="train" if part == "base" else "test")
        self.benchmark = benchmark
        self.size = size

    def __len__(self) -> int:
        return self.benchmark.protocols[0].fields["episodes"]

    def __getitem__(self, index: int) -> OrderedDict[str, TensorDataset]:
        benchmark, index = self.benchmark, range(len(self))[index]
        protocol = benchmark.protocols[0]
        support, queries = protocol.episodes[index].support, protocol.episodes[index].queries
        if self.meta_train:
            rng = generator("torchmeta", benchmark.options.seed, index)
            support, queries = benchmark.base.draw(protocol.shots, benchmark.queries, rng)
        return OrderedDict(train=self._tensors(support), test=self._tensors(queries))

    def _tensors(self, examples: Examples) -> TensorDataset:
        pixels = np.stack([scene.picture.square(self.size) for scene in examples.scenes])
        images = torch.from_numpy(pixels).movedim(3, 1).contiguous()
        scaled = images / 255 if images.dtype == torch.uint8 else images
        return TensorDataset(scaled, torch.tensor(examples.labels()))


def to_torchmeta(
    dataset: str, part: Literal["base", "novel"], *, shots: int = 1, size: int = 84, **options: Any
) -> Episodes:
    """Offer a dataset's episodes to ``BatchMetaDataLoader``.

    Args:
        dataset: A dataset's name or path.
        part: ``base`` for training tasks, or ``novel`` for the harness's own test episodes.
        shots: K.
        size: The side that images are stretched to. RGB values run from 0 to 1.
        options: Fields of `RunOptions`, such as ``ways``, ``queries`` and ``sampler``.
    """
    if part not in ("base", "novel"):
        raise unknown("part", part, ("base", "novel"))
    chosen = RunOptions(method="", dataset=dataset, shots=[shots], **options)
    benchmark = ClassificationBenchmark(load_dataset(dataset, chosen.data_dir), chosen)
    return Episodes(benchmark, part, size)
