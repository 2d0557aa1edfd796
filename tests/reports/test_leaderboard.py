import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from scipy import stats

import fsrs
from fsrs.cli.main import main
from tests.helpers import ROOT, write
from tests.reports.helpers import HOSTILE, save


def rows():
    fsrs.leaderboard(csv=True)
    with Path("results/leaderboard.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def half_width(first, second):
    low, high = stats.ttest_rel(first, second).confidence_interval()
    return (high - low) / 2


def test_the_committed_pages_are_what_the_committed_records_give():
    built = fsrs.leaderboard(ROOT / "leaderboards", check=True)
    assert (built["stale"], built["malformed"]) == ([], []), "run: fsrs leaderboard leaderboards"


def test_check_notices_a_new_record_and_writes_nothing():
    save("a", [1, 2])
    assert (main(["leaderboard"]), main(["leaderboard", "--check"])) == (0, 0)
    save("b", [3, 4])
    assert [main(["leaderboard", "--check"]) for _ in range(2)] == [1, 1]


def test_rows_trail_the_leader_by_a_paired_interval():
    leader, second = [50, 70, 90], [49, 67, 88]
    save("second", second), save("leader", leader), save("equal", leader[::-1])
    found = {each["method"]: each for each in rows()}
    assert {name: each["rank"] for name, each in found.items()} == {
        "equal": "1", "leader": "1", "second": "3",
    }  # fmt: skip
    Path(save("equal", leader[::-1])).unlink()
    top, behind = rows()
    assert (top["behind"], float(behind["behind"])) == ("", -2)
    assert float(behind["behind_ci95"]) == pytest.approx(half_width(second, leader))


@pytest.mark.parametrize(
    "other", [{"protocol": {"id": "other shots"}}, {"transductive": True}, {"seed": 1}], ids=str
)
def test_pitfall_19_unlike_protocols_are_not_ranked_together(other):
    save("a", [10, 20]), save("b", [30, 40], **other)
    assert [(each["rank"], each["behind"]) for each in rows()] == [("1", "")] * 2


def test_seeds_pool_seed_by_seed_among_those_who_ran_them():
    ours, theirs = [60, 70, 83], [58, 69, 77]
    for seed, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        save("a", [a - 5, a + 5], seed=seed), save("b", [b + 9, b - 9], seed=seed)
    save("late", [59, 59])
    found = [(each["seeds"], each["method"], float(each["score"])) for each in rows()]
    assert found == [
        ("3", "a", 71),
        ("3", "b", 68),
        ("1", "a", 60),
        ("1", "late", 59),
        ("1", "b", 58),
    ]
    assert float(rows()[1]["behind_ci95"]) == pytest.approx(half_width(theirs, ours))


def test_speeds_from_other_hardware_are_not_shown_beside_the_rest():
    for shots, latency in ((3, 20.0), (5, 25.0)):
        save("a", [9], shots, latency=latency)
    save("b", [8], latency=1.0, processor="B")
    assert [each["hardware"] for each in rows()] == ["A", "B", "A"]
    text = Path("results/leaderboard.md").read_text()
    assert "| 1.0 | 50.0 | 20.0 / 25.0 |" in text
    assert "| 1.0 | – | – / – |" in text


def test_a_malformed_record_is_named_and_the_rest_rank(capsys):
    good = json.loads(save("good", [1, 2]).read_text())
    save("good", [1, 2], dataset="toy")
    broken = {
        "cut": json.dumps(good)[:99],
        "list": [],
        "future": good | {"format": 99},
        "protocol": good | {"protocol": {"id": 3}},
        "short": good | {"metrics": {"nap": {"mean": 1, "ci95": 1, "values": [1]}}},
        "huge": good | {"metrics": {"nap": {"mean": 1, "ci95": 1, "values": [1, 1e308]}}},
        "nan": good | {"metrics": {"nap": {"mean": float("nan"), "ci95": 1, "values": [1, 2]}}},
    }
    for name, content in broken.items():
        write(f"results/{name}.json", content)
    bare = {k: v for k, v in good.items() if k not in ("task", "transductive", "notes", "episodes")}
    write("results/deeper/bare.json", b"\xef\xbb\xbf" + json.dumps(bare | {"method": "x"}).encode())
    assert sorted(each["method"] for each in rows()) == ["good", "x"]
    assert set(re.findall(r"(\w+)\.json is not a record", capsys.readouterr().err)) == set(broken)


def test_names_stay_text_in_markdown_csv_and_latex():
    save(HOSTILE, [1, 2], variant="[x](y) *z*\n#", dataset="=cmd")
    save("=1+1", [0, 1], dataset="=cmd")
    fsrs.leaderboard(latex=True)
    html = (
        MarkdownIt("commonmark").enable("table").render(Path("results/leaderboard.md").read_text())
    )
    assert "<td>&lt;b&gt;=1+1|_&amp; ([x](y) *z* #)</td>" in html
    tex = Path("results/leaderboard.tex").read_text()
    assert r"\textless{}b\textgreater{}=1+1\textbar{}\_\& ({[}x](y) {*}z{*} \#) & standard" in tex
    assert r"\textbf{1.5 $\pm$ 6.4}" in tex
    assert [(r["method"], r["dataset"]) for r in rows()] == [(HOSTILE, "'=cmd"), ("'=1+1", "'=cmd")]


def test_quoted_scores_stand_apart_with_their_sources():
    save("a", [1])
    fsrs.leaderboard()
    measured, quoted = Path("results/leaderboard.md").read_text().split("## Quoted from papers")
    for row in ("FCT | 51.62", "FS-DETR | 53.24", "SAGS-TFS | 29.30"):
        assert row in quoted
        assert row.split()[0] not in measured
    assert quoted.count("### ") == quoted.count("Source: ")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_in_chromium():
    from playwright.sync_api import sync_playwright

    attack = "</script><img src=x onerror=alert(1)>"
    for shots in (3, 5):
        save("fast", [9, 11], shots, latency=5.0), save(HOSTILE, [50, 60], shots, variant=attack)
        save("foreign", [20, 22], shots, processor="B")
    fsrs.leaderboard()
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page, events = browser.new_page(), []
        for event in ("pageerror", "console", "dialog", "request"):
            page.on(event, lambda each: events.append(each))
        page.goto(Path("results/leaderboard.html").resolve().as_uri())
        table = page.locator("table").first

        def methods():
            return table.locator("tbody tr:visible td:nth-child(2)").all_inner_texts()

        hostile = f"{HOSTILE} ({attack})"
        assert methods() == [hostile, "foreign", "fast"]
        assert page.locator("svg .title").all_text_contents() == [
            "nAP against K",
            "nAP against FPS, K=5",
            "Latency against K",
            "Novel proposal recall, K=5",
        ]
        heights = [
            float(each.get_attribute("cy"))
            for each in page.locator("svg").first.locator("circle").all()
        ]
        assert (heights[0] - heights[4]) / (heights[2] - heights[4]) == pytest.approx(45 / 11)
        for expected in (["fast", hostile, "foreign"], [hostile, "fast", "foreign"]):
            table.get_by_text("FPS").click()
            assert methods() == expected
        page.fill("#filter", "NWPU fas")
        assert methods() == page.locator(".legend span").all_inner_texts() == ["fast"]
        assert (page.locator("b, img").count(), len(events)) == (0, 1)
