import json
import socket
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fsrs
from fsrs.data.scenes import count_objects
from fsrs.harness.records import Metric, Record
from fsrs.methods.detection.two_stage import TwoStageDetector
from fsrs.nn.faster_rcnn import FasterRCNN
from fsrs.nn.training import DivergedError
from fsrs.samplers.crops import CropSampler
from tests.helpers import BRIEF, ROOT, scene, write_coco


def run(method="spy", **options):
    defaults = {"dataset": "toy", "shots": [2], "episodes": 2, "device": "cpu"}
    return fsrs.run(fsrs.RunOptions(method=method, **defaults | options))


def received(calls, kind):
    return [value for name, value in calls if name == kind]


def test_no_novel_label_and_no_test_image_reaches_a_method(plugins, toy):
    run(shots=[3])
    novel = set(toy.splits["1"])
    tested = {each.picture.digest for each in toy.scenes if each.id in toy.test}
    (base,) = received(plugins, "fit")
    assert set(base.classes) == set(count_objects(base.scenes)) == set(toy.classes) - novel
    for examples in [base, *received(plugins, "adapt")]:
        assert not {each.picture.digest for each in examples.scenes} & tested
    for support in received(plugins, "adapt"):
        assert {count_objects(support.scenes)[name] for name in novel} == {3}
    assert {type(query) for batch in received(plugins, "predict") for query in batch} == {
        np.ndarray
    }


def test_pitfall_15_fine_tuning_and_support_chips_use_the_recorded_shot(monkeypatch):
    scenes = [scene(f"s{i}", *["ship"] * 5, "base") for i in range(4)]
    seen, original = set(), CropSampler.__init__

    def spy(self, examples, *arguments):
        original(self, examples, *arguments)
        seen.update((each.id, box) for each in examples.scenes for box in each.boxes_of("ship"))

    monkeypatch.setattr(CropSampler, "__init__", spy)
    path = write_coco("set/labels.json", scenes, ["ship", "base"])
    options = {"novel": ["ship"], "shots": [1], "episodes": 1, "recipe": "quick"}
    (record,) = run("msffdet", dataset=str(path), settings=BRIEF, **options)
    ((image, (box,)),) = record.episodes[0]["shots"]["ship"].items()
    assert seen == {(image, box)}


@pytest.mark.parametrize(
    ("plain", "spelt"),
    [
        ({"split": 1, "shots": 2}, {"split": "1", "shots": [2]}),
        ({"novel": "red boat"}, {"novel": ["red boat"]}),
    ],
)
def test_a_lone_value_or_a_numbered_split_is_the_same_run(plugins, plain, spelt):
    assert [each.protocol for each in run(**plain)] == [each.protocol for each in run(**spelt)]


def test_the_record(plugins, tmp_path):
    low, high = run(shots=[5, 2, 5], episodes=3, settings={"size": "4", "capped": "false"})
    assert (low.protocol["shots"], high.protocol["shots"], low.variant) == (2, 5, "size=4")
    assert low.cost.params == 4 * 6 + 6
    assert low.cost.fps == pytest.approx(1000 / low.cost.latency_ms)
    assert len(low.metrics["nap"].values) == len(low.episodes) == 3
    text = Path("results", f"{low.name}.json").read_text()
    assert Record.model_validate_json(text).model_dump_json() == low.model_dump_json()
    for private in (tmp_path, ROOT, Path.home(), f'"{socket.gethostname()}"'):
        assert str(private) not in text
    pictures = list(Path("results/pictures", low.name).iterdir())
    assert [Image.open(each).size for each in pictures] == [(1024, 1024)] * 6
    assert run()[0].variant is None
    assert len(list(Path("results").glob("*.json"))) == 3


def test_pitfall_6_reaching_the_cap_is_reported(plugins, capsys):
    (record,) = run(settings={"capped": True})
    assert "cap on detections was reached on 32 images" in record.notes[0]
    assert record.notes[0] in capsys.readouterr().err


@pytest.mark.parametrize(
    ("values", "mean", "ci95"),
    [([40, 50, 60], 50, 4.302653 * 10 / 3**0.5), ([7], 7, None), ([None, None], None, None)],
)
def test_pitfall_18_students_interval(values, mean, ci95):
    metric = Metric.over(values)
    assert (metric.mean, metric.ci95, metric.values) == (mean, pytest.approx(ci95), values)


def test_what_changes_a_fit_fits_again(plugins):
    same = [{}, {"shots": [3]}, {"episodes": 1}]
    different = [{"seed": 1}, {"split": "2"}, {"settings": {"size": 2}}, {"precision": "bfloat16"}]
    for options in same + different:
        run(**{"precision": "float32"} | options)
    assert len(received(plugins, "fit")) == 1 + len(different)


@pytest.mark.parametrize("method", ["msffdet", "plain"])
def test_a_second_run_trains_nothing(plugins, monkeypatch, method):
    (first,) = run(method, settings=BRIEF)
    monkeypatch.setattr(FasterRCNN, "losses", lambda *_: pytest.fail("It trained."))
    monkeypatch.setattr(TwoStageDetector, "fit", lambda *_: pytest.fail("It fitted."))
    (second,) = run(method, settings=BRIEF)
    assert (second.metrics, second.cost.fit_seconds) == (first.metrics, first.cost.fit_seconds)
    assert second.cost.adapt_seconds == first.cost.adapt_seconds


def test_damaged_cache_entries_are_rebuilt(capsys):
    (first,) = run("msffdet", settings=BRIEF)
    entries = list(Path("cache").rglob("*.safetensors"))
    for path in entries:
        content = bytearray(path.read_bytes())
        content[-9] ^= 1
        path.write_bytes(content)
    assert run("msffdet", settings=BRIEF)[0].metrics == first.metrics
    assert capsys.readouterr().err.count("is damaged") == len(entries) == 4


@pytest.mark.parametrize("settings", [{"base.lr": 1e30}, {"tune.lr": 1e30, "tune.steps": 1}])
def test_divergence_leaves_no_record(settings):
    with pytest.raises(DivergedError, match="NaN"):
        run("msffdet", settings=BRIEF | settings)
    assert not list(Path("results").iterdir())


def test_committed_records_open_under_their_own_names():
    paths = list((ROOT / "leaderboards").rglob("*.json"))
    assert paths
    for path in paths:
        record = Record.model_validate_json(path.read_text())
        assert (record.name, record.protocol["validation"]) == (path.stem, False)
        assert record.model_dump(mode="json") == json.loads(path.read_text())
        assert record.dataset != "toy"


def test_the_standard_recipe_learns_from_real_images_at_half_size(real):
    settings = {"base.steps": 0, "tune.steps": 100, "tune.lr": 1e-3, "tune.warmup": 10}
    settings |= {"scale": 0.45, "tune.crop": 128}
    options = {"dataset": str(real("nwpu")), "validate": True, "shots": [10], "episodes": 1}
    (record,) = run("msffdet", settings=settings, **options)
    assert record.pretraining == "ImageNet-1k"
    assert record.metrics["ap50"].mean > 10
