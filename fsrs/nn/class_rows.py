"""Parameters that belong to classes, and follow their names when the classes change."""

import copy
from collections.abc import Sequence
from typing import Literal

import torch
from torch import nn


class ClassRows(nn.Module):
    """A ``weight`` of shape (classes, *shape).

    Args:
        classes: The name of each row.
        shape: The shape of one row.
        deviation: The spread of a random row.
        novel: Whether a new class starts from a random row or from the mean of the old ones.
    """

    def __init__(
        self,
        classes: Sequence[str],
        shape: tuple[int, ...],
        deviation: float,
        novel: Literal["random", "mean"] = "random",
    ) -> None:
        super().__init__()
        self.classes = tuple(classes)
        self.deviation = deviation
        self.novel = novel
        self.weight = nn.Parameter(torch.randn(len(classes), *shape) * deviation)

    def rename(self, classes: Sequence[str]) -> None:
        """Hold one row for each of ``classes``, keeping the rows of those already known."""
        old = self.weight.detach()
        known = dict(zip(self.classes, old, strict=True))
        for name in sorted(set(classes) - set(known)):
            random = torch.randn_like(old[0]) * self.deviation
            known[name] = old.mean(0) if self.novel == "mean" else random
        self.classes = tuple(classes)
        self.weight = nn.Parameter(torch.stack([known[name] for name in classes]))


def with_classes[M: nn.Module](model: M, classes: Sequence[str]) -> M:
    """Copy a network for another list of classes."""
    model = copy.deepcopy(model)
    for module in model.modules():
        if isinstance(module, ClassRows):
            module.rename(classes)
    return model
