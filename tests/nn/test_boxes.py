import math

import torch
from hypothesis import given
from hypothesis import strategies as st

from fsrs.nn.boxes import BACKGROUND, UNUSED, Truth, decode, encode, match, subsample

boxes = st.tuples(*[st.floats(0, 500)] * 2, *[st.floats(10, 400)] * 2).map(
    lambda box: torch.tensor([box[0], box[1], box[0] + box[2], box[1] + box[3]])
)


def test_encoding_by_hand():
    deltas = encode(torch.tensor([10.0, 0, 30, 10]), torch.tensor([0.0, 0, 10, 20]))
    torch.testing.assert_close(deltas, torch.tensor([1.5, -0.25, math.log(2), math.log(0.5)]))


@given(boxes, boxes)
def test_decoding_undoes_encoding(box, reference):
    torch.testing.assert_close(decode(encode(box, reference), reference), box, atol=1e-2, rtol=0)


def test_matching_by_hand():
    objects = torch.tensor([[0.0, 0, 10, 10], [200, 0, 210, 10]])
    truth = Truth(objects, torch.tensor([0, 0]), ignored=torch.tensor([[50.0, 0, 150, 100]]))
    # IoUs of 0.8, 0.5 and 0.2; one inside the ignored box; and the second object's best, at 0.1.
    candidates = torch.tensor(
        [[0.0, 0, 10, 8], [0, 0, 10, 5], [0, 0, 10, 2], [60, 0, 70, 10], [200, 0, 210, 1]]
    )
    assert match(candidates, truth, 0.7, 0.3).tolist() == [
        0,
        UNUSED,
        BACKGROUND,
        UNUSED,
        BACKGROUND,
    ]
    assert match(candidates, truth, 0.7, 0.3, rescue=True)[4] == 1


def test_background_fills_what_positives_leave():
    matches = torch.tensor([0] * 3 + [UNUSED] * 50 + [BACKGROUND] * 50)
    for share, expected in ((0.1, 2), (0.5, 3)):
        positive, negative = subsample(matches, 20, share)
        assert matches[positive].tolist() == [0] * expected
        assert matches[negative].tolist() == [BACKGROUND] * (20 - expected)
