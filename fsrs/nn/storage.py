"""Tensors and JSON facts in one checksummed safetensors file."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from fsrs.files import atomic
from fsrs.progress import say

_FACTS = "__facts__"
_CHECKSUM = "__checksum__"


@dataclass(frozen=True)
class Stored:
    """What one cache file holds."""

    tensors: Mapping[str, Tensor]
    facts: Mapping[str, Any]


def joined(groups: Mapping[Any, Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """Put groups of tensors into one mapping, each under ``GROUP/``."""
    return {f"{key}/{name}": each for key, own in groups.items() for name, each in own.items()}


def under(tensors: Mapping[str, Tensor], group: object) -> dict[str, Tensor]:
    """Take one group out of what `joined` made."""
    start = f"{group}/"
    return {key.removeprefix(start): each for key, each in tensors.items() if key.startswith(start)}


def detached(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copy tensors as safetensors takes them: on the CPU, contiguous and sharing no memory."""
    return {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }


def write(path: Path, stored: Stored) -> None:
    """Write a cache file atomically."""
    tensors = detached(stored.tensors)
    facts = bytearray(json.dumps(stored.facts).encode())
    tensors[_FACTS] = torch.frombuffer(facts, dtype=torch.uint8)
    tensors[_CHECKSUM] = torch.tensor(_checksum(tensors))
    with atomic(path) as scratch:
        scratch.write_bytes(save(tensors))


def read(path: Path) -> Stored | None:
    """Read a cache file, or return None if it is missing or damaged."""
    try:
        tensors = load(path.read_bytes())
        if tensors.pop(_CHECKSUM).item() == _checksum(tensors):
            return Stored(tensors, json.loads(tensors.pop(_FACTS).numpy().tobytes()))
    except FileNotFoundError:
        return None
    except SafetensorError, KeyError:
        pass
    say(f"The cache entry {path} is damaged, and will be rebuilt.")
    return None


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    checksum = 0
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode(), checksum)
        checksum = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum
