"""Networks that never train, kept ready at the precision that they run in."""

import copy
from typing import Any

import torch
from torch import Tensor, nn


class Frozen(nn.Module):
    """Runs a copy of a network that is cast once, where autocast would cast it on every call."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net.eval().requires_grad_(False)
        self._copies: dict[torch.dtype, Any] = {}
        self.register_load_state_dict_post_hook(_forget)

    def train(self, mode: bool = True) -> "Frozen":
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


def _forget(module: Frozen, _: object) -> None:
    module._copies.clear()
