"""Networks that never train, kept ready at the precision that they run in."""

import copy
from itertools import pairwise
from typing import Any

import torch
from timm.models import FeatureListNet
from timm.models.resnet import BasicBlock, Bottleneck
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

_IN_ORDER = nn.Sequential, FeatureListNet, BasicBlock, Bottleneck
"""Modules in which a batch norm is all that reads the convolution listed before it."""


class Frozen(nn.Module):
    """Runs a copy of a network that is cast once, where autocast would cast it on every call."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net.eval().requires_grad_(False)
        self._copies: dict[torch.dtype, Any] = {}
        self.register_load_state_dict_post_hook(_forget)

    def train(self, mode: bool = True) -> Frozen:
        return super().train(False)

    def forward(self, inputs: Tensor) -> Any:
        device = inputs.device.type
        if not torch.is_autocast_enabled(device):
            return self.net(inputs.float())
        dtype = torch.get_autocast_dtype(device)
        if dtype not in self._copies:
            self._copies[dtype] = copy.deepcopy(self.net).to(dtype)
        with torch.autocast(device, enabled=False):
            return self._copies[dtype](inputs.to(dtype))


def folded(net: nn.Module, dtype: torch.dtype) -> nn.Module:
    """Copy a network for inference: batch norm joins its convolutions, and weights are cast."""
    net = copy.deepcopy(net).eval().requires_grad_(False)
    for parent in [each for each in net.modules() if type(each) in _IN_ORDER]:
        outputs = getattr(parent, "return_layers", ())
        layers: list[tuple[str, Any]] = list(parent.named_children())
        for (first, conv), (second, norm) in pairwise(layers):
            if (type(conv), type(norm)) == (nn.Conv2d, nn.BatchNorm2d) and first not in outputs:
                parent.add_module(first, fuse_conv_bn_eval(conv, norm))
                parent.add_module(second, nn.Identity())
    for layer in net.modules():
        if type(layer) in (nn.Conv2d, nn.Linear):
            layer.to(dtype)
    return net


def _forget(module: Frozen, _: object) -> None:
    module._copies.clear()
