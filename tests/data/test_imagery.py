from pathlib import Path

import numpy as np
import pytest
from cachetools import LRUCache
from PIL import Image

from fsrs.data import imagery
from fsrs.data.imagery import ArrayPicture, FilePicture, rescale
from tests.helpers import noise, write


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_a_rotated_photo_is_turned_upright(suffix):
    pixels = np.zeros((16, 32, 3), np.uint8)
    pixels[:, :16] = 255
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(pixels).save(path := Path(f"a.{suffix}"), exif=exif)
    assert FilePicture(path).verify() == (16, 32)
    np.testing.assert_allclose(FilePicture(path).decode(), np.rot90(pixels, -1), atol=3)


def test_grey_and_alpha_become_rgb():
    pixels = noise("rgb")
    with_alpha = write("a.png", np.dstack([pixels, np.full((64, 64), 255, np.uint8)]))
    np.testing.assert_array_equal(FilePicture(with_alpha).decode(), pixels)
    grey = FilePicture(write("b.png", pixels[..., 0])).decode()
    np.testing.assert_array_equal(grey, pixels[..., [0, 0, 0]])


@pytest.mark.parametrize("scale", [0.3, 0.65, 1.5])
def test_rescaling_moves_points_by_exactly_the_scale(scale):
    pixels = np.zeros((101, 203, 3), np.uint8)
    pixels[70:90, 170:190] = 255
    mass = rescale(pixels, scale)[..., 0].astype(float)
    centre = [np.average(np.arange(mass.shape[a]) + 0.5, weights=mass.sum(1 - a)) for a in (0, 1)]
    assert centre == pytest.approx([80 * scale, 180 * scale], abs=0.05)


def test_the_cache_reuses_pixels_within_its_bound(monkeypatch):
    cache = LRUCache(2 * 64 * 64 * 3, imagery._decoded.getsizeof)
    monkeypatch.setattr(imagery, "_decoded", cache)
    pictures = [ArrayPicture(noise(i)) for i in range(3)]
    assert pictures[0].pixels() is pictures[0].pixels()
    for picture in [*pictures, ArrayPicture(noise("large", 200, 200))]:
        np.testing.assert_array_equal(picture.pixels(), picture.decode())
    assert set(cache) == {(each.digest, 1.0) for each in pictures[1:]}
