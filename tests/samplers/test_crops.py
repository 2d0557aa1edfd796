import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from fsrs.data.imagery import ArrayPicture
from fsrs.data.scenes import Examples, Object, Scene
from fsrs.samplers.augment import Augment
from fsrs.samplers.chips import Chips
from fsrs.samplers.crops import IGNORED, CropSampler

BOX = (150, 40, 210, 70)


def sampler(augment, scale=1.0, others=()):
    """Sample from a black image with one white ellipse."""
    image = Image.new("RGB", (300, 200))
    ImageDraw.Draw(image).ellipse((*BOX[:2], BOX[2] - 1, BOX[3] - 1), "white")
    scene = Scene("a", ArrayPicture(np.asarray(image)), (Object("a", BOX), *others))
    return CropSampler(Examples(("a", "b"), (scene,)), scale, augment)


def white_box(pixels):
    rows, columns = np.nonzero(pixels[..., 2] > 128)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@given(st.integers(0, 9999), st.sampled_from([0.5, 1.0]))
def test_a_box_follows_its_object_through_any_augmentation(seed, scale):
    crops = sampler(Augment(rotation=180, rotated=1, colour=0), scale)
    crop = crops.crop(0, 128, np.random.default_rng(seed))
    assert crop.boxes[0] == pytest.approx(white_box(crop.pixels), abs=1.6)


def test_flips_reach_all_eight_symmetries():
    augment, rng = Augment(rotated=0, zoom=1), np.random.default_rng(0)
    matrices = {tuple(augment.matrix(rng).round().ravel()) for _ in range(100)}
    assert len(matrices) == 8


def test_colour_jitter_stays_within_its_range():
    grey, rng = Image.new("RGB", (4, 4), (100, 100, 100)), np.random.default_rng(0)
    values = [Augment(colour=0.2).jitter(grey, rng).getpixel((0, 0))[0] for _ in range(100)]
    assert 78 <= min(values) < 85
    assert 115 < max(values) <= 120


@pytest.mark.parametrize("scale", [0.5, 1.0])
def test_a_chip_centres_the_object_with_16_pixels_of_context(scale):
    (chip,) = sampler(Augment(), scale).plain_chips(0, Chips(92))
    assert white_box(chip) == pytest.approx([16, 31, 76, 61], abs=1)


def test_crowds_and_cut_off_objects_are_ignored():
    others = Object("b", (10, 10, 40, 40), crowd=True), Object("b", (290, 10, 380, 40))
    crops = sampler(Augment(flip=False, rotated=0, zoom=1), others=others)
    assert crops.crop(0, 352, np.random.default_rng(0)).labels.tolist() == [0, IGNORED, IGNORED]
    assert len(crops.instances[1]) == 1


@pytest.mark.parametrize("frame", ["context", "scene"])
@given(seed=st.integers(0, 999))
def test_a_chips_mask_lies_on_its_object(frame, seed):
    style = Chips(96, frame, mask=True)
    crops = sampler(Augment(colour=0))
    (chip,) = style.cut(*crops.instances[0][0], 1.0, np.random.default_rng(seed), crops.augment)
    assert white_box(chip[..., 1:]) == pytest.approx(white_box(chip), abs=2)
    if frame == "scene":
        assert white_box(chip) == pytest.approx([48, 19.2, 67.2, 33.6], abs=1)


def test_an_object_chip_is_padded_with_black_and_has_rotated_copies():
    scene = Scene(
        "a", ArrayPicture(np.full((99, 99, 3), 255, np.uint8)), (Object("a", (9, 9, 69, 39)),)
    )
    crops = CropSampler(Examples(("a",), (scene,)), 1.0, Augment())
    upright, *turned = crops.plain_chips(0, Chips(60, "object", rotated=5))
    assert (white_box(upright), set(upright.ravel())) == ([0, 15, 60, 45], {0, 255})
    assert len({each.tobytes() for each in turned}) == 5
    for train_on_all, count in ((False, 1), (True, 6)):
        style = Chips(60, "object", rotated=5, train_on_all=train_on_all)
        assert len(crops.views(1, 64, np.ones(1), style, 0, 0).chips) == count
