"""Fitting, saving and loading models."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import torch
from safetensors.torch import save_file

import fsrs
from fsrs.cli.main import main
from fsrs.data.imagery import ArrayPicture
from fsrs.data.object_crops import crop_objects
from fsrs.data.scenes import Object, Scene, count_objects
from fsrs.errors import FsrsError
from fsrs.harness.fitting import Fitted
from fsrs.mapping import model as saving
from fsrs.nn.backbone import Backbone
from fsrs.registry import METHODS
from tests import exports
from tests.helpers import BRIEF, noise, painted, scene, write, write_coco, write_folders

FEW_VIEWS = {"inference.min_score": 0.001, "base.views": 32, "tune.views": 32}


def brief(name):
    known = METHODS.load(name).config_class().flat()
    return {key: value for key, value in (BRIEF | FEW_VIEWS).items() if key in known}


def examples(toy, folder, *classes, count=6):
    scenes = [s for one in toy.scenes[40:] if (s := one.keep(classes)).objects][:count]
    return write_coco(f"{folder}/labels.json", scenes, classes)


def layouts(predictor):
    return {name: each.stride() for name, each in predictor.saved().items()}


@pytest.mark.parametrize("name", METHODS.names())
def test_every_method_predicts_the_same_after_saving(name, toy, weights_for, monkeypatch):
    weights_for(name)
    adapted, learn = [], Fitted.learn
    monkeypatch.setattr(Fitted, "learn", lambda *a: adapted.append(learn(*a)) or adapted[0])
    ways = 1 if METHODS.load(name).task == "detection" else 2
    path = examples(toy, "set", *["red plane", "blue boat"][:ways], count=12)
    fitted = fsrs.fit(path, "model", method=name, recipe="quick", settings=brief(name)).fitted
    loaded = fsrs.Model.load("model")
    assert len(adapted) == 1
    # Another layout sums in another order, which only some processors show in the scores.
    assert layouts(loaded._predictors[0]) == layouts(adapted[0].predictor)
    with fitted.runtime.inference():
        queries = fitted.method.encode(fitted.model, [toy.scenes[0].picture.decode()])
    (before,), ((after,),) = (
        fitted.apply(adapted[0].predictor, queries),
        loaded._outputs([toy.scenes[0].picture.decode()]),
    )
    if loaded.manifest.task == "detection":
        before, after = (np.column_stack([x.boxes, x.scores, x.labels]) for x in (before, after))
        assert len(before)
    torch.testing.assert_close(after, before, rtol=0, atol=0)


def test_pitfalls_26_and_27_one_new_class_on_a_base_repeats_in_a_fresh_offline_process(toy):
    scenes = [s for one in toy.scenes[40:60] if (s := one.keep(["red plane"])).objects]
    renamed = [
        Scene(s.id, s.picture, tuple(o._replace(name="glider") for o in s.objects)) for s in scenes
    ]
    write_coco("set/labels.json", renamed, ["glider"])
    model = fsrs.fit("set", "model", method="msffdet", base="toy", settings=BRIEF)
    assert model.manifest.classes == tuple(sorted([*toy.classes, "glider"]))
    here = fsrs.predict(model, write("a.png", toy.scenes[0].picture.decode()), threshold=0)
    for folder in ("set", "cache"):
        shutil.rmtree(folder)
    command = ["fsrs", "predict", "model", "a.png", "--out", "a.csv", "--threshold", "0", "--json"]
    command[0] = Path(sys.executable).with_name("fsrs")
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": "empty"}
    assert here["predictions"]
    assert json.loads(subprocess.check_output(command, env=offline)) == here


def test_the_default_detector_learns_one_class_from_examples_alone(toy, weights_for):
    weights_for("dinov2-det")
    planes = [name for name in toy.classes if name.endswith("plane")]
    scenes = [
        Scene(s.id, s.picture, tuple(o._replace(name="plane") for o in s.keep(planes).objects))
        for s in toy.scenes[:40]
    ]
    write_coco("set/labels.json", scenes[20:], ["plane"])
    truth = write_coco("test/labels.json", scenes[:20], ["plane"])
    assert main(["fit", "--examples", "set", "--out", "model", "--recipe", "quick"]) == 0
    assert main(["predict", "model", "test", "--out", "found.json"]) == 0
    assert json.loads(Path("model/model.json").read_text())["method"] == "dinov2-det"
    assert fsrs.score(truth, Path("found.json"))["ap50"] > 70


def test_the_default_classifier_learns_from_one_image_a_class(toy, weights_for):
    weights_for("dinov2-proto")
    crops = crop_objects(toy).scenes
    for name in ("red tank", "blue plane"):
        for number, crop in enumerate([each for each in crops if each.label == name][:9]):
            write(f"{'test' if number else 'set'}/{name}/{number}.png", crop.picture.decode())
    rows = fsrs.predict(fsrs.fit("set", recipe="quick"), "test")["predictions"]
    assert [row["class"] for row in rows] == ["blue plane"] * 8 + ["red tank"] * 8


def test_an_earlier_detector_keeps_the_classes_that_are_not_learnt_again(plugins):
    exports.cvat_coco("first", [scene("a", "barge", "tug")])
    exports.cvat_coco("second", [scene("b", "yacht")])
    exports.cvat_coco("third", [scene("c", "barge", "yacht")])
    fsrs.fit("first", "model", method="spy")
    second = fsrs.fit("second", "model", base="model")
    assert second.manifest.classes == ("barge", "tug", "yacht")
    assert [part.classes for part in second.manifest.parts] == [("barge", "tug"), ("yacht",)]
    third = fsrs.fit("third", "model", base="model").manifest
    assert [(part.classes, part.replaced) for part in third.parts] == [
        (("barge", "tug"), ("barge",)),
        (("barge", "yacht"), ()),
    ]
    assert sum(name == "fit" for name, _ in plugins) == 1
    assert {each.name for each in Path("model").iterdir()} == {"model.json", third.weights}


def test_only_the_ground_near_a_large_scenes_labels_is_learnt_from(plugins):
    boxes = [(9000, 50, 9040, 90), (9100, 50, 9140, 90), (200, 13_000, 240, 13_040)]
    profile = {"dtype": "uint8", "tiled": True, "sparse_ok": True, **exports.placed()}
    with rasterio.open("scene.tif", "w", "GTiff", 14_000, 14_000, 1, **profile) as file:
        for left, top, right, bottom in boxes:
            file.write(np.full((1, 40, 40), 200, np.uint8), window=((top, bottom), (left, right)))
    drawn = Scene("", None, tuple(Object("tank", box) for box in boxes))
    model = fsrs.fit(write("tank.geojson", exports.layer(exports.features(drawn))), method="spy")
    support = dict(plugins)["adapt"]
    assert count_objects(support.scenes) == {"tank": 3}
    assert model.manifest.preprocessing.resolution == pytest.approx(0.5, rel=5e-3)
    for view in support.scenes:
        pixels = view.picture.decode()
        assert pixels.shape == (1024, 1024, 3)
        for left, top, right, bottom in np.array(view.boxes_of("tank"), int):
            assert (pixels[top:bottom, left:right] == 200).all()


def test_small_objects_are_enlarged_in_examples_and_scenes_alike(plugins):
    box = (20, 20, 32, 32)
    exports.cvat_voc(
        "set", [Scene("a", ArrayPicture(painted([box], 50, 80)), (Object("car", box),))]
    )
    model = fsrs.fit("set", method="blobs")
    (view,) = dict(plugins)["adapt"].scenes
    assert (view.picture.decode().shape, view.boxes_of("car")) == (
        (150, 240, 3),
        [(60, 60, 96, 96)],
    )
    (row,) = fsrs.predict(model, "set/JPEGImages")["predictions"]
    assert [row["left"], row["bottom"]] == pytest.approx([20, 32], abs=0.7)
    assert dict(plugins)["predict"] == (150, 240)


def test_a_model_holds_its_weights_but_not_their_path(tmp_path):
    save_file(Backbone("resnet10t", [32]).net.state_dict(), path := tmp_path / "mine.safetensors")
    settings = {"backbone": "resnet10t", "weights": str(path), "strides": [8], "base.steps": 0}
    fsrs.fit(write_folders("set", {"a": 2, "b": 2}), "model", method="protonet", settings=settings)
    path.unlink()
    assert str(tmp_path) not in Path("model/model.json").read_text()
    assert fsrs.predict("model", "set")["images"] == 4


@pytest.mark.parametrize("kept", ["notes/thesis.txt", "notes/model.json", "notes"])
def test_out_never_replaces_what_is_not_a_model(kept, blobs):
    write(kept, '"mine"')
    with pytest.raises(FsrsError, match="notes"):
        fsrs.fit("examples", "notes", method="blobs")
    assert Path(kept).read_text() == '"mine"'


@pytest.mark.parametrize("out", ["model", "new"])
def test_an_interrupted_save_leaves_the_old_model_or_none(blobs, out, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    exports.cvat_coco("other", [scene("a", "tug")])
    with monkeypatch.context() as patch:
        patch.setattr(saving.Manifest, "model_dump_json", interrupted)
        assert main(["fit", "--method", "blobs", "--examples", "other", "--out", out]) == 130
    assert fsrs.Model.load(blobs).manifest.classes == ("ship",)
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "from a later fsrs"),
        ({"weights": "../x.safetensors"}, "does not hold an fsrs model"),
        ({"weights": f"weights-{16 * '0'}.safetensors"}, "missing or damaged"),
        ({"method": "protonet", "config": {"backbone": "conv4"}}, "does not fit"),
        ({"method": "protonet", "config": {"backbone": "hf-hub:a/b"}}, "Unknown backbone"),
    ],
)
def test_a_damaged_model_is_explained(blobs, change, message):
    write("model/model.json", json.loads(Path("model/model.json").read_text()) | change)
    with pytest.raises(FsrsError, match=message):
        fsrs.Model.load(blobs)


def test_a_model_of_format_1_opens():
    """It is ProtoNet on raw pixels, fitted to one black and one white image."""
    for name, value in (("night", 30), ("snow", 220)):
        write(f"in/{name}.png", np.full((16, 16, 3), value, np.uint8))
    rows = fsrs.predict(Path(__file__).with_name("format-1"), "in")["predictions"]
    assert [row["class"] for row in rows] == ["black", "white"]


def test_labels_that_do_not_suit_the_method_are_refused(plugins):
    write_folders("folders", {"a": 1, "b": 1})
    exports.cvat_coco("one", [scene("a", "tug")])
    exports.cvat_coco("none", [Scene("a", ArrayPicture(noise(0)), ())])
    for path, method, message in (
        ("folders", "spy", "has no boxes"),
        ("one", "colour", "needs two classes"),
        ("none", "spy", "no labelled object"),
    ):
        with pytest.raises(FsrsError, match=message):
            fsrs.fit(path, "model", method=method)
    assert not Path("model").exists()
