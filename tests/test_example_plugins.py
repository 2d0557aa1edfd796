import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from fsrs.data.eurosat import CLASSES
from tests.helpers import ROOT, write, write_folders


def installed(source, tmp_path):
    """Install a package for child processes alone, and return a runner of fsrs commands."""
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", tmp_path / "site", source], check=True)

    def fsrs(command):
        start = [sys.executable, "-c", "import sys, fsrs.cli.main as m; sys.exit(m.main())"]
        variables = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return json.loads(
            subprocess.check_output([*start, *command.split(), "--json"], env=variables)
        )

    return fsrs


def test_the_example_package_installs_and_runs(tmp_path):
    fsrs = installed(shutil.copytree(ROOT / "examples/fsrs-example", tmp_path / "copy"), tmp_path)
    (record,) = fsrs(
        "run --method matching-net --dataset toy --sampler natural --shots 5 --episodes 9"
    )
    assert record["variant"] == "sampler=natural"
    assert record["metrics"]["accuracy"]["mean"] > 35
    (record,) = fsrs(
        "run --method cosine-rcnn --dataset toy --shots 10 --episodes 1 --set base.steps=200"
    )
    assert record["metrics"]["nap"]["mean"] > 10


def test_the_plugin_page_leads_to_a_leaderboard(tmp_path):
    page = (ROOT / "docs/plugins.md").read_text()
    for name, text in re.findall(r"`(my-method/[\w.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        write(name, text)
    write_folders("data/eurosat", dict.fromkeys(CLASSES, 20))
    fsrs = installed(tmp_path / "my-method", tmp_path)
    for command in re.findall(r"^fsrs (.*)$", page, re.MULTILINE):
        fsrs(command)
    assert "| 1 | histogram |" in Path("results/leaderboard.md").read_text()
