"""The frozen features of a stage's views, with what each cell is to learn."""

from collections.abc import Iterable, Iterator
from itertools import batched

import torch
from torch import Tensor

from fsrs.nn.boxes import UNUSED
from fsrs.nn.dense_head import Targets, assign, cell_boxes
from fsrs.nn.runtime import Runtime
from fsrs.nn.token_maps import TokenMaps, smooth
from fsrs.progress import bar
from fsrs.samplers.levels import View

AT_ONCE = 16
PART = 256


def in_batches(views: Iterable[View]) -> Iterator[tuple[View, ...]]:
    """Take views a batch at a time, without holding the others."""
    return batched(views, AT_ONCE, strict=False)


class ViewBank:
    """Views, encoded once.

    Attributes:
        maps: (views, side, side, width) features.
        cells: The reference box of each cell.
        targets: Each cell's target.
        weights: (views, cells, classes), false where a class's score is not taught.
    """

    def __init__(
        self,
        features: TokenMaps,
        views: Iterable[View],
        shape: tuple[int, int, int],
        runtime: Runtime,
    ) -> None:
        """Take the most views, their side in cells and the classes as ``shape``."""
        count, side, classes = shape
        device, stride = runtime.device, features.stride
        cells = cell_boxes(side, side, stride, torch.device("cpu"))
        maps = torch.empty(count, side, side, features.width, dtype=torch.bfloat16, device=device)
        targets: list[Targets] = []
        with bar("Encoding views", count) as advance:
            for batch in in_batches(views):
                with runtime.inference():
                    images = runtime.batch([each.crop.pixels for each in batch])
                    maps[len(targets) : len(targets) + len(batch)] = features(images)
                for each, sides in batch:
                    boxes, labels = torch.tensor(each.boxes).float(), torch.tensor(each.labels)
                    targets.append(assign(cells, stride, boxes, labels, sides))
                advance(len(batch))
        self.maps, self.cells = maps[: len(targets)], cells.to(device)
        self.targets = Targets(
            *(torch.stack(each).to(device) for each in zip(*targets, strict=True))
        )
        self.weights = (self.targets.labels != UNUSED)[..., None].repeat(1, 1, classes)

    def prototype(self, label: int, channels: int) -> Tensor:
        """Return the vector whose product with `smooth` cells is 1 at a class's median positive."""
        positive = self.targets.labels == label
        views = positive.any(1).nonzero()[:, 0].split(PART)
        cells = torch.cat([smooth(self.maps[each], channels)[positive[each]] for each in views])
        mean = cells.float().mean(0)
        return mean / (cells.float() @ mean).median() if len(cells) else mean.nan_to_num()

    def spare_lookalikes(self, label: int, prototype: Tensor, least: float) -> None:
        """Stop teaching that unlabelled cells which resemble a class are background.

        A user's images, like an episode's, can hold objects that no one has labelled.
        """
        parts = (smooth(each, len(prototype)).float() @ prototype for each in self.maps.split(PART))
        suspect = (torch.cat(list(parts)) > least) & ~self.targets.known
        self.weights[..., label] &= ~suspect | (self.targets.labels == label)
