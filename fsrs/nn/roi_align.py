"""RoIAlign over a pyramid."""

from collections.abc import Sequence

import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional
from torchvision.ops import roi_align

SAMPLES = 2
"""Bilinear samples along each side of a bin."""

FINEST_SPAN = 14
"""A box is read from the finest level on which its side spans fewer cells than this."""


def pyramid_roi_align(
    maps: Sequence[Tensor], strides: Sequence[int], boxes: Sequence[Tensor], size: int
) -> Tensor:
    """Pool each image's boxes from the level that suits them.

    Args:
        maps: One (n, d, height, width) map a level; each stride is twice the last.
        strides: Image pixels per cell on each level.
        boxes: For each of the n images, (r, 4) boxes that lie inside it.
        size: Bins along each side.

    Returns:
        (all boxes, size, size, d) float32 features.
    """
    flat = torch.cat(list(boxes))
    images = torch.cat([each.new_full((len(each),), i) for i, each in enumerate(boxes)]).long()
    sides = (flat[:, 2:] - flat[:, :2]).prod(1).sqrt()
    levels = (sides / (FINEST_SPAN * strides[0])).log2().floor().long() + 1
    levels = levels.clamp(0, len(maps) - 1)
    pool = pool_by_kernel if flat.device.type == "mps" else pool_by_lookup
    return pool(maps, strides, flat, images, levels, size)


def pool_by_kernel(
    maps: Sequence[Tensor],
    strides: Sequence[int],
    boxes: Tensor,
    images: Tensor,
    levels: Tensor,
    size: int,
) -> Tensor:
    """Pool with torchvision's kernel, whose gradients differ from run to run on a GPU."""
    pooled = boxes.new_zeros(len(boxes), maps[0].shape[1], size, size)
    regions = torch.cat([images[:, None], boxes], 1)
    for level, (features, stride) in enumerate(zip(maps, strides, strict=True)):
        here = levels == level
        pooled[here] = roi_align(features.float(), regions[here], size, 1 / stride, SAMPLES, True)
    return rearrange(pooled, "r d y x -> r y x d")


def pool_by_lookup(
    maps: Sequence[Tensor],
    strides: Sequence[int],
    boxes: Tensor,
    images: Tensor,
    levels: Tensor,
    size: int,
) -> Tensor:
    """Pool all levels in one weighted table lookup, which suits channels-last maps."""
    rows = [rearrange(each, "n d h w -> (n h w) d") for each in maps]
    starts = levels.new_tensor([0] + [len(each) for each in rows]).cumsum(0)[levels]
    extents = levels.new_tensor([(each.shape[3], each.shape[2]) for each in maps])[levels]
    cells = boxes / levels.new_tensor(strides)[levels, None] - 0.5

    steps = (torch.arange(size * SAMPLES, device=boxes.device) + 0.5) / (size * SAMPLES)
    last = extents[..., None] - 1
    points = cells[:, :2, None] + (cells[:, 2:] - cells[:, :2])[..., None] * steps
    points = points.clamp(min=0).minimum(last)
    below = points.long()
    taps = "side r xy (bin sample) -> xy r bin (sample side)"
    columns, lines = rearrange([below, (below + 1).minimum(last)], taps, bin=size)
    across, down = rearrange([1 - points.frac(), points.frac()], taps, bin=size) / SAMPLES

    lines = (starts + images * extents.prod(1))[:, None, None] + lines * extents[:, :1, None]
    indices = lines[:, :, None, :, None] + columns[:, None, :, None, :]
    weights = down[:, :, None, :, None] * across[:, None, :, None, :]
    bag = (2 * SAMPLES) ** 2
    pooled = functional.embedding_bag(
        indices.reshape(-1, bag),
        torch.cat(rows).float(),
        per_sample_weights=weights.reshape(-1, bag),
        mode="sum",
    )
    return pooled.view(len(boxes), size, size, maps[0].shape[1])
