import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import roi_align

from fsrs.nn.roi_align import pool_by_kernel, pool_by_lookup, pyramid_roi_align

STRIDES = (8, 16, 32)


def pyramid(height, width):
    return [torch.randn(2, 3, height // s, width // s, requires_grad=True) for s in STRIDES]


@given(st.integers(0, 999), st.integers(1, 7))
def test_lookup_equals_torchvision_in_values_and_gradients(seed, size):
    torch.manual_seed(seed)
    maps = pyramid(64, 96)
    corners = (torch.rand(12, 2, 2) * torch.tensor([96, 64])).sort(1).values.flatten(1)
    boxes = torch.cat([corners, torch.tensor([[0.0, 0, 96, 64]])])
    arguments = maps, STRIDES, boxes, torch.randint(2, (13,)), torch.arange(13) % 3, size
    ours, theirs = pool_by_lookup(*arguments), pool_by_kernel(*arguments)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    weights = torch.randn_like(ours)
    gradients = [torch.autograd.grad((each * weights).sum(), maps) for each in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_larger_boxes_read_coarser_levels():
    maps = pyramid(512, 512)
    boxes = torch.tensor([[0.0, 0, side, side] for side in (8, 111, 113, 223, 225, 500)])
    pooled = pyramid_roi_align(maps, STRIDES, [boxes[:0], boxes], 2)
    for row, box, level in zip(pooled, boxes, (0, 0, 1, 1, 2, 2), strict=True):
        expected = roi_align(maps[level][1:], [box[None]], 2, 1 / STRIDES[level], 2, aligned=True)
        torch.testing.assert_close(row, expected[0].permute(1, 2, 0), atol=1e-4, rtol=1e-4)
