import os
import subprocess
import sys

import pytest
import timm
import torch
from safetensors.torch import save_file

from fsrs.errors import FsrsError
from fsrs.nn.backbone import Backbone, pretraining
from tests.helpers import write

STRIDES = (8, 16, 32)


@pytest.mark.parametrize(
    "name",
    ["tiny", "resnet18", "mobilenetv3_small_050", "test_convnext", "test_vit", "swin_s3_tiny_224"],
)
def test_families_give_a_map_for_each_stride(name):
    backbone = Backbone(name, STRIDES)
    maps = backbone(torch.zeros(2, 3, 96, 160, dtype=torch.uint8))
    assert [tuple(each.shape) for each in maps] == [
        (2, channels, 96 // stride, 160 // stride)
        for channels, stride in zip(backbone.channels, STRIDES, strict=True)
    ]


def test_freezing_stops_at_the_stride():
    backbone = Backbone("resnet18", STRIDES)
    backbone.freeze_to(4)
    frozen = {k.split(".")[0] for k, v in backbone.net.named_parameters() if not v.requires_grad}
    assert frozen == {"conv1", "bn1", "layer1"}


def test_pitfall_30_a_local_file_gives_timms_own_features():
    source = timm.create_model("resnet18").eval()
    save_file(source.state_dict(), "weights.safetensors")
    backbone = Backbone("resnet18", STRIDES)
    backbone.load_weights("weights.safetensors")
    images = torch.randint(256, (1, 3, 64, 64), dtype=torch.uint8)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    expected = source.forward_features((images / 255 - mean) / deviation)
    torch.testing.assert_close(backbone(images)[-1], expected, atol=1e-4, rtol=1e-4)


def test_pitfall_30_offline_with_no_weights_is_an_error(tmp_path):
    command = "-m benchmarks.run --method msffdet --dataset toy --backbone resnet18.a1_in1k"
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    result = subprocess.run(
        [sys.executable, *command.split()], env=os.environ | offline, capture_output=True, text=True
    )
    assert result.returncode == 2
    assert "--set weights=FILE" in result.stderr
    assert not list(tmp_path.glob("results/*"))


def test_the_wrong_files_are_refused():
    save_file({"other": torch.zeros(1)}, "other.safetensors")
    write("junk.safetensors", b"junk")
    torch.save({}, "pickle.pth")
    backbone = Backbone("resnet18", STRIDES)
    for weights in ("other.safetensors", "junk.safetensors", "pickle.pth", "absent.safetensors"):
        with pytest.raises(FsrsError, match=weights):
            backbone.load_weights(weights)


def test_pretraining_is_named():
    assert pretraining("resnet18", "pretrained") == "ImageNet-1k"
    assert pretraining("resnet18", "random") == pretraining("tiny", "pretrained") == "none"
    for name in ("resnet19", "resnet18.no_such_tag"):
        with pytest.raises(FsrsError, match=name):
            pretraining(name, "pretrained")
