import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

import fsrs
from fsrs.cli.main import main
from fsrs.harness.grid import read_grid
from fsrs.harness.setup import load_method
from tests.helpers import ROOT, configured, write

TOY = 'dataset = "toy"\nshots = [1]\nepisodes = 2\n'


def grid(text):
    return read_grid(write("suite.toml", text)).runs


def test_lists_are_axes_and_blocks_override_the_top():
    runs = grid("""
        methods = ["a", "b"]
        dataset = "d"
        splits = [1, "5/5"]
        shots = [1, 5]
        settings.base.steps = [0, 9]
        [[grid]]
        [[grid]]
        method = "c"
        split = 1
        novel = [[], []]
        settings = [{ "base.steps" = 3, strides = [[8, 16]] }, { x = 1 }]
    """)
    assert [(r.method, r.split, r.settings["base.steps"]) for r in runs[:8]] == [
        (method, split, steps) for method in "ab" for split in (1, "5/5") for steps in (0, 9)
    ]
    assert [dict(each.settings) for each in runs[8:]] == [
        {"base.steps": 3, "strides": [8, 16]},
        {"base.steps": 0, "x": 1},
        {"base.steps": 9, "x": 1},
    ]
    assert {tuple(each.shots) for each in runs} == {(1, 5)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('metod = "a"', "Did you mean 'method'"),
        ('method = "a"', "dataset"),
        ('method = "a"\nmethods = ["b"]', "twice"),
        ('method = []\ndataset = "d"', "empty"),
        ('method = "a"\ndataset = "d"\nseed = "x"', "seed"),
        ('method = "a"\ndataset = "d"\nshots = [0]', "shots"),
        ('method = "a"\ndataset = "d"\nsettings = 3', "settings"),
        ("[grid]", "double"),
        ("method = ", "line 1|end of document"),
        ("".join(f"settings.k{i} = [0, 1]\n" for i in range(60)), "over 10000"),
    ],
    ids=range(10),
)
def test_a_malformed_suite_is_refused(text, message):
    with pytest.raises(fsrs.FsrsError, match=rf"suite\.toml.*({message})"):
        grid(text)


@pytest.mark.parametrize("path", sorted(ROOT.glob("*/suites/*.toml")), ids=lambda p: p.stem)
def test_the_committed_suites_name_real_methods_and_settings(path, cpu):
    runs = read_grid(path).runs
    configs = [configured(r.method, cpu, "standard", r.dataset, **r.settings).config for r in runs]
    assert all(each.dataset in fsrs.available()["datasets"] for each in runs[:1])
    assert len({load_method(each.method).task for each in runs}) == 1
    assert len({(str(r), c) for r, c in zip(runs, configs, strict=True)}) == len(runs) > 1


def test_it_plans_shares_fits_survives_failures_and_skips_what_is_finished(plugins, capsys):
    write("s.toml", TOY + 'methods = ["crashing", "colur", "colour"]\nqueries = [1, 2]')
    assert main(["suite", "s.toml", "--plan"]) == 1
    assert "6 cells; 4 to run on 2 base models, 0 finished, 2 impossible" in capsys.readouterr().err
    assert not plugins

    assert main(["suite", "s.toml", "--json"]) == 1
    cells = json.loads(capsys.readouterr().out)
    assert [each["status"] for each in cells] == ["failed"] * 4 + ["done"] * 2
    assert "a plugin's own bug" in cells[0]["error"]
    assert "Did you mean 'colour'" in cells[2]["error"]
    assert [name for name, _ in plugins].count("fit") == 1

    write(cells[5]["records"][0], "{")
    assert [each["status"] for each in fsrs.suite("s.toml")[4:]] == ["skipped", "done"]


def test_an_edited_plugin_runs_again_and_returns_no_old_result(install, tmp_path):
    install("methods", {"mine": "mine:Mine"})
    write("s.toml", TOY + 'method = "mine"')
    seen = []
    for parent in ("Colour", "Colour", "Position"):
        write(
            tmp_path / "site/mine.py",
            f"from tests import plugins\nclass Mine(plugins.{parent}): ...",
        )
        sys.modules.pop("mine", None)
        (cell,) = fsrs.suite("s.toml")
        record = json.loads(Path(cell["records"][0]).read_text())
        seen.append((cell["status"], record["metrics"]["accuracy"]["mean"] > 45))
    del sys.modules["mine"]
    assert seen == [("done", True), ("skipped", True), ("done", False)]


def test_a_killed_suite_finishes_and_repeats_no_cell():
    suite = ROOT / "benchmarks/suites/toy.toml"
    command = [sys.executable, "-c", "from fsrs.cli.main import main; main()", "suite", suite]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while len(first := list(Path("results").glob("*.json"))) < 2:
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    stamps = [path.stat().st_mtime_ns for path in first[:2]]
    assert [each["status"] for each in fsrs.suite(suite)] == ["skipped", "done", "done", "done"]
    assert [path.stat().st_mtime_ns for path in first[:2]] == stamps
