"""With the real W&B client, offline or against loopback."""

import json
import socket
from collections import defaultdict
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import wandb
from wandb.proto.wandb_internal_pb2 import Record as Message

import fsrs
from fsrs.cli.main import main
from fsrs.reports import tracking
from tests.helpers import BRIEF, serving, settings_as_arguments
from tests.reports.helpers import HOSTILE, save

RUN = ["run", "--method=colour", "--dataset=toy", "--shots=1", "--episodes=1", "--wandb", "p"]


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    folders = dict.fromkeys(("CONFIG_DIR", "CACHE_DIR", "DATA_DIR"), tmp_path / "client")
    fixed = {"MODE": "offline", "ERROR_REPORTING": "false", "BASE_URL": "http://127.0.0.1:9"}
    for name, value in (folders | fixed).items():
        monkeypatch.setenv(f"WANDB_{name}", str(value))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    yield
    wandb.teardown()


def messages(path):
    """Read W&B's log, which has LevelDB's blocks of 32 KiB after a header of 7 bytes."""
    content, position, pending = path.read_bytes(), 7, b""
    while position < len(content):
        if (left := -position % 2**15) < 7:
            position += left
        length = int.from_bytes(content[position + 4 : position + 6], "little")
        pending += content[position + 7 : position + 7 + length]
        if content[position + 6] in (1, 4):
            yield Message.FromString(pending)
            pending = b""
        position += 7 + length


def read_back(path):
    config, history = {}, defaultdict(list)
    for message in messages(path):
        for item in message.config.update:
            config[item.key] = json.loads(item.value_json)
        for item in message.history.item:
            history[item.key or ".".join(item.nested_key)].append(json.loads(item.value_json))
    return config, history


def logs():
    return sorted(Path("results/wandb").glob("*/*/*.wandb"))


def test_a_run_logs_its_config_curves_metrics_and_pictures(capsys):
    command = "run --method msffdet --dataset toy --shots 2 --episodes 2 --wandb p --json"
    assert main([*command.split(), *settings_as_arguments(BRIEF)]) == 0
    (record,), (log,) = json.loads(capsys.readouterr().out), logs()
    config, history = read_back(log)
    assert (config["config"], config["protocol"]) == (record["config"], record["protocol"])
    assert (history["base/step"], history["adapt/step"]) == ([1, 2, 3], [1, 2])
    assert history["base/class"] == record["training"]["base"]["class"]
    for name, metric in record["metrics"].items():
        assert history[name] == [metric["mean"]] * (metric["mean"] is not None)
    assert history["cost/fps"] == [record["cost"]["fps"]]
    drawn = {each.read_bytes() for each in Path("results/pictures").rglob("*.jpg")}
    assert {each.read_bytes() for each in log.parent.rglob("*.jpg")} == drawn
    assert len(drawn) == 6


def test_a_leaderboard_publishes_tables_and_plots_and_never_a_run_twice():
    first = save(HOSTILE, [10, 20])
    fsrs.publish([first], "p")
    save(HOSTILE, [30, 40], shots=5)
    for _ in range(2):
        fsrs.leaderboard(wandb="p")
    assert len(logs()) == 3
    tables = [json.loads(p.read_text()) for p in Path("results/wandb").rglob("*.table.json")]
    contents = {tuple(each["columns"][:2]): each for each in tables}
    assert contents["K", "nAP"]["data"] == [[3, 15, HOSTILE], [5, 35, HOSTILE]]
    assert {("FPS", "nAP"), ("K", "ms"), ("Proposals", "Recall")} < set(contents)
    ranking = contents["board", "protocol"]
    assert [row[ranking["columns"].index("score")] for row in ranking["data"]] == [15, 35]


@pytest.mark.parametrize("server", ["refuses", "never answers", "not logged in"])
def test_pitfall_29_the_records_outlive_a_failed_upload(server, plugins, monkeypatch, capsys):
    monkeypatch.setattr(tracking, "ANSWER_SECONDS", 0.2)
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        if server != "refuses":
            listener.listen()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{listener.getsockname()[1]}")
        monkeypatch.setenv("WANDB_MODE", "online")
        if server != "not logged in":
            monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        assert main(RUN) == 0
    reason = server if server == "not logged in" else "did not take them"
    assert reason in capsys.readouterr().err
    assert len(list(Path("results").glob("*.json"))) == len(logs()) == 1


def test_a_run_is_uploaded_once(monkeypatch):
    monkeypatch.setattr(tracking, "UPLOAD_SECONDS", 20)
    received = []

    class Service(BaseHTTPRequestHandler):
        """Answers what the client needs to create a run and to stream its history."""

        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            received.append(body.decode(errors="ignore"))
            project = {"id": "1", "name": "p", "entity": {"id": "1", "name": "me"}}
            bucket = {"id": "1", "name": "r", "displayName": "r", "project": project}
            data = {
                "upsertBucket": {"bucket": bucket, "inserted": True},
                "viewer": {"entity": "me"},
            }
            if b"createRunFiles" in body:
                address = f"http://127.0.0.1:{self.server.server_port}/file"
                names = json.loads(body)["variables"]["files"]
                files = [{"name": name, "uploadUrl": address} for name in names]
                data = {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}
            answer = json.dumps({"data": data}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        do_HEAD = do_PUT = do_POST

    with serving(Service) as port:
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("WANDB_MODE", "online")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        record = save("a", [12, 13.5])
        fsrs.publish([record], "p")
        requests = len(received)
        fsrs.publish([record], "p")
    assert any("12.75" in body for body in received)
    assert len(received) == requests
    assert not any(str(Path.cwd()) in body for body in received)


def test_a_bad_project_is_refused_before_training(plugins):
    assert (main([*RUN[:-1], "a/b"]), plugins) == (2, [])
