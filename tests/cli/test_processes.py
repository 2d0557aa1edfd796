"""The main command, as whole processes."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import time
import venv
from pathlib import Path

import pytest

from tests.helpers import ROOT, settings_as_arguments

MAIN = ["-m", "benchmarks.run", "--method", "msffdet", "--dataset", "toy", "--json"]
SHORT = [
    *("--device", "cpu", "--shots", "3", "--episodes", "2"),
    *settings_as_arguments({"base.steps": 60, "tune.steps": 20}),
]
EAGER_CHECKPOINTS = (
    "import runpy, fsrs.nn.training as t; t.CHECKPOINT_SECONDS = 0;"
    "runpy.run_module('benchmarks.run', run_name='__main__')"
)


def start(arguments, cache, python=sys.executable):
    # One thread each, so that two processes at once do not fight over two cores.
    variables = {"FSRS_CACHE": str(cache), "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([python, *arguments], env=os.environ | variables, **pipes)


def finish(process):
    output, messages = process.communicate()
    assert process.returncode == 0, messages
    return json.loads(output), messages


def scores(records):
    return [(each["protocol"], each["metrics"]) for each in records]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    records, _ = finish(start([*MAIN, *SHORT, "--out", folder], folder))
    assert records[0]["metrics"]["ap50"]["mean"] > 0
    return scores(records)


def test_pitfall_18_the_toy_job_learns_offline_and_repeats_from_an_empty_cache():
    processes = [start([*MAIN, "--device", "cpu", "--out", name], name) for name in "ab"]
    (first, _), (second, _) = map(finish, processes)
    assert [each["protocol"]["shots"] for each in first] == [3, 5, 10, 20]
    assert first[-1]["metrics"]["nap"]["mean"] >= 30
    assert scores(first) == scores(second)


def test_killed_in_each_stage_it_resumes_to_the_same_scores(unbroken):
    for stage in ("fits", "episodes"):
        process = start(["-c", EAGER_CHECKPOINTS, *MAIN[2:], *SHORT], "cache")
        while not list(Path("cache", stage).glob("*/checkpoints/**/*.safetensors")):
            assert process.poll() is None, process.communicate()[1]
            time.sleep(0.005)
        process.kill()
        _, messages = process.communicate()
    assert "Base training: resuming at step" in messages
    assert not list(Path("results").iterdir())
    records, messages = finish(start([*MAIN, *SHORT], "cache"))
    assert "episode 1 of 2: resuming at step" in messages
    assert scores(records) == unbroken


def test_two_runs_share_one_cache(unbroken):
    (first, _), (second, _) = map(finish, [start([*MAIN, *SHORT], "cache") for _ in range(2)])
    assert scores(first) == scores(second) == unbroken
    assert first[0]["cost"]["fit_seconds"] == second[0]["cost"]["fit_seconds"]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_outside_the_checkout(source, tmp_path, unbroken):
    project = tmp_path / "project"
    for folder in ("fsrs", "benchmarks"):
        shutil.copytree(ROOT / folder, project / folder)
    for file in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / file, project)
    pip, offline = [sys.executable, "-m", "pip"], ["-q", "--no-deps", "--no-build-isolation"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", *offline, project], check=True)
        target, commit = next(tmp_path.glob("*.whl")), None
    else:
        git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in ("init -q", "add .", "commit -q --no-gpg-sign -m test", "rev-parse HEAD"):
            commit = subprocess.check_output([*git, *step.split()], text=True).strip()
        target = f"git+{project.as_uri()}"

    # A bare environment that borrows this one's libraries, but prefers its own fsrs.
    venv.create(tmp_path / "env")
    paths = sysconfig.get_paths("venv", {"base": tmp_path / "env"})
    subprocess.run([*pip, "install", *offline, "--target", paths["purelib"], target], check=True)
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(project, ignore_errors=True)
    records, _ = finish(start([*MAIN, *SHORT], "cache", Path(paths["scripts"], "python")))
    assert scores(records) == unbroken
    assert records[0]["environment"]["commit"] == commit
