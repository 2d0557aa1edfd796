"""Any timm network that yields feature maps, with its weights and its normalisation."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import timm
import torch
from einops import rearrange
from huggingface_hub import constants as hub
from torch import Tensor, nn
from torch.nn import functional

from fsrs.errors import FsrsError
from fsrs.files import file_digest
from fsrs.nn.frozen import folded

TINY = "tiny"
"""A small ResNet that has no pretrained weights, and so needs no download."""

_TINY_IN_TIMM = "test_resnet"
_SOURCES = {"in1k": "ImageNet-1k", "in12k": "ImageNet-12k", "lvd142m": "LVD-142M"}
_LONGEST_WAIT = 7 * 24 * 3600


def require_known(name: str) -> None:
    """Refuse what is not one of timm's own names, such as an address that it would fetch."""
    if name != TINY and not timm.is_model(name):
        raise FsrsError(f"Unknown backbone {name!r}. Choose {TINY!r} or a timm.list_models() name.")


def pretraining(name: str, weights: str) -> str:
    """Say what a backbone has seen, and fail early if it or its weights file cannot be had."""
    require_known(name)
    if weights not in ("pretrained", "random"):
        path = Path(weights).expanduser()
        if path.suffix != ".safetensors" or not path.is_file():
            raise FsrsError(
                f"weights={weights!r} must be pretrained, random or an existing .safetensors file. "
                "Pickled checkpoints such as .pth are never opened: convert them first."
            )
        return f"file with SHA-256 {file_digest(path)[:16]}"
    if weights == "random" or name == TINY:
        return "none"
    try:
        source = timm.models.get_pretrained_cfg(name)
    except RuntimeError as error:
        raise FsrsError(f"Unknown backbone {name!r}: {error}") from error
    if source is None or not source.has_weights:
        raise FsrsError(f"timm has no weights for {name!r}. Add --set weights=random, or a file.")
    tag = source.tag or name
    return _SOURCES.get(tag.split("_")[-1], tag) if "_ft_" not in tag else tag


def pretrained_state(name: str, weights: str, create: Callable[..., Any]) -> dict[str, Tensor]:
    """Fetch a network's weights, given what passes options on to timm. Random ones are empty."""
    if pretraining(name, weights) == "none":
        return {}
    local = weights != "pretrained"
    overlay = {"file": str(Path(weights).expanduser()), "custom_load": False} if local else None
    # Some mirrors have their users set timeouts of decades, which overflow in the hub's client.
    hub.HF_HUB_ETAG_TIMEOUT = min(hub.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    hub.HF_HUB_DOWNLOAD_TIMEOUT = min(hub.HF_HUB_DOWNLOAD_TIMEOUT, _LONGEST_WAIT)
    try:
        state = create(pretrained=True, pretrained_cfg_overlay=overlay).state_dict()
        if local:
            # timm leaves what a file lacks at random, and so it differs between two loads.
            again = create(pretrained=True, pretrained_cfg_overlay=overlay).state_dict()
            if lacking := [key for key in state if not torch.equal(state[key], again[key])]:
                raise ValueError(f"the file lacks {lacking[0]}")
    except Exception as error:
        reason = str(error).strip().partition("\n")[0][:120]
        remedy = (
            f"{weights} must hold timm's weights for that network."
            if local
            else f"Go online, or fetch model.safetensors from huggingface.co/timm/{name} and add "
            "--set weights=FILE. On `--dataset toy`, only the dinov2 methods need weights."
        )
        raise FsrsError(f"Cannot load weights for {name} ({reason}). {remedy}") from error
    return state


class Backbone(nn.Module):
    """Turns (n, bands, height, width) images into one map for each stride.

    Each stride reads the deepest of the network's nearest maps, resized where it is not exact.
    A new backbone has random weights until `load_weights`. Its ``mean`` and ``deviation`` suit
    8-bit RGB; for other bands the caller sets them.

    Attributes:
        fixed: Set it while no weight changes, and a faster copy of the network runs in its place.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, strides: Sequence[int], bands: int = 3) -> None:
        super().__init__()
        require_known(name)
        self.name = name
        self.strides = tuple(strides)
        self.fixed = False
        self._copies: dict[tuple[torch.device, torch.dtype], nn.Module] = {}
        self.register_load_state_dict_post_hook(_forget)
        self._options: dict[str, Any] = {"in_chans": bands}
        try:
            self.net = self._create()
            self.reductions: list[int] = self.net.feature_info.reduction()
            self.taps = [self._nearest(stride) for stride in strides]
            if max(self.taps) + 1 < len(self.reductions):
                self.reductions = self.reductions[: max(self.taps) + 1]
                self._options["out_indices"] = self.net.feature_info.out_indices[
                    : len(self.reductions)
                ]
                self.net = self._create()
            self.channels = [self.net.feature_info.channels()[tap] for tap in self.taps]
            for buffer, key in (("mean", "mean"), ("deviation", "std")):
                values = torch.tensor(self.net.pretrained_cfg[key]).repeat(bands)[
                    :bands, None, None
                ]
                self.register_buffer(buffer, 255 * values)
            with torch.no_grad():
                self.eval()(torch.zeros(1, bands, 64, 96))
        except (RuntimeError, AssertionError, AttributeError) as error:
            raise FsrsError(
                f"The backbone {name!r} gives no feature maps for images of any size ({error}). "
                "Choose another, such as resnet18."
            ) from error

    def load_weights(self, weights: str) -> None:
        """Load ``pretrained`` weights from the model hub or a safetensors file; keep ``random``."""
        if state := pretrained_state(self.name, weights, self._create):
            self.net.load_state_dict(state)
            self._copies.clear()

    def freeze_to(self, stride: int) -> None:
        """Freeze the layers that lead to the maps of this stride and finer."""
        self.freeze_stages(sum(reduction <= stride for reduction in self.reductions))

    def freeze_stages(self, count: int) -> None:
        """Freeze the layers that lead to this many of the network's first maps."""
        parameters = [each for each in self.parameters() if each.requires_grad]
        if not count or not parameters:
            return
        was_training = self.training
        probe = self.eval().net(self.mean.expand(1, -1, 64, 64))[count - 1].sum()
        self.train(was_training)
        if probe.requires_grad:
            gradients = torch.autograd.grad(probe, parameters, allow_unused=True)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.requires_grad_(gradient is None)

    def outputs(self, images: Tensor) -> Sequence[Tensor]:
        """Standardise images, and return all of the network's own maps."""
        inputs = (images - self.mean) / self.deviation
        if not self.fixed:
            self._copies.clear()
            return self.net(inputs)
        kind = inputs.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else inputs.dtype
        if (key := (inputs.device, dtype)) not in self._copies:
            self._copies[key] = folded(self.net, dtype)
        return self._copies[key](inputs)

    def forward(self, images: Tensor) -> list[Tensor]:
        outputs = self.outputs(images)
        maps = []
        for tap, stride in zip(self.taps, self.strides, strict=True):
            output = outputs[tap]
            if getattr(self.net, "output_fmt", "NCHW") == "NHWC":
                output = rearrange(output, "n h w c -> n c h w")
            size = tuple(math.ceil(side / stride) for side in images.shape[2:])
            if output.shape[2:] != size:
                output = functional.interpolate(output, size, mode="bilinear")
            maps.append(output)
        return maps

    def _nearest(self, stride: int) -> int:
        taps = reversed(range(len(self.reductions)))
        return min(taps, key=lambda tap: abs(math.log(self.reductions[tap] / stride)))

    def _create(self, **options: Any) -> Any:
        name = _TINY_IN_TIMM if self.name == TINY else self.name
        options |= self._options
        # Transformers take one of these switches to accept any image size; others refuse both.
        switches: list[dict[str, Any]] = [
            {"dynamic_img_size": True, "dynamic_img_pad": True},
            {"strict_img_size": False},
        ]
        for any_size in switches:
            with suppress(TypeError):
                return timm.create_model(name, features_only=True, **any_size, **options)
        return timm.create_model(name, features_only=True, **options)


def _forget(backbone: Backbone, _: object) -> None:
    backbone._copies.clear()
