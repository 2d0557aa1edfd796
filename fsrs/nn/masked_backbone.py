"""A backbone that also takes images with a mask."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call

from fsrs.nn.backbone import Backbone


class MaskedBackbone(Backbone):
    """Images with a fourth channel have their own first convolution, and share all the rest."""

    def __init__(self, name: str, strides: Sequence[int]) -> None:
        super().__init__(name, strides)
        layers = self.net.named_modules()
        self.first = next(f"{key}.weight" for key, each in layers if isinstance(each, nn.Conv2d))
        self.stem = nn.Parameter(self._widened())

    def load_weights(self, weights: str) -> None:
        super().load_weights(weights)
        self.stem.data.copy_(self._widened())

    def outputs(self, images: Tensor) -> Sequence[Tensor]:
        if images.shape[1] == 3:
            return super().outputs(images)
        inputs = torch.cat([(images[:, :3] - self.mean) / self.deviation, images[:, 3:] / 255], 1)
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        return functional_call(self.net, {self.first: self.stem}, inputs)

    def _widened(self) -> Tensor:
        """Start from the shared first convolution, with the mask as one more colour."""
        kernel = self.net.get_parameter(self.first).detach()
        return torch.cat([kernel, kernel.mean(1, keepdim=True)], 1)
