"""A stand-in for a GPU: CPU tensors that refuse to meet ordinary ones, as CUDA's do."""

from weakref import WeakSet

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

SECOND = torch.device("cpu", 1)
CROSSING = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to"}
TAKING_INDICES = {"__getitem__", "__setitem__"}


class SecondDevice(TorchFunctionMode):
    """Tracks which storages are on `SECOND`."""

    def __init__(self):
        super().__init__()
        self.storages = WeakSet()

    def holds(self, tensor):
        return tensor.untyped_storage() in self.storages

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        leaves = tree_leaves((args, kwargs))
        tensors = [each for each in leaves if isinstance(each, Tensor)]
        there = any(map(self.holds, tensors))
        if function == Tensor.device.__get__ and there:
            return SECOND
        if name in CROSSING:
            return function(*args, **kwargs)
        if name in ("numpy", "__array__") and there:
            raise TypeError("A tensor on the second device has no numpy form.")

        named = [each for each in leaves if isinstance(each, torch.device | str)]
        named = [each for each in named if str(each).startswith("cpu")]
        if named or name == "cpu":
            there = SECOND in named
        elif name in ("to", "type_as"):
            there = self.holds(tensors[-1])
        else:
            bound = tensors
            if name in TAKING_INDICES and self.holds(args[0]):
                sliced = not any(isinstance(each, Tensor) for each in tree_leaves(args[1]))
                bound = [] if sliced else [each for each in args[2:] if isinstance(each, Tensor)]
            if there and any(each.dim() and not self.holds(each) for each in bound):
                raise RuntimeError(f"{name} got tensors on two devices.")
            result = function(*args, **kwargs)
            return self._mark(result) if there else result

        result = function(*args, **kwargs)
        if isinstance(result, Tensor) and self.holds(result) != there:
            return self._mark(result.clone()) if there else result.clone()
        return result

    def _mark(self, result):
        self.storages.update(
            x.untyped_storage() for x in tree_leaves(result) if isinstance(x, Tensor)
        )
        return result
