import pytest

from benchmarks import pages
from benchmarks.claims import CLAIMS, Claim, verdict
from fsrs.harness.records import Metric, Record
from tests.reports.helpers import save

A, B = ("a", None), ("b", None)


def records(**values):
    """Each keyword is a method, with its episodes' scores by K and seed."""
    return [
        Record.read(save(method, scores, shots=k, seed=seed))
        for method, runs in values.items()
        for (k, seed), scores in runs.items()
    ]


def test_one_training_is_judged_over_episodes():
    made = records(a={(3, 0): [50, 60, 70], (5, 0): [9] * 3}, b={(3, 0): [49, 58, 67]})
    gain = Claim("", 9, A, B, "nap", 3, {"dataset": "nwpu"}).gain(made)
    assert gain.values == [1, 2, 3]
    assert gain.ci95 == pytest.approx(4.303 / 3**0.5, abs=1e-3)


def test_several_trainings_are_judged_over_their_means():
    made = records(a={(3, 0): [10, 30], (3, 1): [20, 40]}, b={(3, 0): [10, 10], (3, 1): [30, 40]})
    assert Claim("", 9, A, B, "nap", 3, {}, [0, 1]).gain(made).values == [10, -5]
    assert Claim("", 9, A, B, "nap", 3, {}, [0, 1, 2]).gain(made) is None
    with pytest.raises(ValueError, match="one run"):
        Claim("", 9, A, B, "nap", 3, {}).gain(made * 2)


@pytest.mark.parametrize(
    ("mean", "ci95", "expected"),
    [
        (2, 1, "holds"),
        (1, 2, "does not hold here"),
        (-9, 2, "does not hold here"),
        (3, 4, "cannot tell"),
        (3, None, "not run"),
    ],
)
def test_verdicts_on_a_published_gain_of_five(mean, ci95, expected):
    assert verdict(Metric(mean=mean, ci95=ci95, values=[]), 5) == expected


def test_the_published_leads_are_differences_within_the_papers_table():
    leads = {(each.worse[0], each.shots): each.published for each in CLAIMS["rivals"]}
    assert [leads["g-fsdet", k] for k in (3, 5, 10, 20)] == [8.9, 9.9, -0.8, 9.7]
    at_ten = [leads[name, 10] for name in ("tfa", "meta-rcnn", "fsdetview", "p-cnn")]
    assert at_ten == pytest.approx([61.76, 17.07, 39.25, 7.73], abs=0.051)
    second = [each.published for each in CLAIMS["rivals_split_2"]]
    assert second == pytest.approx([50.32, 70.29, 22.14, 25.74, 11.37, 14.64], abs=0.051)


@pytest.mark.parametrize("path", pages.PAGES, ids=lambda path: path.name)
def test_the_generated_tables_are_what_the_committed_records_give(path):
    written, page = pages.tables(pages.committed()), path.read_text("utf-8")
    assert any(table in page for table in written.values())
    assert pages.filled(page, written) == page, "run: python -m benchmarks.pages"
