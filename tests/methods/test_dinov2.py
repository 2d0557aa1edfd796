"""The parts of dinov2-det and dinov2-proto, against independent answers."""

import math
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import fractional_matrix_power
from torch import nn
from torch.nn import functional

from fsrs.data.imagery import ArrayPicture
from fsrs.data.scenes import WHOLE, Examples, Object, Scene
from fsrs.data.sizes import suited_scale
from fsrs.harness.fitting import Fitted
from fsrs.methods.contract import Context
from fsrs.methods.detection.view_bank import ViewBank
from fsrs.nn.boxes import BACKGROUND, UNUSED
from fsrs.nn.dense_head import DenseHead, assign, cell_boxes, vote
from fsrs.nn.frozen import Frozen
from fsrs.nn.token_maps import Reduction, TokenMaps
from fsrs.nn.tokens import DINOV2, Tokens
from fsrs.nn.training import Job
from fsrs.nn.whitening import FLOOR, Whitening
from fsrs.samplers.augment import Augment
from fsrs.samplers.crops import Crop
from fsrs.samplers.levels import View, level_views
from tests.helpers import configured, noise, painted

CELLS = cell_boxes(8, 8, 10, torch.device("cpu"))


def fitted(name, runtime, base, context=None, **settings):
    method = configured(name, runtime, **settings)
    method.context = context or Context()
    model = method.build(base.classes)
    method.fit(model, base, Job("", 0, runtime))
    return Fitted(method, base.classes, model.state_dict(), 0)


def test_tokens_are_those_of_timms_own_blocks(weights_for):
    weights_for("dinov2-det")
    tokens = Tokens(DINOV2, [2]).eval()
    tokens.load_weights("pretrained")
    whole = timm.create_model(DINOV2, pretrained=True, dynamic_img_size=True).eval()
    seen = []
    whole.blocks[1].register_forward_hook(lambda *call: seen.append(call[2]))
    images = torch.rand(1, 3, 28, 42)
    mean, deviation = (torch.tensor(whole.pretrained_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))
    whole((images - mean) / deviation)
    leading, patches = tokens(255 * images)
    ours = torch.cat([leading[:, None], patches.flatten(1, 2)], 1)
    torch.testing.assert_close(ours, functional.layer_norm(seen[0], [384]), atol=1e-3, rtol=0)


def test_a_frozen_copy_follows_newly_loaded_weights():
    frozen, inputs = Frozen(nn.Linear(1, 1, bias=False)), torch.ones(1)
    with torch.autocast("cpu", torch.bfloat16):
        frozen(inputs)
        frozen.load_state_dict({"net.weight": torch.tensor([[3.0]])})
        assert frozen(inputs).item() == 3


class PatchMeans(nn.Module):
    patch, width = 2, 3

    def forward(self, images):
        return None, functional.avg_pool2d(images, 2).movedim(1, 3)


@given(st.integers(1, 70), st.integers(1, 70))
def test_windows_join_without_a_gap_or_a_shift(rows, columns):
    images = torch.rand(2, 3, 2 * rows, 2 * columns)
    joined = TokenMaps(PatchMeans(), None, (3, 3))._windowed(images)
    torch.testing.assert_close(joined, PatchMeans()(images)[1])


def test_a_reduction_forgets_a_cells_place():
    maps = torch.randn(400, 4, 4, 6)
    maps[..., 0] += 20 * torch.arange(4)
    reduction = Reduction(6, 4)
    reduction.measure(maps, positional=1)
    assert reduction(maps).float().mean(0).abs().max() < 0.25
    reduction.measure(maps, positional=0)
    assert reduction(maps).float().mean(0).abs().max() > 1.5


def test_cells_near_a_centre_are_positive_at_the_objects_level_only():
    boxes = torch.tensor([[10.0, 10, 40, 40], [50, 50, 80, 80], [44, 4, 46, 6]])
    labels = torch.tensor([1, -1, 0])
    grid = assign(CELLS, 10, boxes, labels, (0, 100)).labels.view(8, 8)
    assert (grid == 1).nonzero().tolist() == [[2, 2]]
    assert (grid == 0).nonzero().tolist() == [[0, 4]]
    assert (grid[5:, 5:] == UNUSED).all()
    assert (grid == BACKGROUND).sum() == 64 - 2 - 9
    assert assign(CELLS, 10, boxes, labels, (31, 100)).labels.max() == BACKGROUND


def test_a_score_is_taught_the_iou_of_its_box():
    head = DenseHead(["a"], 1, 1, 4, [])
    nn.init.zeros_(head.output.weight)
    nn.init.zeros_(head.output.bias)
    targets = assign(CELLS, 10, torch.tensor([[15.0, 15, 35, 35]]), torch.tensor([0]), (0, 99))
    targets = type(targets)(*(each[None] for each in targets))
    losses = head.losses(torch.zeros(1, 8, 8, 1), CELLS, targets, targets.labels[..., None] == 0)
    assert losses["box"].item() == pytest.approx(1 - 400 / 1600)
    assert losses["score"].item() == pytest.approx(math.log(2) * (0.5 - 0.25) ** 2)


def test_pitfall_6_voting_keeps_every_separate_box_and_averages_duplicates():
    boxes = torch.tensor([[30.0 * i, 0, 30 * i + 20, 20] for i in range(150)] + [[2, 0, 22, 20]])
    merged, scores = vote(boxes, torch.tensor([1.0] * 150 + [0.5]), 0.4)
    assert len(scores) == 150
    assert merged[merged[:, 0].argmin()].tolist() == pytest.approx([0.4, 0, 20.4, 20])


@pytest.mark.parametrize(("side", "level"), [(20, 0), (80, 1), (160, 2), (600, 2)])
def test_an_object_is_shown_in_the_level_that_suits_it(side, level):
    box = (100, 100, 100 + side, 100 + side)
    scene = Scene("a", ArrayPicture(painted([box], 800, 800)), (Object("a", box),))
    still = Augment(flip=False, rotated=0, zoom=1, colour=0)
    views = level_views(Examples(("a",), (scene,)), {"a": 3}, [1, 0.5, 0.25], 160, 40, still, 0)
    for crop, (least, most) in views:
        shown = side / 2**level
        assert (crop.pixels[..., 0] > 200).sum() == pytest.approx(shown**2, rel=0.12)
        assert least <= shown <= most


@pytest.mark.parametrize(
    ("sides", "scale"), [([50, 200], 1), ([18, 900], 2), ([560], 0.5), ([2], 4), ([72, 900], 0.5)]
)
def test_the_suited_scale(sides, scale):
    objects = tuple(Object(str(side), (0, 0, side, side)) for side in sides)
    assert suited_scale([Scene("", None, objects)], 1 / 8, 4) == scale


class Colours(nn.Module):
    stride, width = 10, 3

    def forward(self, images):
        return functional.avg_pool2d(images.float(), 10).movedim(1, 3) - 20


def test_pitfall_16_an_unlabelled_twin_is_not_taught_as_background(cpu):
    boxes = [(10, 10, 40, 40), (0, 50, 30, 80), (50, 50, 80, 80)]
    pixels = painted(boxes, 80, 80)
    pixels[50:, :30] = 20, 20, 240
    view = View(Crop(pixels, np.array(boxes[:1]), np.array([0])), (0, 99))
    bank = ViewBank(Colours(), [view], (1, 8, 1), cpu)
    bank.spare_lookalikes(0, bank.prototype(0, 3), 0.9)
    taught = bank.weights.view(8, 8)
    assert not taught[5:, 5:].any()
    assert taught[1:4, 1:4].all()
    assert taught[5:, :3].all()


def test_an_episode_leaves_the_base_classes_detections_as_they_were(toy, cpu):
    brief = {"base.steps": 30, "tune.steps": 5, "base.views": 32, "tune.views": 16}
    base = Examples(("red tank",), tuple(each.keep(["red tank"]) for each in toy.scenes[:30]))
    model = fitted("dinov2-det", cpu, base, weights="random", cnn="none", **brief)
    query = model.encode([base.scenes[0].picture])

    def tanks(support):
        (found,) = model.apply(model.learn(support, 0, "", None).predictor, query)
        return found.where(found.labels == 0).scores.tolist()

    classes = "red tank", "blue boat"
    more = Examples(classes, tuple(each.keep(classes) for each in toy.scenes[30:60]))
    assert tanks(base)
    assert tanks(more) == tanks(base) != tanks(replace(more, own=classes))


def test_whitening_is_the_inverse_root_of_the_shrunken_covariance():
    features = torch.randn(12, 30) * torch.rand(30) * 5
    centres = features.view(2, 6, 30).mean(1).repeat_interleave(6, 0)
    whitening = Whitening(30)
    whitening.measure(features, centres, shrinkage=2)
    x = features.double().numpy()
    deviation = np.sqrt(x.var(0) + FLOOR * x.var(0).mean())
    residuals = (x - centres.numpy()) / deviation
    covariance = residuals.T @ residuals / 12 + 2 * np.mean(residuals**2) * np.eye(30)
    expected = (x - x.mean(0)) / deviation @ fractional_matrix_power(covariance, -0.5)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(whitening(features), expected, atol=1e-4)


def chips(bands=3, gain=1):
    def chip(name, number):
        pixels = noise([name, number], 28, 28)[..., [0, 1, 2, 0][:bands]] // 4
        pixels[..., -1] += 150 * (name == "b")
        return ArrayPicture(pixels if gain == 1 else pixels.astype(np.uint16) * gain)

    scenes = (Scene(f"{n}{i}", chip(n, i), (Object(n, WHOLE),)) for n in "ab" for i in range(8))
    return Examples(("a", "b"), tuple(scenes))


def test_eight_views_make_an_embedding_blind_to_turns_and_flips(cpu):
    model = fitted("dinov2-proto", cpu, chips(), weights="random", views=8)
    image = noise("query", 28, 28)
    plain, turned = model.encode([ArrayPicture(image), ArrayPicture(np.rot90(image)[::-1])])
    torch.testing.assert_close(turned, plain, atol=1e-3, rtol=0)


def test_a_fourth_16_bit_band_counts_and_the_pull_tightens_base_classes(cpu):
    base, cosines = chips(4, 100), []
    for pull in (0, 0.75):
        model = fitted(
            "dinov2-proto", cpu, base, Context(tuple("1234")), weights="random", pull=pull
        )
        vectors = torch.stack(model.encode([each.picture for each in base.scenes]))
        cosines.append(vectors[1:] @ vectors[0])
        assert cosines[-1][:7].min() > cosines[-1][7:].max()
    assert (cosines[1][:7] > cosines[0][:7]).all()
