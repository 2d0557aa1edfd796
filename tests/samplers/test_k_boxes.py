import json

from hypothesis import given
from hypothesis import strategies as st

from fsrs.data.scenes import Examples, count_objects
from fsrs.samplers.k_boxes import k_boxes, label_shots
from tests.helpers import scene

CLASSES = ("base", "plane", "ship")
NOVEL = ("plane", "ship")
contents = st.lists(st.lists(st.sampled_from(CLASSES), max_size=6), min_size=1, max_size=8)


def draw(scenes, k, seed=0):
    return k_boxes(Examples(CLASSES, tuple(scenes)), NOVEL, k, seed)


@given(contents, st.integers(1, 8), st.integers(0, 99), st.randoms(use_true_random=False))
def test_any_draw_has_k_boxes_whatever_the_order(contents, k, seed, random):
    scenes = [scene(f"s{i}", *names) for i, names in enumerate(contents)]
    shots = draw(scenes, k, seed)
    available = count_objects(scenes)
    support = label_shots(scenes, shots, NOVEL)
    labelled = count_objects(support.scenes)
    for name in CLASSES:
        assert sum(map(len, shots[name].values())) == min(k, available[name])
    for name in NOVEL:
        assert labelled[name] == min(k, available[name])
    drawn = [each for each in scenes if any(each.id in by for by in shots.values())]
    assert labelled["base"] == count_objects(drawn)["base"]
    assert draw(random.sample(scenes, len(scenes)), k, seed) == shots
    assert label_shots(scenes, json.loads(json.dumps(shots)), NOVEL) == support


def test_pitfall_14_two_pairs_give_exactly_three():
    shots = draw([scene("a", "ship", "ship"), scene("b", "ship", "ship")], 3)
    assert sorted(map(len, shots["ship"].values())) == [1, 2]


@given(st.integers(0, 99))
def test_pitfall_16_images_that_fit_come_first(seed):
    scenes = [scene("pair", "plane", "plane"), scene("single", "plane")]
    assert list(draw(scenes, 1, seed)["plane"]) == ["single"]


@given(st.integers(0, 99))
def test_images_with_another_novel_class_come_last(seed):
    scenes = [scene("mixed", "plane", "ship", "base"), scene("pure", "plane", "base")]
    shots = draw(scenes, 1, seed)
    assert list(shots["plane"]) == ["pure"]
    assert list(draw([scenes[0], scene("bare", "base")], 1, seed)["base"]) == ["bare"]


def test_seeds_reach_every_image():
    scenes = [scene(name, "ship") for name in "abcd"]
    assert {next(iter(draw(scenes, 1, seed)["ship"])) for seed in range(40)} == set("abcd")


def test_a_repeated_box_is_one_shot():
    once = scene("a", "ship")
    twice = [type(once)("a", once.picture, once.objects * 2)]
    assert count_objects(label_shots(twice, draw(twice, 1), NOVEL).scenes) == {"ship": 1}
