"""A vision transformer's tokens from several of its blocks."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from fsrs.errors import FsrsError
from fsrs.nn.backbone import pretrained_state, require_known

DINOV2 = "vit_small_patch14_dinov2.lvd142m"


class Tokens(nn.Module):
    """Turns 8-bit RGB images, whose sides are multiples of ``patch``, into normalised tokens.

    Args:
        name: One of timm's plain vision transformers.
        blocks: The blocks that are read, counted from one. Later ones are dropped.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, blocks: Sequence[int]) -> None:
        super().__init__()
        require_known(name)
        self.name, self.blocks = name, sorted(set(blocks))
        # Drawing 22 million random weights would take longer than loading them.
        with torch.device("meta"):
            self.net = self._create()
        self.net.to_empty(device="cpu")
        for parameter in self.net.parameters():
            nn.init.zeros_(parameter)
        self.patch: int = self.net.patch_embed.patch_size[0]
        self.width: int = self.net.embed_dim * len(self.blocks)
        for buffer, key in (("mean", "mean"), ("deviation", "std")):
            values = 255 * torch.tensor(self.net.pretrained_cfg[key]).view(3, 1, 1)
            self.register_buffer(buffer, values)

    def load_weights(self, weights: str) -> None:
        """Load ``pretrained`` or ``random`` weights, or a safetensors file."""
        state = pretrained_state(self.name, weights, self._create) or self._create().state_dict()
        self.net.load_state_dict(state)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return (n, width) class tokens, and (n, rows, columns, width) patch tokens."""
        grid = [side // self.patch for side in images.shape[2:]]
        outputs = self.net.forward_intermediates(
            (images - self.mean) / self.deviation,
            indices=[block - 1 for block in self.blocks],
            return_prefix_tokens=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        patches, leading = (
            torch.cat([functional.layer_norm(each, each.shape[-1:]) for each in kind], -1)
            for kind in zip(*outputs, strict=True)
        )
        return leading[:, 0], patches.unflatten(1, grid)

    def _create(self, **options: Any) -> Any:
        plain = self.name.startswith(("vit_", "deit", "test_vit"))
        net = plain and timm.create_model(
            self.name, dynamic_img_size=True, num_classes=0, **options
        )
        if not isinstance(net, timm.models.VisionTransformer) or net.cls_token is None:
            raise FsrsError(f"This method needs a ViT such as {DINOV2}, not {self.name}.")
        if self.blocks[-1] > len(net.blocks):
            raise FsrsError(f"{self.name} has {len(net.blocks)} blocks. Set lower ones in blocks.")
        net.prune_intermediate_layers([self.blocks[-1] - 1], prune_norm=True)
        return net
