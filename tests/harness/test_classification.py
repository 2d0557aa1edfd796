import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fsrs
from fsrs.data.catalogue import load_dataset
from fsrs.data.scenes import Dataset
from fsrs.harness.classification import ClassificationBenchmark
from fsrs.harness.classification_split import split_dataset
from fsrs.harness.records import Record
from fsrs.seeds import generator
from tests.helpers import image, write, write_folders, write_tiff


def options(**given):
    return fsrs.RunOptions(**{"method": "colour", "dataset": "toy", "episodes": 20} | given)


def run(**given):
    return fsrs.run(options(**{"shots": [1]} | given))


def received(calls, kind):
    return [value for name, value in calls if name == kind]


def folders(scenes):
    classes = tuple(sorted({each.label for each in scenes}))
    return Dataset("sample", classes, tuple(scenes), frozenset(), boxes=False)


def test_a_fifth_is_held_out_and_pools_are_cut_to_500():
    sizes = {"large": 3000, "small": 50, "novel": 700, "rare": 30}
    data = folders([image(name, i) for name, count in sizes.items() for i in range(count)])
    split = split_dataset(data, None, options(novel=["novel", "rare"]))
    assert Counter(each.label for each in split.train) == {"large": 2400, "small": 40}
    tested = Counter(each.label for each in split.test)
    assert tested == {"large": 500, "small": 10, "novel": 500, "rare": 30}
    assert not {each.id for each in split.train} & {each.id for each in split.test}


def test_crops_of_a_scene_stay_on_one_side_of_the_split(toy):
    split = split_dataset(toy, None, options())
    held = [each for each in split.test if each.label in split.base]
    assert not {each.group for each in held} & {each.group for each in split.train}
    trained = Counter(each.label for each in split.train)
    for name, count in Counter(each.label for each in held).items():
        assert count / (count + trained[name]) == pytest.approx(0.2, abs=0.02)


def test_copies_saved_otherwise_never_face_each_other():
    root = write_folders("set", dict.fromkeys("abcd", 10))
    for path in list(root.glob("*/*.png")):
        Image.open(path).save(path.with_suffix(".bmp"))
    shutil.copy(root / "a/0.png", root / "c/mislabelled.png")
    chosen = options(novel=["a", "b"], ways=2, shots=[2], queries=2, episodes=100)
    benchmark = ClassificationBenchmark(load_dataset(root), chosen)

    def contents(examples):
        return {each.picture.decode().tobytes() for each in examples.scenes}

    for episode in benchmark.protocols[0].episodes:
        assert not contents(episode.support) & contents(episode.queries)
        assert not contents(benchmark.base) & (
            contents(episode.support) | contents(episode.queries)
        )


def test_episodes_depend_on_the_data_the_seed_and_the_number_alone(toy):
    def protocol(data=toy, **given):
        return ClassificationBenchmark(data, options(**{"shots": [5]} | given)).protocols[-1]

    shuffled = tuple(toy.scenes[i] for i in generator(0).permutation(len(toy.scenes)))
    same = [protocol(replace(toy, scenes=shuffled)), protocol(sampler="fine-grained")]
    assert {each.id for each in [*same, protocol(shots=[1, 5])]} == {protocol().id}
    assert protocol(episodes=3).episodes[2].id == protocol().episodes[2].id
    others = {"seed": 1, "split": "2", "ways": 4, "queries": 9, "test_sampler": "fine-grained"}
    assert len({protocol().id, *(protocol(**{k: v}).id for k, v in others.items())}) == 6


def test_validation_uses_only_the_training_images_of_base_classes(toy):
    trained = {each.id for each in split_dataset(toy, None, options()).train}
    split = split_dataset(toy, None, options(validate=True))
    assert split.novel == tuple(sorted(toy.validation["1"]))
    assert {each.id for each in split.train + split.test} == trained


def test_scores_of_a_method_with_known_errors(plugins):
    for name, grey in {"dark": 0, "light": 200, "twin": 200, "b1": 90, "b2": 130}.items():
        for i in range(10):
            write(f"set/{name}/{i}.png", np.full((2 + i, 2 + len(name) + grey, 3), grey, np.uint8))
    chosen = {"dataset": "set", "novel": ["dark", "light", "twin"], "ways": 3, "queries": 1}
    (record,) = run(**chosen, episodes=30)
    metrics, confusion = record.metrics, record.confusion["accuracy"]
    assert metrics["accuracy"].values == [pytest.approx(200 / 3)] * 30
    assert metrics["accuracy/dark"].mean == metrics["accuracy_all/b1"].mean == 100
    assert metrics["accuracy/light"].mean + metrics["accuracy/twin"].mean == pytest.approx(100)
    assert confusion["dark"] == {"dark": 30}
    assert confusion["light"] == confusion["twin"]
    assert metrics["accuracy_all"].mean > metrics["accuracy"].mean
    assert {len(each.values) for each in metrics.values()} == {30}
    saved = Record.model_validate_json(Path("results", f"{record.name}.json").read_text())
    assert saved == record
    assert Image.open(Path("results/pictures", record.name, "confusion.png")).width > 500


def test_each_image_is_encoded_once_and_a_second_run_adapts_only_for_timing(plugins, monkeypatch):
    monkeypatch.setattr("fsrs.harness.run.latencies", lambda _, predictors, __: [1, 1])
    first = run(shots=[1, 5], episodes=120)
    images = [each.tobytes() for batch in received(plugins, "encode") for each in batch]
    assert len(images) == len(set(images)) == first[0].protocol["test_images"]
    plugins.clear()
    assert run(shots=[1, 5], episodes=120) == first
    assert (len(received(plugins, "fit")), len(received(plugins, "adapt"))) == (0, 2)


def test_pitfall_21_position_tells_nothing(plugins):
    (record,) = run(method="position", episodes=200)
    assert record.metrics["accuracy"].mean == pytest.approx(20, abs=1.2)


def test_pitfall_23_a_small_class_is_named_and_too_few_are_refused(plugins, capsys):
    write_folders("set", {"tiny": 5, "a": 6, "b": 6, "c": 6, "base": 30, "other": 30})
    chosen = {"dataset": "set", "novel": ["tiny", "a", "b", "c"], "queries": 1, "shots": [4, 5]}
    with pytest.raises(fsrs.FsrsError, match="5 ways need 5 classes, but there are 4"):
        run(**chosen)
    assert not received(plugins, "fit")
    low, high = run(**chosen, ways=3)
    assert (low.protocol["left_out"], high.protocol["left_out"]) == ([], ["tiny"])
    assert "5 + 1 = 6 places: tiny (5)" in high.notes[0]
    assert high.notes[0] in capsys.readouterr().err
    assert high.metrics["accuracy/tiny"].mean is None


def test_the_training_sampler_is_a_variant_under_the_same_protocol(plugins):
    (plain,), (fine,) = run(sampler="uniform"), run(sampler="fine-grained")
    assert (plain.variant, fine.variant) == (None, "sampler=fine-grained")
    assert plain.name != fine.name
    assert [each.sampler.__name__ for each in received(plugins, "fit")] == [
        "uniform",
        "fine_grained",
    ]
    assert fine.minus(plain, "accuracy").values == [0] * 20
    with pytest.raises(fsrs.FsrsError, match="different protocols"):
        fine.minus(run(seed=1)[0], "accuracy")


def test_one_category(plugins):
    (record,) = run(category="Boat", ways=2)
    assert {n for each in received(plugins, "adapt") for n in each.classes} == {
        f"{paint} boat" for paint in ("red", "blue", "yellow", "white")
    }
    assert set(record.confusion["accuracy"]) == {"blue boat", "yellow boat"}
    assert (record.protocol["category"], len(received(plugins, "fit")[0].classes)) == ("boat", 6)


def test_another_dataset_is_all_novel(plugins):
    write_folders("data/other", dict.fromkeys("abcde", 3))
    (record,) = run(test_dataset="other", queries=2)
    assert {n for each in received(plugins, "adapt") for n in each.classes} == set("abcde")
    assert (record.dataset, record.protocol["test_dataset"]) == ("toy", "other")
    assert record.metrics["accuracy_all"].mean is None


def test_chosen_bands_decide_what_can_be_learned():
    for label, name in enumerate("abcd"):
        for i in range(12):
            pixels = generator(name, i).normal((3000, 20000 + 400 * label), 50, (8, 8, 2))
            write_tiff(f"set/{name}/{i}.tif", pixels.astype(np.uint16))
    chosen = {"method": "protonet", "dataset": "set", "novel": ["b", "c"], "ways": 2, "queries": 5}
    chosen |= {"recipe": "quick", "settings": {"base.steps": 5, "base.shots": "1"}}
    (useless,), (telling,) = run(**chosen, bands=["1"]), run(**chosen, bands=["2"])
    assert useless.metrics["accuracy"].mean < 70 < 95 < telling.metrics["accuracy"].mean
    assert telling.protocol["bands"] == ["2"]


def test_the_frozen_control_on_real_images(real):
    chosen = {"method": "protonet", "dataset": str(real("eurosat")), "settings": {"base.steps": 0}}
    (record,) = run(**chosen, shots=[5], episodes=4, validate=True)
    assert record.pretraining == "ImageNet-1k"
    assert record.metrics["accuracy"].mean > 70
