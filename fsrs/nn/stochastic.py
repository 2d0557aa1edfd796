"""Noise that stays on at test time, without making one image depend on another."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Noise(nn.Module):
    """Multiplies (n, 1 or passes, ...) values by a random mask for each of several passes.

    Training draws new masks for every image. Evaluation gives all images the same fixed masks,
    so an image's output depends on that image alone, and can be computed once.
    """

    def __init__(self, rate: float, passes: int, seed: int) -> None:
        super().__init__()
        self.rate = rate
        self.passes = passes
        self.seed = seed

    def uniform(self, values: Tensor, *shape: int) -> Tensor:
        """Draw (n or 1, passes, *shape) numbers from 0 to 1."""
        if self.training:
            return torch.rand(len(values), self.passes, *shape, device=values.device)
        fixed = torch.Generator().manual_seed(self.seed)
        return torch.rand(1, self.passes, *shape, generator=fixed).to(values.device)


class Dropout(Noise):
    """Drops single values of (n, 1 or passes, width) vectors."""

    def forward(self, vectors: Tensor) -> Tensor:
        kept = self.uniform(vectors, vectors.shape[2]) >= self.rate
        return vectors * (kept / (1 - self.rate))


class DropBlock(Noise):
    """Drops squares of (n, 1 or passes, channels, height, width) maps, in all channels alike.

    Each cell seeds a square with probability ``rate / block²``. Survivors are scaled up, and a
    mask that would drop every cell drops none (Ghiasi, Lin and Le, 2018).
    """

    def __init__(self, rate: float, block: int, passes: int, seed: int) -> None:
        super().__init__(rate, passes, seed)
        self.block = block

    def forward(self, maps: Tensor) -> Tensor:
        height, width = maps.shape[-2:]
        seeds = (self.uniform(maps, height, width) < self.rate / self.block**2).float()
        dropped = functional.max_pool2d(seeds, self.block, 1, self.block // 2)[..., :height, :width]
        kept = 1 - dropped * (1 - dropped.amin((2, 3), keepdim=True))
        return maps * (kept / kept.mean((2, 3), keepdim=True))[:, :, None].to(maps.dtype)
