from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fsrs.data.windows import Tiling, Window, even_spans
from fsrs.mapping.seams import Tile, merge
from tests.helpers import found

tilings = st.integers(3, 300).flatmap(
    lambda side: st.builds(Tiling, st.just(side), st.integers(1, side // 3))
)


@given(st.integers(1, 3000), tilings)
def test_spans_cover_a_length_evenly_and_only_neighbours_overlap(length, tiling):
    spans = even_spans(length, tiling)
    assert (spans[0].start, spans[-1].stop) == (0, length)
    assert len({len(each) for each in spans}) == 1
    assert len(spans[0]) <= tiling.side
    assert all(a.stop - b.start >= tiling.overlap for a, b in pairwise(spans))
    assert all(a.stop <= c.start for a, c in zip(spans, spans[2:], strict=False))
    fewer = len(spans) - 1
    assert not fewer or fewer * tiling.side - (fewer - 1) * tiling.overlap < length


def seen_by_tiles(boxes, size, tiling):
    """What a perfect detector would report in each tile."""
    tiles = {}
    for row, y in enumerate(even_spans(size[1], tiling)):
        for column, x in enumerate(even_spans(size[0], tiling)):
            parts = np.reshape(boxes, (-1, 4)).clip([x.start, y.start] * 2, [x.stop, y.stop] * 2)
            shown = [(box, 0.9, 0) for box in parts if (box[2:] > box[:2]).all()]
            tiles[row, column] = Tile(Window(x.start, y.start, x.stop, y.stop), found(*shown))
    return tiles


cuts = st.lists(st.integers(0, 400), min_size=2, max_size=9, unique=True).map(sorted)


@given(cuts, cuts, st.integers(60, 250), st.randoms())
def test_touching_objects_of_any_size_come_back_exactly(xs, ys, side, random):
    cells = [(x, y, r, b) for x, r in pairwise(xs) for y, b in pairwise(ys)]
    boxes = [each for each in cells if random.random() < 0.7]
    merged = merge(seen_by_tiles(boxes, (400, 400), Tiling(side, 20)), (400, 400), 4)
    assert sorted(map(tuple, merged.boxes.tolist())) == sorted(boxes)


def test_a_whole_view_outranks_a_piece_and_a_lone_piece_is_overruled():
    left = found(
        ((85, 10, 100, 30), 0.99, 0), ((90, 50, 100, 60), 0.8, 0), ((70, 70, 90, 90), 0.6, 1)
    )
    right = found(((84, 10, 110, 31), 0.7, 0), ((70, 70, 90, 90), 0.5, 0))
    tiles = {
        (0, 0): Tile(Window(0, 0, 100, 100), left),
        (0, 1): Tile(Window(60, 0, 160, 100), right),
    }
    merged = merge(tiles, (160, 100), 4)
    assert merged.boxes.tolist() == [[84, 10, 110, 31], [70, 70, 90, 90], [70, 70, 90, 90]]
    assert (merged.scores.tolist(), merged.labels.tolist()) == ([0.7, 0.6, 0.5], [0, 1, 0])
