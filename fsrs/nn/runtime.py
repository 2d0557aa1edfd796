"""The tuned path: device, precision, memory layout and allocator."""

import ctypes
import os
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn

from fsrs.data.imagery import Pixels
from fsrs.errors import FsrsError, unknown

PRECISIONS = ("auto", "bfloat16", "float32")


@dataclass(frozen=True)
class Runtime:
    """Where and at what precision networks run. Weights always stay in float32."""

    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Runtime:
        """Pick CUDA, MPS or the CPU, and bfloat16 where the hardware has instructions for it."""
        if precision not in PRECISIONS:
            raise unknown("precision", precision, PRECISIONS)
        chosen = _device(device)
        if precision == "auto":
            precision = "bfloat16" if _has_bfloat16(chosen) else "float32"
        _keep_freed_memory()
        if chosen.type == "cuda":
            _make_cuda_repeat()
        return cls(chosen, precision)

    def place[M: nn.Module](self, module: M) -> M:
        """Move a network to the device, with its convolutions channels-last."""
        module.to(self.device)
        for layer in module.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
        return module

    def batch(self, images: Sequence[Pixels]) -> Tensor:
        """Stack equal-sized images as a channels-last (n, bands, height, width) tensor."""
        return rearrange(torch.from_numpy(np.stack(images)).to(self.device), "n h w c -> n c h w")

    def autocast(self) -> torch.autocast:
        """Run convolutions and matrix products at this precision."""
        return torch.autocast(self.device.type, torch.bfloat16, self.precision == "bfloat16")

    def synchronize(self) -> None:
        """Wait for the device to finish its work."""
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)

    @contextmanager
    def inference(self) -> Iterator[None]:
        """Run without gradients, at this precision."""
        with torch.no_grad(), self.autocast():
            yield

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Seed torch's global generator, which layers draw from, and restore it afterwards."""
        gpus = [self.device] if self.device.type == "cuda" else []
        with torch.random.fork_rng(gpus, device_type="cuda"):
            # Seeding every kind of device costs more than a classifier's whole episode.
            on_cpu = self.device.type == "cpu"
            (torch.default_generator.manual_seed if on_cpu else torch.manual_seed)(seed)
            yield


def _device(name: str) -> torch.device:
    present = {"cuda": torch.cuda.device_count(), "mps": torch.mps.device_count(), "cpu": 1}
    if name == "auto":
        return torch.device(next(kind for kind, count in present.items() if count))
    kind, _, index = name.partition(":")
    if not (index or "0").isdecimal() or int(index or 0) >= present.get(kind, 0):
        choices = ", ".join(kind for kind, count in present.items() if count)
        raise FsrsError(f"There is no device {name!r} here. Choose from: auto, {choices}.")
    return torch.device(name)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _make_cuda_repeat() -> None:
    """Choose kernels that add in a fixed order, and keep float32 convolutions from rounding."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.backends.cudnn.allow_tf32 = False


def release_freed_memory() -> None:
    """Return the gaps that tensors of many different shapes have left in the heap."""
    if libc := _glibc():
        libc.malloc_trim(0)


def _keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the kernel, only to fault it in again."""
    if libc := _glibc():
        trim_threshold, mmap_threshold = -1, -3
        libc.mallopt(trim_threshold, 2**29)
        libc.mallopt(mmap_threshold, 2**27)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
