import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler

import pytest
import timm
import torch
from safetensors.torch import save, save_file

from fsrs.errors import FsrsError
from fsrs.nn.backbone import Backbone, pretraining
from fsrs.nn.blank import BlankWeights
from fsrs.nn.frozen import folded
from tests.helpers import serving, write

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


def used(name):
    """A backbone whose batch norm is far from the identity."""
    backbone = Backbone(name, STRIDES).eval()
    for layer in backbone.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            for values in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
                values.data.uniform_(0.5, 1.5)
    return backbone


@pytest.mark.parametrize(
    ("name", "norms_left"),
    [("resnet18", False), ("resnet26d", True), ("test_efficientnet", True), ("test_vit", False)],
)
@torch.no_grad()
def test_a_fixed_backbone_gives_the_same_maps(name, norms_left):
    backbone, images = used(name), torch.randint(256, (2, 3, 64, 96), dtype=torch.uint8)
    expected, names = backbone(images), list(backbone.state_dict())
    backbone.fixed = True
    for found, wanted in zip(backbone(images), expected, strict=True):
        torch.testing.assert_close(found, wanted, atol=1e-4 * wanted.abs().max(), rtol=0)
    assert list(backbone.state_dict()) == names
    layers = folded(backbone.net, torch.float32).modules()
    assert any(isinstance(each, torch.nn.BatchNorm2d) for each in layers) == norms_left


@pytest.mark.parametrize("change", ["loading", "training"])
def test_a_fixed_backbone_follows_new_weights(change):
    backbone, other = used("tiny"), used("tiny")
    images = torch.randint(256, (1, 3, 64, 64), dtype=torch.uint8)
    backbone.fixed = True
    before = backbone(images)[-1]
    if change == "loading":
        torch.nn.Sequential(backbone).load_state_dict(torch.nn.Sequential(other).state_dict())
    else:
        backbone.fixed = False
        backbone(images)[-1].sum().backward()
        torch.optim.Adam(backbone.parameters(), 0.01).step()
        backbone.fixed = True
    found = backbone(images)[-1]
    backbone.fixed = False
    assert not torch.allclose(found, before, rtol=0.01)
    torch.testing.assert_close(found, backbone(images)[-1], atol=1e-4 * found.max().item(), rtol=0)


def test_blank_weights_draw_nothing_and_still_load():
    source, state = timm.create_model("test_resnet").eval(), torch.get_rng_state()
    with BlankWeights():
        blank = timm.create_model("test_resnet").eval()
        assert torch.equal(torch.get_rng_state(), state)
        blank.load_state_dict(source.state_dict())
    images = torch.rand(1, 3, 32, 32)
    assert torch.equal(blank(images), source(images))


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


def test_weights_come_from_a_mirror_whose_timeouts_are_decades_long(tmp_path):
    state = timm.create_model("test_resnet").state_dict()
    state["conv1.0.weight"].fill_(0.25)
    content = save(state)

    class Mirror(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            for name, value in ("Content-Length", len(content)), ("ETag", 1), ("X-Repo-Commit", 2):
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(content)

    program = (
        "from fsrs.nn.backbone import Backbone; backbone = Backbone('test_resnet', [8]);"
        "backbone.load_weights('pretrained'); print(next(backbone.parameters()).mean().item())"
    )
    with serving(Mirror) as port:
        variables = {f"HF_HUB_{kind}_TIMEOUT": "1500000000" for kind in ("ETAG", "DOWNLOAD")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{port}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": "0",
        }
        result = subprocess.run(
            [sys.executable, "-c", program], env=os.environ | variables, capture_output=True
        )
    assert result.returncode == 0, result.stderr.decode()
    assert float(result.stdout) == 0.25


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
