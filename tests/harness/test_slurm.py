"""On a real one-node Slurm, which listens on loopback alone."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import fsrs
from tests.helpers import write

PATH = f"{os.environ['PATH']}:/usr/sbin"
pytestmark = pytest.mark.skipif(
    not all(shutil.which(name, path=PATH) for name in ("munged", "slurmctld", "slurmd", "sbatch")),
    reason="needs slurmctld, slurmd, slurm-client and munge",
)


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return answer


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def cluster():
    with ExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory()))
        write(home / "key", os.urandom(64)).chmod(0o600)
        user = getpass.getuser()
        settings = f"""
            ClusterName=test SlurmctldHost=localhost(127.0.0.1) SlurmUser={user} SlurmdUser={user}
            SlurmctldPort={free_port()} SlurmdPort={free_port()}
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny AuthInfo=socket={home}/socket
            ProctrackType=proctrack/linuxproc TaskPlugin=task/none MpiDefault=none KillWait=1
            StateSaveLocation={home} SlurmdSpoolDir={home}/spool SlurmdParameters=config_overrides
            SlurmctldPidFile={home}/ctld.pid SlurmdPidFile={home}/d.pid MailProg=/bin/true
            SchedulerParameters=sched_interval=1,batch_sched_delay=0
        """.split()
        settings += ["NodeName=localhost NodeAddr=127.0.0.1 CPUs=2", "PartitionName=main Nodes=ALL"]
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("SLURM_CONF", str(write(home / "slurm.conf", "\n".join(settings) + "\n")))
        patch.setenv("PATH", PATH)
        files = [f"--{name}-file={home}/{name}" for name in ("key", "pid", "seed")]
        for command in (
            ["munged", "-Ff", f"--socket={home}/socket", *files],
            ["slurmctld", "-D"],
            ["slurmd", "-D", "-N", "localhost"],
        ):
            daemon = stack.enter_context(subprocess.Popen(command))
            stack.callback(daemon.terminate)
            until((home / "socket").exists)
        stack.callback(ask, "scancel", "--user", user)
        until(lambda: ask("sinfo", "-h", "-o", "%t") == "idle", 30)
        yield


def scores(folder):
    return {p.name: json.loads(p.read_text())["metrics"] for p in Path(folder).glob("*.json")}


def test_a_pre_empted_suite_resumes_and_scores_as_a_local_one(cluster, monkeypatch):
    suite = write(
        "suite.toml",
        """
        method = "protonet"
        dataset = "toy"
        shots = [1]
        episodes = 10
        [[grid]]
        queries = [2, 3]
        settings.base.steps = 2000
        [[grid]]
        settings = { base.lr = 1e30, base.steps = 9 }
        """,
    )
    with ThreadPoolExecutor() as threads:
        running = threads.submit(fsrs.suite, suite, out="cluster", slurm="main")
        until(
            lambda: list(Path("cache/fits").glob("*/checkpoints/*.safetensors")) or running.done()
        )
        job = ask("squeue", "-h", "-t", "running", "-o", "%i")
        assert len(ask("squeue", "-h", "-n", "fsrs-fit", "-o", "%i").split()) == 2
        # The warning that Slurm sends before a time limit or a pre-emption.
        ask("scancel", "--signal=USR2", job)
        until(lambda: ask("squeue", "-h", "-j", job, "-o", "%T") == "PENDING")
        ask("scontrol", "update", f"JobId={job}", "StartTime=now")
        cells = running.result()
    assert [each["status"] for each in cells] == ["done", "done", "failed"]
    assert "diverged" in cells[2]["error"]
    assert "Base training: resuming at step" in Path(f"cluster/slurm/{job}_0_log.err").read_text()

    monkeypatch.setenv("FSRS_CACHE", "another")
    fsrs.suite(suite, out="local")
    assert scores("cluster") == scores("local")
    assert len(scores("local")) == 2


def test_mistakes_are_named(cluster):
    suite = write("suite.toml", 'method = "protonet"\ndataset = "toy"\nepisodes = 1')
    with pytest.raises(fsrs.FsrsError, match="Did you mean 'main'"):
        fsrs.suite(suite, slurm="mian")
    with pytest.raises(fsrs.FsrsError, match="--colour"):
        fsrs.suite(suite, slurm="main", sbatch={"colour": "red"})
