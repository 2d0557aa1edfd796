"""Imagery of every depth, as 8-bit RGB."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image

from fsrs.data.bands import choose_bands
from fsrs.data.catalogue import load_dataset
from fsrs.data.georeference import Georeference
from fsrs.data.imagery import FilePicture
from fsrs.data.sources import open_image
from fsrs.data.windows import Window
from fsrs.errors import FsrsError
from tests.exports import placed
from tests.helpers import noise, write, write_tiff

PIXELS = noise("scene", 96, 128)


def decoded(path, *bands):
    with open_image(Path(path), bands) as source:
        return source.whole()


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [("uint16", 257, 0), ("uint16", 8, 300), ("int16", 3, -500), ("float32", 1 / 255, 0)],
)
def test_deep_values_stretch_back_to_the_picture(dtype, gain, offset):
    path = write_tiff("a.tif", (PIXELS.astype(float) * gain + offset).astype(dtype))
    np.testing.assert_array_equal(decoded(path), PIXELS)


def test_a_16_bit_png_is_not_clipped():
    grey = write("grey.png", PIXELS[..., 0].astype(np.uint16) * 16)
    np.testing.assert_array_equal(decoded(grey), PIXELS[..., [0, 0, 0]])
    with rasterio.open("rgb.png", "w", "PNG", 128, 96, 3, dtype="uint16", **placed()) as file:
        file.write(np.moveaxis(PIXELS, 2, 0).astype(np.uint16) * 4)
    np.testing.assert_array_equal(decoded("rgb.png"), PIXELS)


@pytest.mark.parametrize(
    ("fill", "dtype", "nodata"),
    [
        (0, "uint16", None),
        (65535, "uint16", 65535),
        (np.nan, "float32", None),
        (-9999, "int16", None),
    ],
)
def test_a_border_without_data_does_not_move_the_stretch(fill, dtype, nodata):
    values = np.full((96, 400, 3), fill, dtype)
    values[:, :128] = 1000 + 4 * PIXELS.astype(int)
    pixels = decoded(write_tiff("a.tif", values, nodata=nodata))
    np.testing.assert_array_equal(pixels[:, :128], PIXELS)
    assert not pixels[:, 128:].any()


def test_a_small_picture_on_a_wide_grey_ground_keeps_its_range():
    values = np.full((3000, 3000, 3), 1500, np.uint16)
    values[:96, :128] = 1000 + 4 * PIXELS.astype(int)
    np.testing.assert_allclose(decoded(write_tiff("a.tif", values))[:96, :128], PIXELS, atol=1)


def test_all_windows_share_the_scenes_stretch_which_is_stated():
    values = np.concatenate([PIXELS.astype(np.uint16), 765 + PIXELS.astype(np.uint16)], 1) + 100
    with open_image(write_tiff("a.tif", values)) as source:
        dark, _ = source.read(Window(0, 0, 128, 96), (128, 96))
        assert source.conversion() == "bands 1 2 3 as RGB, stretched from 100 to 1120"
    np.testing.assert_allclose(dark, PIXELS / 4, atol=0.5)


def test_bands_go_by_number_name_or_stated_colour():
    infrared = noise("infrared", 96, 128)[..., :2]
    path = write_tiff("a.tif", np.dstack([PIXELS[..., ::-1], infrared]).astype(np.uint16))
    np.testing.assert_array_equal(decoded(path), PIXELS[..., ::-1])
    np.testing.assert_array_equal(decoded(path, "3", "2", "1"), PIXELS)
    with rasterio.open(path, "r+") as file:
        file.descriptions = "B2", "B3", "B4", "NIR", "SWIR"
    np.testing.assert_array_equal(decoded(path), PIXELS)
    np.testing.assert_array_equal(decoded(path, "nir"), infrared[..., [0, 0, 0]])
    with pytest.raises(FsrsError, match=r"band of a\.tif '6'"):
        decoded(path, "6")


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("compress", ["lzw", "zstd", "lerc"])
def test_any_compression_with_or_without_a_georeference(compress):
    for name, place in (("a.tif", {}), ("b.tif", {"crs": None, "transform": None})):
        path = write_tiff(name, PIXELS, compress=compress, **place)
        np.testing.assert_array_equal(decoded(path), PIXELS)


def test_a_palette_geotiff_shows_its_colours():
    path = write_tiff("a.tif", np.array([[[0], [1]]], np.uint8), photometric="palette")
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, {0: (9, 8, 7), 1: (200, 100, 0)})
    assert decoded(path).tolist() == [[[9, 8, 7], [200, 100, 0]]]


def test_a_detector_sees_the_chosen_bands_of_a_dataset():
    write_tiff("set/a.tif", np.dstack([PIXELS[..., :1] // 2, PIXELS]).astype(np.uint16))
    write("set/a.txt", "0 .5 .5 .2 .2")
    dataset = load_dataset("set")
    chosen = choose_bands(dataset, ["2", "3", "4"])
    np.testing.assert_array_equal(chosen.scenes[0].picture.decode(), PIXELS)
    assert chosen.scenes[0].picture.digest != dataset.scenes[0].picture.digest
    assert chosen.notes[-1] == "a.tif is read with bands 2 3 4 as RGB, stretched from 0 to 255."


def test_a_chips_gaps_take_its_mean():
    values = np.array([[[2.0], [np.nan], [4.0]]], np.float32)
    for name in "ab":
        write_tiff(f"set/{name}/0.tif", values)
    assert load_dataset("set").scenes[0].picture.decode().ravel().tolist() == [2, 3, 4]


@pytest.mark.parametrize("suffix", ["tif", "png", "jpg"])
def test_a_truncated_file_is_named(suffix):
    path = (write_tiff if suffix == "tif" else write)(f"a.{suffix}", PIXELS)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(FsrsError, match=f"Cannot read the image a.{suffix}"):
        FilePicture(path).verify()


@pytest.mark.parametrize(
    ("crs", "pixel", "corner", "metres"),
    [
        ("EPSG:32633", 0.5, (500_000, 5_800_000), (0.5, 0.5)),
        ("EPSG:3857", 2, (0, 8_399_738), (1, 1)),
        ("EPSG:4326", 1e-5, (10, 60), (0.558, 1.114)),
        ("EPSG:2263", 1, (1_000_000, 200_000), (0.3048, 0.3048)),
    ],
)
def test_resolution_is_in_metres_on_the_ground(crs, pixel, corner, metres):
    transform = rasterio.Affine(pixel, 0, corner[0], 0, -pixel, corner[1])
    place = Georeference.of(write_tiff("a.tif", PIXELS, crs=crs, transform=transform))
    assert place.resolution() == pytest.approx(metres, rel=5e-3)


def test_a_world_file_needs_a_coordinate_system():
    Image.fromarray(PIXELS).save("a.jpg")
    write("a.jgw", "0.5\n0\n0\n-0.5\n500000.25\n-0.25\n")
    assert Georeference.of(Path("a.jpg")) is None
    write("a.jpg.aux.xml", "<PAMDataset><SRS>EPSG:32633</SRS></PAMDataset>")
    corner = Georeference.of(Path("a.jpg")).degrees(np.zeros(2))
    assert corner == pytest.approx([15, 0], abs=1e-9)
