from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsrs.data.imagery import ArrayPicture
from fsrs.data.scenes import WHOLE, Object, Scene
from fsrs.errors import FsrsError
from fsrs.samplers.fine_grained import fine_grained
from fsrs.samplers.pool import Pool, Sides
from fsrs.samplers.tasks import Tasks, draw_task
from fsrs.samplers.uniform import uniform
from fsrs.seeds import generator
from tests.helpers import image

FAMILIES = {"big": "abcdefg", "pair": "hi", "lone": "j"}
CATEGORIES = {name: family for family, names in FAMILIES.items() for name in names}


def pool(names, count):
    return Pool([image(name, i) for name in names for i in range(count)], CATEGORIES)


def test_pitfall_22_two_images_a_class_never_overlap():
    two = pool("abcde", 2)
    for seed in range(50):
        support, queries = draw_task(uniform, two, 5, 1, 1, generator(seed))
        assert len({each.id for each in support.scenes + queries.scenes}) == 10


@given(st.lists(st.integers(1, 5), min_size=1, max_size=6), st.integers(1, 6), st.integers(1, 6))
def test_a_class_fits_exactly_if_its_scenes_can_be_parted(sizes, shots, queries):
    scenes = [image("a", 10 * g + i, str(g)) for g, size in enumerate(sizes) for i in range(size)]
    sums = {np.dot(sides, sizes) for sides in product((0, 1), repeat=len(sizes))}
    possible = any(shots <= each <= sum(sizes) - queries for each in sums)
    assert Pool(scenes, {}).fitting(shots, queries).classes == ("a",) * possible
    if possible:
        (drawn,) = Pool(scenes, {}).draw(["a"], shots, queries, generator(0))
        assert not {each.group for each in drawn.support} & {each.group for each in drawn.queries}


@pytest.mark.parametrize("sampler", [uniform, fine_grained])
@given(seed=st.integers(0, 999))
def test_no_scene_is_on_both_sides_across_classes(sampler, seed):
    rng = generator(seed)
    scenes = [image(name, i, f"scene {rng.integers(14)}") for name in "ahi" for i in range(20)]
    group = {each.id: each.group for each in scenes}
    task = draw_task(sampler, Pool(scenes, CATEGORIES), 3, 3, 4, rng)
    support, queries = ({group[i] for s in side.scenes for i in s.id.split("+")} for side in task)
    assert not support & queries
    assert [Counter(side.labels()) for side in task] == [dict.fromkeys(range(3), n) for n in (3, 4)]


def test_uniform_favours_no_class_and_no_image():
    sample = Pool([image(n, i) for n, c in zip("abc", (4, 4, 40)) for i in range(c)], {})  # noqa: B905
    tasks = [draw_task(uniform, sample, 2, 1, 1, generator(seed)) for seed in range(1200)]
    classes = Counter(task.support.classes[0] for task in tasks)
    assert list(classes.values()) == pytest.approx([400] * 3, abs=60)
    images = Counter(s.id for task in tasks for s in task.support.scenes if s.label == "a")
    assert list(images.values()) == pytest.approx([200] * 4, abs=50)


def test_fine_grained_draws_categories_equally_and_fills_them_up():
    sample, families = pool(CATEGORIES, 4), Counter()
    for seed in range(400):
        classes = draw_task(fine_grained, sample, 5, 1, 1, generator(seed)).support.classes
        (family,) = {CATEGORIES[name[-1]] for name in classes}
        assert sum(name in CATEGORIES for name in classes) == min(len(FAMILIES[family]), 5)
        assert len(set(classes)) == 5
        families[family] += 1
    assert families == pytest.approx({"big": 200, "pair": 200}, abs=35)


def test_a_generated_class_has_one_weight_from_the_arcsine_distribution():
    scenes = [
        Scene(
            f"{name}{i}",
            ArrayPicture(np.full((2 + i, 3, 3), grey, np.uint8)),
            (Object(name, WHOLE),),
        )
        for name, grey in (("h", 0), ("i", 200))
        for i in range(4)
    ]
    weights = []
    for seed in range(150):
        drawn = fine_grained(Pool(scenes, CATEGORIES), 5, 2, 2, generator(seed))
        for support, queries in (drawn[name] for name in drawn if name not in CATEGORIES):
            pictures = [each.picture for each in support + queries]
            (grey,) = {v for p in pictures for v in (*p.decode().ravel(), *p.square(2).ravel())}
            weights.append(grey / 200)
    near_a_parent = np.mean(np.abs(np.array(weights) - 0.5) > 0.4)
    assert near_a_parent == pytest.approx(4 / np.pi * np.arcsin(0.1**0.5), abs=0.07)


def test_a_sampler_that_leaks_is_refused():
    def leaky(pool, ways, shots, queries, rng):
        return {name: Sides(*[pool.scenes[name][:1]] * 2) for name in pool.classes}

    with pytest.raises(FsrsError, match="no scene on both sides"):
        draw_task(leaky, pool("ab", 2), 2, 1, 1, generator(0))


def test_classes_that_cannot_be_parted_together_are_refused():
    sizes = {("a", "x"): 1, ("a", "y"): 2, ("b", "x"): 2, ("b", "y"): 1}
    scenes = [image(name, ord(g) * 2 + i, g) for (name, g), n in sizes.items() for i in range(n)]
    with pytest.raises(FsrsError, match="different scenes"):
        draw_task(uniform, Pool(scenes, {}), 2, 1, 2, generator(0))


def test_training_tasks_shrink_to_the_usable_classes(capsys):
    scenes = tuple(image(name, i) for name, n in {"a": 9, "b": 9, "c": 3}.items() for i in range(n))
    tasks = Tasks(("a", "b", "c"), scenes, uniform, 5, {})
    assert set(tasks.draw(1, 2, generator(0)).support.classes) == {"a", "b", "c"}
    assert set(tasks.draw(2, 2, generator(0)).support.classes) == {"a", "b"}
    assert "c (3)" in capsys.readouterr().err
    assert [len(side.scenes) for side in tasks.draw(20, 2, generator(0))] == [2 * 7, 2 * 2]
    with pytest.raises(FsrsError, match="two base classes"):
        Tasks(("a",), scenes[:9], uniform, 5, {}).draw(5, 5, generator(0))
