"""The manual's commands run on ``toy``, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from fsrs.cli.main import app, main
from fsrs.data.toy import draw_scene
from fsrs.harness.grid import read_grid
from tests.exports import placed
from tests.helpers import (
    ROOT,
    coco,
    known_to,
    python_blocks,
    settings_as_arguments,
    write,
    write_coco,
    write_tiff,
)
from tests.reports.helpers import save

PAGES = [ROOT / "README.md", ROOT / "leaderboards/README.md", *sorted(ROOT.glob("docs/*.md"))]
BRIEF = {"base.steps": 2, "tune.steps": 2, "base.views": 16, "tune.views": 16, "measured": 20}
BRIEF |= {"weights": "random", "cnn_weights": "random"}
ELSEWHERE = {"--slurm", "--wandb"}
"""These reach a cluster or a service, and have tests of their own. Here they are only parsed."""


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    text = "".join(blocks).replace("python -m benchmarks.run", "fsrs run")
    lines = re.findall(r"(?:^|\.venv/bin/)fsrs (.*)", text, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def on_toy(words):
    """Point a command at the toy set, and cut its training short."""
    if words[0] not in ("run", "fit"):
        return words
    method = words[words.index("--method") + 1] if "--method" in words else "dinov2-det"
    brief = {k: v for k, v in known_to(method, BRIEF).items() if f"{k}=" not in " ".join(words)}
    words = [*words, "--recipe", "quick", *settings_as_arguments(brief)]
    if words[0] == "run":
        words[words.index("--dataset") + 1] = "toy"
        words += ["--episodes", "1"] + ["--shots", "2"] * ("--shots" not in words)
    return words


@pytest.fixture
def users_files(toy):
    scenes = [draw_scene(number) for number in range(4)]
    for folder in ("harbour", "my-labels"):
        write_coco(Path(folder, "labels.json"), scenes, list(toy.classes))
    write_tiff("scene.tif", scenes[0].picture.decode(), **placed())
    truth = coco(scenes, list(toy.classes))
    write("annotations.json", truth)
    write("detections.json", [each | {"score": 1} for each in truth["annotations"]])
    record = save("earlier", [50, 60])
    write(Path("leaderboards/records", record.name), record.read_bytes())
    for folder in ("benchmarks/suites", "leaderboards/suites"):
        shutil.copytree(ROOT / folder, folder)


# The page on plugins installs one first, and has a test of its own.
@pytest.mark.parametrize(
    "page",
    [each for each in PAGES if commands(each) and each.name != "plugins.md"],
    ids=lambda page: str(page.relative_to(ROOT)),
)
@pytest.mark.usefixtures("users_files")
def test_a_pages_commands(page):
    for words in commands(page):
        app.parse_args(words, exit_on_error=False)
        if ELSEWHERE & {*words}:
            continue
        if words[0] == "suite" and "toy" not in words[1]:
            assert read_grid(Path(words[1])).runs
        else:
            assert main(on_toy(words)) == 0, words


def test_the_python_example_of_running(capsys):
    (code,) = python_blocks("docs/running.md")
    exec(code.replace("settings={", "episodes=1, settings={'base.steps': 2, 'tune.steps': 2, "))
    (path,) = Path("results").glob("*.json")
    assert f'"mean": {capsys.readouterr().out.strip()}' in path.read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text("utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_citation_names_this_version():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))
    assert f'version = "{citation["version"]}"' in (ROOT / "pyproject.toml").read_text()
    assert all(each.keys() >= {"type", "title", "authors"} for each in citation["references"])
