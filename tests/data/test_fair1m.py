from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import fsrs
from fsrs.data import fair1m
from fsrs.data.catalogue import load_dataset
from fsrs.data.imagery import FilePicture
from fsrs.data.object_crops import crop_objects
from fsrs.errors import FsrsError
from tests.helpers import noise, write


def write_scene(part, number, pixels, *objects):
    body = "".join(
        f"<object><possibleresult><name>{name}</name></possibleresult><points>"
        + "".join(f"<point>{point}</point>" for point in points.split())
        + "</points></object>"
        for name, points in objects
    )
    write(f"data/fair1m/{part}/images/{number}.tif", pixels)
    return write(f"data/fair1m/{part}/labelXml/{number}.xml", f"<a><objects>{body}</objects></a>")


def test_the_papers_hierarchy():
    assert Counter(fair1m.CATEGORIES.values()) == {
        "Ship": 9, "Vehicle": 10, "Airplane": 11, "Court": 4, "Road": 3,
    }  # fmt: skip
    assert (len(fair1m.NOVEL), set(fair1m.NOVEL) & set(fair1m.VALIDATION)) == (23, set())


def test_objects_are_cut_once_as_upright_rectangles(monkeypatch):
    pixels, other = noise("scene"), noise("other", 40, 600)
    four_channels = np.dstack([pixels, np.zeros((64, 64), np.uint8)])
    diamond, edge, flat = "10,5 4.5,9 10,13 15.2,9 10,5", "-5,60 9,60 9,70 -5,70", "3,3 9,3 9,3 3,3"
    write_scene(
        "train/part1", 0, four_channels, ("Van", diamond), ("Other-Ship", edge), ("Bus", flat)
    )
    write_scene("validation", 0, other, ("Bridge", "0,0 512,0 512,40 0,40"))
    dataset = load_dataset("fair1m")
    assert (dataset.test, dataset.partial) == ({"validation/0"}, True)
    van, ship, bridge = crop_objects(dataset).scenes
    np.testing.assert_array_equal(van.picture.decode(), pixels[5:13, 4:16])
    np.testing.assert_array_equal(ship.picture.decode(), pixels[60:, :9])
    assert (ship.label, bridge.picture.decode().shape) == ("other-ship", (20, 256, 3))
    assert van.kin == ship.kin != bridge.kin

    write(van.picture.file, b"cut short")
    np.testing.assert_array_equal(crop_objects(dataset).scenes[1].picture.decode(), pixels[60:, :9])
    monkeypatch.setattr(FilePicture, "decode", lambda _: pytest.fail("It cropped again."))
    assert crop_objects(dataset).scenes[0].picture == van.picture


@pytest.mark.parametrize(
    ("name", "points", "message"),
    [("Tram", "1,1 5,5", "'Tram'"), ("Van", "1,1 5", "x,y"), ("Van", "1,1 5,nan", "'nan'")],
)
def test_a_bad_object_is_named(name, points, message):
    write_scene("train/part1", 7, noise(0), (name, points))
    with pytest.raises(FsrsError, match=rf"7\.xml, object 1.*{message}"):
        load_dataset("fair1m")


def test_entities_are_not_expanded():
    path = write_scene("train/part1", 0, noise(0), ("&v;", "1,1 5,5"))
    write(path, '<!DOCTYPE a [<!ENTITY v "Van">]>' + Path(path).read_text())
    with pytest.raises(FsrsError, match="DOCTYPE"):
        load_dataset("fair1m")


def test_real_scenes(real):
    survey = fsrs.survey(real("fair1m"))
    assert (survey["images"], survey["partial"]) == (119, True)
    assert sum(survey["classes"].values()) == 4870 - 5
    assert "no area in their image: 5" in survey["notes"][-1]
