"""Whitening by the covariance within classes, from fewer examples than dimensions."""

import torch
from torch import Tensor, nn
from torch.nn import functional

RANK = 256
"""The directions of greatest variance. After shrinkage, the others are all scaled alike."""
FLOOR = 0.1
"""Added to each value's variance, in units of their mean."""


class Whitening(nn.Module):
    """Standardises (n, width) features, damps what varies within classes, and normalises."""

    mean: Tensor
    deviation: Tensor
    axes: Tensor
    gains: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))
        self.register_buffer("axes", torch.zeros(RANK, width))
        self.register_buffer("gains", torch.zeros(RANK))

    def measure(self, features: Tensor, centres: Tensor, shrinkage: float) -> None:
        """Fit to features, given the mean of each one's class."""
        variance, mean = torch.var_mean(features, 0, correction=0)
        self.mean.copy_(mean)
        self.deviation.copy_((variance + FLOOR * variance.mean()).sqrt().clamp(min=1e-6))
        residuals = ((features - centres) / self.deviation).cpu()
        _, lengths, axes = torch.linalg.svd(residuals, full_matrices=False)
        added = shrinkage * residuals.square().mean() + 1e-6
        gains = (lengths[:RANK] ** 2 / len(residuals) / added + 1).rsqrt() - 1
        self.axes[: len(gains)], self.gains[: len(gains)] = axes[:RANK], gains

    def forward(self, features: Tensor) -> Tensor:
        plain = (features - self.mean) / self.deviation
        return functional.normalize(plain + (plain @ self.axes.T * self.gains) @ self.axes)
