import numpy as np

from fsrs.data.feature_cache import FeatureCache
from fsrs.data.imagery import ArrayPicture
from fsrs.seeds import generator

PICTURES = [ArrayPicture(np.full((1, 1, 3), shade, np.uint8)) for shade in range(8)]


def shades(pictures):
    return [int(each.decode()[0, 0, 0]) for each in pictures]


def asking(cache, calls):
    def compute(pictures):
        calls.append(shades(pictures))
        return [np.array([10 * shade], np.uint8) for shade in calls[-1]]

    return lambda numbers: [
        each.item() for each in cache.of([PICTURES[n] for n in numbers], compute)
    ]


def test_a_picture_is_computed_once_until_it_is_the_longest_unused():
    calls = []
    ask = asking(FeatureCache(3), calls)
    for numbers in ([0, 1, 0], [1, 0], [2, 3], [0, 1]):
        ask(numbers)
    assert calls == [[0, 1], [2, 3], [1]]


def test_the_answers_do_not_depend_on_the_room():
    rng = generator("feature cache")
    for room in (0, 1, 3, 100):
        ask = asking(cache := FeatureCache(room), [])
        for numbers in rng.integers(8, size=(20, 5)).tolist():
            assert ask(numbers) == [10 * each for each in numbers]
        assert cache.free_bytes == max(room - 8, 0)
