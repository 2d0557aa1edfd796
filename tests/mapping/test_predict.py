"""From scenes to files, with a detector whose answers are known."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.warp
from PIL import Image

import fsrs
from fsrs.cli.main import main
from fsrs.errors import FsrsError
from fsrs.mapping import outputs
from tests.exports import NORTH, UTM, WEST, placed
from tests.helpers import coco, painted, scene, write, write_tiff

BOX = [100, 40, 160, 70]
SCENE = painted([BOX], 200, 300)


def boxes(result):
    return sorted([row[edge] for edge in outputs.EDGES] for row in result["predictions"])


def rings(path):
    content = json.loads(Path(path).read_text())
    assert set(content) == {"type", "features"}
    return [np.array(each["geometry"]["coordinates"][0]) for each in content["features"]]


def is_anticlockwise(ring):
    x, y = (ring - ring[0]).T
    return (ring[0] == ring[-1]).all() and np.sum(np.diff(x) * (y[1:] + y[:-1])) < 0


@pytest.mark.parametrize("pixels", [SCENE, SCENE.astype(np.uint16) * 16, SCENE / np.float32(255)])
def test_a_box_lands_in_its_place_on_the_earth(blobs, pixels):
    # On zone 33's meridian at the equator, a degree is 111,275 m east and 110,530 m north.
    write_tiff("a.tif", pixels, crs=UTM, transform=rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 0))
    assert main(["predict", blobs, "a.tif", "--out", "map.geojson"]) == 0
    (ring,) = rings("map.geojson")
    metres = (ring - (15, 0)) * (111_275, 110_530)
    assert [*metres.min(0), *metres.max(0)] == pytest.approx([50, -35, 80, -20], abs=0.01)
    assert is_anticlockwise(ring)


@pytest.mark.skipif(not shutil.which("ogrinfo"), reason="needs GDAL's ogrinfo")
def test_gdal_opens_the_map(blobs):
    fsrs.predict(blobs, write_tiff("a.tif", SCENE, **placed()), "map.geojson")
    report = subprocess.check_output(["ogrinfo", "-al", "map.geojson"], text=True)
    for line in ("Geometry: Polygon", "Feature Count: 1", "WGS 84", "class (String) = ship"):
        assert line in report


def test_a_scene_with_south_up_still_gives_an_anticlockwise_ring(blobs):
    write_tiff("a.tif", SCENE, crs=UTM, transform=rasterio.Affine(0.5, 0, WEST, 0, 0.5, NORTH))
    fsrs.predict(blobs, "a.tif", "map.geojson")
    assert is_anticlockwise(rings("map.geojson")[0])


def test_a_box_on_the_antimeridian_is_cut_in_two(blobs):
    (east,), (north,) = rasterio.warp.transform("OGC:CRS84", "EPSG:32760", [180], [-17])
    transform = rasterio.Affine(0.5, 0, east - 65, 0, -0.5, north)
    fsrs.predict(
        blobs, write_tiff("a.tif", SCENE, crs="EPSG:32760", transform=transform), "m.geojson"
    )
    (feature,) = json.loads(Path("m.geojson").read_text())["features"]
    west, east = (np.array(each[0]) for each in feature["geometry"]["coordinates"])
    assert (west[:, 0].max(), east[:, 0].min()) == (180, -180)
    assert (np.ptp(west[:, 0]) + np.ptp(east[:, 0])) * 106_500 == pytest.approx(30, abs=0.5)


def test_pitfall_12_a_huge_scene_is_read_by_windows_and_empty_tiles_are_skipped(blobs, plugins):
    profile = {"dtype": "uint8", "tiled": True, "sparse_ok": True, **placed()}
    with rasterio.open("a.tif", "w", "GTiff", 14_000, 14_000, 3, **profile) as file:
        file.write(np.moveaxis(SCENE, 2, 0), window=((9000, 9200), (12_000, 12_300)))
    plugins.clear()
    result = fsrs.predict(blobs, "a.tif", "map.geojson", preview="map.png")
    assert boxes(result) == [[12_100, 9040, 12_160, 9070]]
    (ring,) = rings("map.geojson")
    east, north = rasterio.warp.transform("OGC:CRS84", UTM, *ring.T)
    assert (min(east), max(north)) == pytest.approx((WEST + 6050, NORTH - 4520), abs=0.01)
    shapes = [shape for name, shape in plugins if name == "predict"]
    assert 1 <= len(shapes) <= 4
    assert np.max(shapes) <= 1280


def test_pitfall_13_a_ship_on_a_seam_and_two_that_touch_give_three_boxes(blobs):
    ships = [[100, 50, 160, 70], [100, 70, 160, 90], [950, 50, 1060, 80]]
    path = write("a.png", painted(ships, 200, 2000))
    for tile in (None, 128, 500):
        assert boxes(fsrs.predict(blobs, path, tile=tile)) == ships


def test_a_scene_is_resampled_to_the_examples_resolution(blobs, plugins):
    plugins.clear()
    result = fsrs.predict(blobs, write_tiff("fine.tif", SCENE, **placed(metres=0.25)))
    assert boxes(result) == [pytest.approx(BOX, abs=2)]
    fsrs.predict(blobs, write("unknown.png", SCENE))
    assert [shape for name, shape in plugins if name == "predict"] == [(100, 150), (200, 300)]
    write_tiff("coarse.tif", SCENE, **placed(metres=10))
    with pytest.raises(FsrsError, match=r"m pixels.*too coarse"):
        fsrs.predict(blobs, "coarse.tif")
    assert boxes(fsrs.predict(blobs, "coarse.tif", zoom=1)) == [BOX]


def test_nothing_is_found_where_there_is_no_data(blobs):
    pixels = SCENE.copy()
    pixels[:, 250:] = 255
    assert boxes(fsrs.predict(blobs, write_tiff("a.tif", pixels, nodata=255, **placed()))) == [BOX]
    alpha = np.where(pixels[..., :1] == 255, 0, 255).astype(np.uint8)
    assert boxes(fsrs.predict(blobs, write("a.png", np.dstack([pixels, alpha])))) == [BOX]


def test_geojson_without_a_georeference_is_refused_and_the_old_map_stays(blobs, capsys):
    write("map.geojson", "old")
    assert main(["predict", blobs, str(write("a.png", SCENE)), "--out", "map.geojson"]) == 2
    assert "a.png has no georeference" in capsys.readouterr().err
    assert Path("map.geojson").read_text() == "old"


def test_an_unreadable_image_is_named_and_the_others_are_kept(blobs, capsys):
    write("in/=1+1.png", SCENE)
    write_tiff("in/deeper/=1+1.tif", SCENE, **placed())
    write("in/broken.jpg", b"\xff\xd8\xff")
    write("in/._litter.png", b"")
    assert main(["predict", blobs, "in", "--out", "out.csv", "--preview", "out.png"]) == 1
    assert "broken.jpg" in capsys.readouterr().err
    with Path("out.csv").open(newline="") as file:
        plain, mapped = csv.DictReader(file)
    assert (plain["image"], mapped["image"]) == ("'=1+1.png", "deeper/=1+1.tif")
    assert [float(plain[edge]) for edge in outputs.EDGES] == BOX
    assert (plain["latitude"], round(float(mapped["latitude"]))) == ("", 52)
    assert (np.asarray(Image.open("out.png")) == (255, 176, 0)).all(2).any()


def test_the_coco_file_scores_against_the_truth(blobs):
    one = scene("a", "ship")
    truth = coco([one], ["ship"])
    truth["annotations"][0]["bbox"] = [100, 40, 60, 30]
    fsrs.predict(blobs, write("a.png", SCENE), "found.json")
    assert fsrs.score(write("truth.json", truth), Path("found.json"))["coco_ap"] == pytest.approx(
        100
    )


def test_one_class_needs_no_list_and_a_tilde_is_home(blobs, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    result = fsrs.predict(blobs, write("a.png", SCENE), "~/found.json", classes="ship")
    assert boxes(result) == [BOX]
    assert fsrs.score("~/found.json", "~/found.json")["ap50"] == pytest.approx(100)


def test_an_interruption_leaves_the_old_output_and_nothing_else(blobs, monkeypatch):
    def interrupted(file, results):
        file.write("half")
        raise KeyboardInterrupt

    monkeypatch.setitem(outputs.WRITERS, ".csv", interrupted)
    write("out/found.csv", "old")
    assert main(["predict", blobs, str(write("a.png", SCENE)), "--out", "out/found.csv"]) == 130
    assert [each.read_text() for each in Path("out").iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "map.shp"}, "must end in one of"),
        ({"out": "model/model.json"}, "would overwrite a model"),
        ({"preview": "a.png"}, "would overwrite one of the images"),
        ({"threshold": 50}, "from 0 to 1"),
        ({"classes": ["boat"]}, "Choose from: ship"),
        ({"images": "nowhere"}, "does not exist"),
        ({"model": "examples"}, "not a model"),
    ],
)
def test_a_mistake_is_explained(blobs, options, message):
    with pytest.raises(FsrsError, match=message):
        fsrs.predict(**{"model": blobs, "images": write("a.png", SCENE)} | options)


@pytest.mark.parametrize(("dtype", "gain"), [(np.uint8, 1), (np.uint16, 30)])
def test_a_classifier_labels_chips_whole_and_a_scene_by_tiles(plugins, dtype, gain):
    water = painted([], 32, 32).astype(dtype) * gain
    sand = water + 150 * gain
    write_tiff("examples/water/1.tif", water, **placed())
    write_tiff("examples/sand/1.tif", sand, **placed())
    model = fsrs.fit("examples", method="colour")
    rows = fsrs.predict(model, "examples")["predictions"]
    assert [(row["image"], row["class"]) for row in rows] == [
        ("sand/1.tif", "sand"),
        ("water/1.tif", "water"),
    ]
    strip = np.hstack([water, sand, 0 * sand, water]).repeat(2, 0).repeat(2, 1)
    result = fsrs.predict(model, write_tiff("a.tif", strip, nodata=0, **placed(metres=0.25)))
    tiles = [(row["left"], row["right"], row["class"]) for row in result["predictions"]]
    assert tiles == [(0, 64, "water"), (64, 128, "sand"), (192, 256, "water")]
    assert boxes(fsrs.predict(model, "a.tif", tile=0)) == [[0, 0, 256, 64]]
