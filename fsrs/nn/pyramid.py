"""The feature pyramid."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from fsrs.config import Config


class PyramidConfig(Config):
    """What keeps a short training on few examples well behaved."""

    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.25
    """The share of the backbone's channels that each training image loses."""
    normalize: bool = True
    """Give each output position zero mean and unit variance over its channels."""


class Pyramid(nn.Module):
    """Gives maps one width, and adds each coarser map to the next finer one (Lin et al., 2017)."""

    def __init__(self, config: PyramidConfig, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.dropout = nn.Dropout2d(config.dropout)
        self.lateral = nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels)
        self.smooth = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in channels)
        self.norm = (
            nn.LayerNorm(width, elementwise_affine=False) if config.normalize else nn.Identity()
        )
        for name, parameter in self.named_parameters():
            if name.endswith("weight"):
                nn.init.kaiming_uniform_(parameter, a=1)
            else:
                nn.init.zeros_(parameter)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        merged = [conv(self.dropout(each)) for conv, each in zip(self.lateral, maps, strict=True)]
        for level in reversed(range(len(merged) - 1)):
            coarser = functional.interpolate(merged[level + 1], merged[level].shape[2:])
            merged[level] = merged[level] + coarser
        outputs = (conv(each) for conv, each in zip(self.smooth, merged, strict=True))
        return [self.norm(each.movedim(1, 3)).movedim(3, 1) for each in outputs]
