"""The same labels give the same dataset, whoever exported or copied them."""

import json
import shutil
import unicodedata
import zipfile
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import fsrs
from fsrs.cli.main import main
from fsrs.data.catalogue import load_dataset
from fsrs.data.imagery import ArrayPicture
from fsrs.data.scenes import Object, Scene
from fsrs.errors import FsrsError
from tests import exports
from tests.exports import EXPORTS, features, layer, placed
from tests.helpers import noise, scene, write, write_tiff

NAMES = ["no", "pilot boat", "båt", "007"]
SCENES = [scene(f"quai é{i}", *NAMES[: i + 1]) for i in range(5)]


def essence(scenes, test):
    """Each image's pixels, with its objects and whether it is for testing."""
    return {one.picture.decode().tobytes(): (one.objects, one.id in test) for one in scenes}


def assert_holds(path, scenes):
    dataset = load_dataset(path)
    assert essence(dataset.scenes, dataset.test) == essence(scenes, {s.id for s in scenes[3::4]})
    assert sorted(dataset.classes) == sorted(exports.classes_of(scenes))


@st.composite
def labelled(draw, name):
    width, height = draw(st.integers(8, 90)), draw(st.integers(8, 90))

    def span(length):
        return st.lists(st.integers(0, length), min_size=2, max_size=2, unique=True).map(sorted)

    rows = st.tuples(st.sampled_from(NAMES), span(width), span(height))
    drawn = draw(st.lists(rows, min_size=name == "s0", max_size=4))
    objects = (Object(label, (x[0], y[0], x[1], y[1])) for label, x, y in drawn)
    return Scene(name, ArrayPicture(noise(name, height, width)), tuple(objects))


@pytest.mark.parametrize("export", EXPORTS)
@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(scenes=st.tuples(*(labelled(f"s{i}") for i in range(5))))
def test_labels_survive_each_export(export, scenes):
    folder = mkdtemp(dir=".")
    export(folder, scenes)
    assert_holds(folder, scenes)


@pytest.mark.parametrize("export", EXPORTS)
def test_a_copy_through_windows_and_macos_changes_nothing(export):
    export("set/set", SCENES)
    for path in [each for each in Path("set").rglob("*") if each.is_file()]:
        write(path.with_name(f"._{path.name}"), b"\0\5\26\7")
        write(Path("set/__MACOSX", path.name), b"\0\5\26\7")
        write(path.with_name("Thumbs.db"), b"\xd0\xcf")
        write(path.with_name("desktop.ini"), "[.ShellClassInfo]".encode("utf-16"))
        if path.suffix in (".png", ".tif"):
            path.rename(path.with_name(unicodedata.normalize("NFD", path.name).upper()))
        elif ".aux" not in path.name:
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert_holds("set", SCENES)
    assert_holds(shutil.make_archive("my export", "zip", "set"), SCENES)


def test_every_format_meets_the_same_episodes(plugins):
    scenes = [scene(f"s{i}", "tug", "barge") for i in range(5)]
    ids = set()
    for export in (
        exports.cvat_coco,
        exports.labelimg_voc,
        exports.cvat_yolo,
        exports.dota_folders,
    ):
        export(export.__name__, scenes)
        options = fsrs.RunOptions(method="spy", dataset=export.__name__, novel=["tug"], shots=[2])
        ids.add(fsrs.run(options)[0].protocol["id"])
    assert len(ids) == 1


def test_two_formats_are_ambiguous_until_one_is_named():
    fewer = [one.keep(["no"]) for one in SCENES]
    exports.label_studio_yolo("set", SCENES)
    exports.label_studio_voc("set", fewer)
    with pytest.raises(FsrsError, match=r"Pascal VOC \(.*xml\) and YOLO"):
        load_dataset("set")
    for path in ("set/classes.txt", "set/labels", "set/labels/quai é0.txt"):
        assert_holds(path, SCENES)
    assert_holds("set/Annotations", fewer)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("a.txt", "0 32 32 8 8", "a.txt, line 1: YOLO values are shares"),
        ("a.txt", "0 0,5 0,5 0,1 0,1", "a.txt, line 1: '0,5'"),
        ("a.txt", "0 .5 .5 .1 .1\n\n0 .5 .5", "line 3"),
        ("a.txt", "tug .5 .5 .1 .1", "'tug'"),
        ("a.txt", "4 .5 .5 .1 .1", "uses the class 4"),
        ("a.txt", "0 .5 .5 .1 .1".encode("utf-16"), "not UTF-8"),
        ("b.txt", "0 .5 .5 .1 .1", "no image for .*b.txt"),
        ("obj.names", "barge", "name the classes differently"),
        ("data.yaml", "names: [", "not valid YAML"),
        ("data.yaml", "names: tug", "must be a list"),
    ],
)
def test_a_bad_yolo_set_is_explained(file, text, message):
    exports.labelimg_yolo("set", [scene("a", "tug")])
    write(f"set/{file}", text)
    with pytest.raises(FsrsError, match=message):
        load_dataset("set")


def test_yolo_without_names_or_with_confidences():
    write("set/a.png", noise(0, 50, 100))
    write("set/b.png", noise(1))
    write("set/a.txt", "3 0.5 0.5 0.2 0.4 0.97")
    dataset = load_dataset("set")
    assert [each.objects for each in dataset.scenes] == [(Object("3", (40, 15, 60, 35)),), ()]


def test_a_class_is_one_whatever_its_spaces_and_accents():
    exports.dota_folders("set", [scene("a", "pilot b\u00e5t", "pilot\u00a0ba\u030at")])
    assert load_dataset("set").classes == ("pilot b\u00e5t",)


def test_captions_beside_the_images_of_class_folders_are_no_labels():
    for name in "ab":
        write(f"set/{name}/1.png", noise(name))
        write(f"set/{name}/1.txt", "A harbour at noon")
    assert not load_dataset("set").boxes


def test_a_real_dota_scene(real):
    (one,) = load_dataset(real("samples/dota")).scenes
    assert one.objects[0] == Object("small-vehicle", (674, 375, 684, 395))
    assert one.resolution == pytest.approx(0.26617, abs=1e-5)
    assert (
        len(one.objects) == len(real("samples/dota/labelTxt/P1888.txt").read_text().split("\n")) - 3
    )


@pytest.fixture
def mapped():
    one = scene("a", "tug", "barge")
    write_tiff("set/scene.tif", one.picture.decode(), **placed())
    return one


@pytest.mark.parametrize(
    ("crs", "stated"),
    [("OGC:CRS84", "OGC:1.3:CRS84"), ("EPSG:4326", "EPSG::4326"), ("EPSG:32633", None)],
)
def test_a_layer_in_any_system(mapped, crs, stated):
    write("set/drawn.geojson", layer(features(mapped, crs=crs), stated))
    for path in ("set", "set/drawn.geojson", "set/scene.tif"):
        assert load_dataset(path).scenes[0].objects == mapped.objects


def test_one_layer_labels_scenes_of_two_systems(mapped):
    """The second scene is the first, stated in a UTM zone whose origin lies 10,000 km south."""
    south = placed()["transform"].translation(0, 10**7) @ placed()["transform"]
    write_tiff("set/south.tif", mapped.picture.decode(), crs="EPSG:32733", transform=south)
    write("set/drawn.geojson", layer(features(mapped)))
    assert [each.objects for each in load_dataset("set").scenes] == [mapped.objects] * 2


def test_a_layer_without_text_is_one_class_and_strays_are_counted(mapped):
    drawn = [each | {"properties": {"id": None}} for each in features(mapped)]
    write(
        "set/ferry.geojson", layer([*drawn, *features(mapped, 1, field="id"), {"geometry": None}])
    )
    dataset = load_dataset("set")
    assert dataset.classes == ("ferry",)
    assert dataset.notes == ("Features of ferry.geojson with no area on any image: 3.",)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"properties": {"kind": "tug", "owner": "Ola"}}, "any of the fields kind, owner"),
        ({"geometry": {"type": "Point", "coordinates": [13, 52]}}, "feature 1 is a Point"),
        ({"geometry": {"type": "Polygon", "coordinates": [13, 52]}}, "malformed"),
        ({"geometry": {"type": "Polygon", "coordinates": [[[52, 13], [53, 14]]]}}, "No feature"),
    ],
)
def test_a_bad_layer_is_explained(mapped, change, message):
    write("set/drawn.geojson", layer(each | change for each in features(mapped)))
    with pytest.raises(FsrsError, match=message):
        load_dataset("set")


def test_a_products_metadata_is_no_second_format(mapped):
    write("set/drawn.geojson", layer(features(mapped)))
    write("set/scene.xml", "<isd><IMD/></isd>")
    write("set/scene.txt", "Acquired on 3 May")
    assert load_dataset("set").scenes[0].objects == mapped.objects


def test_predictions_beside_the_labels_are_not_learnt_from(mapped):
    write("set/drawn.geojson", layer(features(mapped)))
    guess = {"properties": {"class": "yacht", "score": 0.4, "image": "scene.tif"}}
    write("set/map.geojson", layer(each | guess for each in features(mapped)))
    assert load_dataset("set").scenes[0].objects == mapped.objects
    assert load_dataset("set/map.geojson").classes == ("yacht",)


def test_a_layers_coordinate_system_is_never_a_path(mapped):
    content = layer(features(mapped)) | {"crs": {"properties": {"name": "set/scene.prj"}}}
    write("set/drawn.geojson", content)
    with pytest.raises(FsrsError, match="Use an EPSG code"):
        load_dataset("set")


def test_one_scene_gives_training_and_test_ground_apart(plugins):
    boxes = [(x, 10, x + 20, 30) for x in range(10, 2000, 100)]
    objects = tuple(Object(("tug", "barge")[i % 2], box) for i, box in enumerate(boxes))
    one = Scene("a", ArrayPicture(noise(0, 64, 2000)), objects)
    exports.qgis("set", [one])
    fsrs.run(fsrs.RunOptions(method="spy", dataset="set", novel=["tug"], shots=[2], episodes=1))
    calls = dict(reversed(plugins))
    np.testing.assert_array_equal(
        calls["fit"].scenes[0].picture.decode(), noise(0, 64, 2000)[:, :1500]
    )
    np.testing.assert_array_equal(calls["encode"][0], noise(0, 64, 2000)[:, 1500:])


@pytest.mark.parametrize("name", ["../escaped.txt", "a\\..\\..\\escaped.txt", "{here}/escaped.txt"])
def test_an_archive_cannot_write_outside_its_folder(name, tmp_path):
    with zipfile.ZipFile("set.zip", "w") as archive:
        archive.writestr(name.format(here=tmp_path), "text")
    with pytest.raises(FsrsError, match="outside its folder"):
        load_dataset("set.zip")
    assert not list(tmp_path.rglob("*escaped*"))


def test_xml_entities_are_not_expanded():
    exports.labelimg_voc("set", [scene("a", "&name;")])
    write("set/a.xml", '<!DOCTYPE a [<!ENTITY name "tug">]>' + Path("set/a.xml").read_text())
    with pytest.raises(FsrsError, match="DOCTYPE"):
        load_dataset("set")


def test_the_survey_has_sizes_and_a_sheet_with_the_boxes(capsys):
    picture = ArrayPicture(np.zeros((100, 200, 3), np.uint8))
    exports.cvat_yolo("set", [Scene("a", picture, (Object("tug", (50, 40, 130, 60)),))])
    assert main(["data", "set", "--sheet", "sheet.png", "--json"]) == 0
    survey = json.loads(capsys.readouterr().out)
    assert (survey["widths"], survey["box_sides"]) == ([200] * 3, {"tug": [40] * 3})
    columns = np.flatnonzero(np.asarray(Image.open("sheet.png"))[18 + 8 * 50].any(1))
    assert [columns[0], columns[-1]] == [8 * 50, 8 * 130]
