"""The frozen features of ``dinov2-det``: a transformer's and a CNN's, on one grid."""

from collections.abc import Iterable
from itertools import pairwise

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from fsrs.data.windows import Tiling, even_spans
from fsrs.nn.backbone import Backbone
from fsrs.nn.frozen import Frozen
from fsrs.nn.tokens import Tokens

CNN_STRIDE = 16
WINDOW = Tiling(side=24, overlap=2)
"""The transformer attends within windows of this many cells, so its cost follows the area."""
WINDOWS_AT_ONCE = 8
MEASURED_CELLS = 40_000
SHRINKAGE = 0.1


class Reduction(nn.Module):
    """Keeps the principal components of cells, half whitened, at one length."""

    weight: Tensor
    bias: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.width = min(inputs, outputs)
        self.register_buffer("weight", torch.zeros(self.width, inputs))
        self.register_buffer("bias", torch.zeros(self.width))

    def measure(self, maps: Tensor, positional: int) -> None:
        """Fit to (n, rows, columns, inputs) maps, less the directions that tell a cell's place.

        A transformer's tokens carry their position in its window, which a head would learn.
        """
        maps = maps.cpu().flatten(1, 2)
        by_place = maps.mean(0, dtype=torch.float32)
        mean = by_place.mean(0)
        places = torch.linalg.svd(by_place - mean, full_matrices=False).Vh[:positional]
        cells = maps.flatten(0, 1)
        cells = cells[torch.randperm(len(cells))[:MEASURED_CELLS]].float() - mean
        cells -= cells @ places.T @ places
        variances, axes = torch.linalg.eigh(cells.T @ cells / len(cells))
        variances, axes = variances[-self.width :].clamp(min=1e-12), axes[:, -self.width :]
        self.weight.copy_((axes * (variances + SHRINKAGE * variances.mean()) ** -0.25).T)
        self.bias.copy_(-self.weight @ mean.to(self.weight))

    def forward(self, maps: Tensor) -> Tensor:
        reduced = functional.linear(maps, self.weight, self.bias)
        return functional.rms_norm(reduced, [self.width], eps=1e-12).bfloat16()


class TokenMaps(nn.Module):
    """Turns (n, 3, height, width) images into (n, rows, columns, width) bfloat16 maps.

    Attributes:
        stride: A cell's side in pixels. Images' sides are multiples of it.
        semantic: How many of the leading values are the transformer's.
    """

    def __init__(self, tokens: Tokens, cnn: Backbone | None, widths: tuple[int, int]) -> None:
        super().__init__()
        self.stride = tokens.patch
        self.tokens = Frozen(tokens)
        self.reductions = nn.ModuleList([Reduction(tokens.width, widths[0])])
        self.cnn = cnn and Frozen(cnn)
        if cnn:
            self.reductions.append(Reduction(4 * cnn.channels[0] + cnn.channels[1], widths[1]))
        self.semantic = min(tokens.width, widths[0])
        self.width = sum(len(each) for each in self.reductions.buffers() if each.dim() == 1)

    def load_weights(self, *weights: str) -> None:
        """Load the transformer's weights, and the CNN's."""
        for frozen, source in zip((self.tokens, self.cnn), weights, strict=True):
            if frozen:
                assert isinstance(frozen.net, Tokens | Backbone)
                frozen.net.load_weights(source)

    def measure(self, batches: Iterable[Tensor], positional: int) -> None:
        """Fit the reductions to some views."""
        raw = [torch.cat(each) for each in zip(*map(self._raw, batches), strict=True)]
        with torch.autocast(raw[0].device.type, enabled=False):
            for reduction, maps, count in zip(self.reductions, raw, (positional, 0), strict=False):
                assert isinstance(reduction, Reduction)
                reduction.measure(maps, count)

    def forward(self, images: Tensor) -> Tensor:
        pairs = zip(self.reductions, self._raw(images), strict=True)
        return torch.cat([reduce(maps) for reduce, maps in pairs], -1)

    def _raw(self, images: Tensor) -> list[Tensor]:
        maps = [self._windowed(images)]
        if self.cnn:
            size = [side * CNN_STRIDE for side in maps[0].shape[1:3]]
            fine, coarse = self.cnn(functional.interpolate(images.float(), size, mode="bilinear"))
            fine = rearrange(fine, "n c (h y) (w x) -> n h w (y x c)", y=2, x=2)
            maps.append(torch.cat([fine, rearrange(coarse, "n c h w -> n h w c")], -1))
        return maps

    def _windowed(self, images: Tensor) -> Tensor:
        """Run the transformer on overlapping windows, and join them midway."""
        step = self.stride
        rows, columns = (even_spans(side // step, WINDOW) for side in images.shape[2:])
        if len(rows) == len(columns) == 1:
            return self.tokens(images)[1]
        windows = torch.cat(
            [
                images[..., y.start * step : y.stop * step, x.start * step : x.stop * step]
                for y in rows
                for x in columns
            ]
        )
        tokens = torch.cat([self.tokens(each)[1] for each in windows.split(WINDOWS_AT_ONCE)])
        strips = tokens.unflatten(0, (len(rows), len(columns), -1))
        parts = [
            [window[:, y, x] for window, x in zip(strip, _own_parts(columns), strict=True)]
            for strip, y in zip(strips, _own_parts(rows), strict=True)
        ]
        return torch.cat([torch.cat(strip, 2) for strip in parts], 1)


def smooth(maps: Tensor, channels: int) -> Tensor:
    """Average each cell's leading channels with its neighbours': (n, cells, channels) units."""
    leading = functional.pad(maps[..., :channels].movedim(3, 1), (1, 1, 1, 1))
    pooled = functional.avg_pool2d(leading, 3, 1)
    return functional.normalize(pooled.movedim(1, 3).flatten(1, 2), dim=2)


def _own_parts(spans: list[range]) -> list[slice]:
    seams = [0, *((a.stop + b.start) // 2 for a, b in pairwise(spans)), spans[-1].stop]
    return [
        slice(a - s.start, b - s.start) for s, (a, b) in zip(spans, pairwise(seams), strict=True)
    ]
