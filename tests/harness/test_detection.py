"""The detection protocol: splits, episodes and published lists."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from fsrs.data.catalogue import load_dataset
from fsrs.data.scenes import count_objects
from fsrs.errors import FsrsError
from fsrs.harness.detection import DetectionBenchmark
from fsrs.harness.options import RunOptions
from tests.helpers import ROOT, dataset, scene, write, write_coco

SMALL = dataset(
    [scene("001", "ship", "ship", "base"), scene("002", "ship", "ship"), scene("003", "base")],
    [scene("004", "ship", "base")],
)


def benchmark(data, **options):
    return DetectionBenchmark(data, RunOptions(method="", dataset="", **options))


def protocol(data, **options):
    return benchmark(data, **options).protocols[0]


def lists(train="001\n002\n003", test="004", ship="002\n001", k=3):
    write("lists/Main/train.txt", train)
    write("lists/Main/test.txt", test)
    write(f"lists/benchmark_{k}shot/box_{k}shot_ship_train.txt", ship)
    write(f"lists/benchmark_{k}shot/box_{k}shot_base_train.txt", "003")
    return {"lists": "lists", "novel": ["ship"], "shots": [k]}


def test_pitfall_14_too_few_boxes_are_refused_with_their_count():
    with pytest.raises(FsrsError, match=r"K=5 needs 5 training boxes of 'ship'.* has 4"):
        benchmark(SMALL, novel=["ship"], shots=[3, 5])


def test_pitfall_16_unlabelled_objects_are_counted():
    (episode,) = protocol(SMALL, novel=["ship"], shots=[3], episodes=1).episodes
    assert count_objects(episode.support.scenes)["ship"] == 3
    assert episode.manifest["unlabelled"] == {"ship": 1}


def test_pitfall_17_processes_and_file_orders_agree(toy):
    code = (
        "import sys; from tests.harness.test_detection import *;"
        "print(protocol(load_dataset(sys.argv[1]), novel=['red boat', 'blue tank'], shots=[3]).id)"
    )
    scenes, classes = toy.scenes[:60], list(toy.classes)
    here = write_coco("a/set.json", scenes, classes).resolve()
    there = write_coco("b/other.json", scenes[::-1], classes[::-1]).resolve()
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    theirs = subprocess.check_output([sys.executable, "-c", code, there], cwd=ROOT, env=environment)
    ours = protocol(load_dataset(here), novel=["blue tank", "red boat"], shots=[3])
    assert theirs.decode().strip() == ours.id


def test_episode_i_ignores_how_many_follow_and_the_other_ks(toy):
    (alone,) = protocol(toy, shots=[5], episodes=1).episodes
    among = benchmark(toy).protocols[1].episodes
    assert alone.id == among[0].id
    assert len({str(each.manifest) for each in among}) == 3


def test_the_id_follows_the_data_and_the_episodes(toy):
    first, *rest = toy.scenes
    repainted = replace(toy, scenes=(replace(first, picture=scene("new").picture), *rest))
    relabelled = replace(toy, scenes=(replace(first, objects=first.objects[1:]), *rest))
    variants = [{}, {"seed": 1}, {"split": "2"}, {"episodes": 2}, {"shots": [4]}]
    ids = [protocol(toy, **{"shots": [3]} | each).id for each in variants]
    ids += [protocol(each, shots=[3]).id for each in (repainted, relabelled)]
    assert len(set(ids)) == len(ids)
    spelt = [name.upper().replace(" ", "_") for name in toy.splits["1"]]
    assert protocol(toy, novel=spelt, shots=[3]).id == ids[0]


def test_a_copy_of_a_test_image_never_trains():
    copy = replace(SMALL.scenes[-1], id="copy")
    made = benchmark(replace(SMALL, scenes=(copy, *SMALL.scenes)), novel=["ship"], shots=[1])
    assert [each.id for each in made.base.scenes] == ["001", "002", "003"]
    assert "copies of test images: copy" in made.protocols[0].notes[0]


def test_lists_are_cut_to_k_and_short_ones_are_noted():
    made = protocol(SMALL, **lists(ship="\ufeff2 \r\n\r\n001.jpg"))
    shots = made.episodes[0].manifest["shots"]["ship"]
    assert {key: len(boxes) for key, boxes in shots.items()} == {"002": 2, "001": 1}
    assert made.notes == ("base has only 1 of its 3 shots.",)
    assert len({str(each.manifest) for each in made.episodes}) == 1
    assert len({each.seed for each in made.episodes}) == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ship": "004"}, "must be training images"),
        ({"ship": "003"}, "hold no ship"),
        ({"ship": "001\n999"}, "line 2: '999'"),
        ({"test": "004\n001"}, "share 001"),
        ({"test": "\n"}, "is empty"),
    ],
)
def test_faulty_lists_are_refused(change, message):
    with pytest.raises(FsrsError, match=message):
        benchmark(SMALL, **lists(**change))


def test_a_k_without_lists_is_refused():
    with pytest.raises(FsrsError, match=r"box_2shot_base_train\.txt is missing.*benchmark_3shot"):
        benchmark(SMALL, **lists() | {"shots": [2]})


def test_validation_touches_no_test_image_and_no_novel_class(toy):
    made = benchmark(toy, validate=True, shots=[3])
    episode = made.protocols[0].episodes[0]
    scenes = [*made.base.scenes, *episode.support.scenes, *episode.queries.scenes]
    assert not {each.id for each in scenes} & toy.test
    assert not set(count_objects(scenes)) & set(toy.splits["1"])
    assert not {each.id for each in made.base.scenes} & {each.id for each in episode.queries.scenes}


def test_the_real_lists(real):
    nwpu, folder = load_dataset(real("nwpu")), real("nwpu/published-lists")
    made = benchmark(nwpu, lists=folder)
    assert (len(made.base.scenes), len(made.queries.scenes)) == (487, 163)
    for each in made.protocols:
        counts = count_objects(each.episodes[0].support.scenes)
        assert [counts[name] for name in nwpu.splits["1"]] == [each.shots] * 3
    assert [each.notes for each in made.protocols] == [
        *[()] * 3,
        ("storage tank has only 16 of its 20 shots.",),
    ]
    validation = benchmark(nwpu, lists=folder, validate=True, shots=[3])
    used = {each.id for each in (*validation.base.scenes, *validation.queries.scenes)}
    assert not used & (nwpu.test | {each.id for each in made.queries.scenes})
