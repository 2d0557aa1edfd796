import hashlib
import shutil
import socket
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from fsrs.data import download, nwpu
from fsrs.data.catalogue import load_dataset
from fsrs.errors import FsrsError
from tests.helpers import serving, write, write_nwpu


@pytest.fixture
def archive(tmp_path):
    write_nwpu("source", {"001": "(1,2),(30,40),2"})
    return Path(shutil.make_archive(str(tmp_path / "served" / "nwpu"), "zip", "source"))


@pytest.fixture
def point_at(archive, monkeypatch):
    def point(port, md5=None):
        md5 = md5 or hashlib.md5(archive.read_bytes()).hexdigest()
        url = f"http://127.0.0.1:{port}/nwpu.zip"
        monkeypatch.setattr(nwpu, "ARCHIVE", replace(nwpu.ARCHIVE, url=url, md5=md5))

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return point


@pytest.fixture
def port(archive):
    with serving(partial(SimpleHTTPRequestHandler, directory=archive.parent)) as port:
        yield port


@pytest.fixture
def dead_socket():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound


def test_first_use_downloads_and_states_the_terms(point_at, port, archive, capsys):
    point_at(port)
    assert load_dataset("nwpu").scenes[0].boxes_of("ship") == [(1, 2, 30, 40)]
    assert "research only" in capsys.readouterr().err
    archive.unlink()
    assert len(load_dataset("nwpu").scenes) == 1


def test_a_wrong_checksum_leaves_nothing(point_at, port):
    point_at(port, "0" * 32)
    with pytest.raises(FsrsError, match="wrong checksum"):
        load_dataset("nwpu")
    assert {path.name for path in Path("data/nwpu").iterdir()} <= {".lock"}


@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "never answers"])
def test_offline_says_what_to_do(point_at, dead_socket, listens, monkeypatch):
    monkeypatch.setattr(download, "READ_SECONDS", 0.1)
    if listens:
        dead_socket.listen()
    point_at(dead_socket.getsockname()[1])
    with pytest.raises(FsrsError, match=r"Fetch http.*nwpu.NWPU VHR-10 dataset\.zip.*toy"):
        load_dataset("nwpu")


def test_an_archive_fetched_by_hand_is_used_and_kept(point_at, dead_socket, archive):
    point_at(dead_socket.getsockname()[1])
    copy = write(Path("data/nwpu", nwpu.ARCHIVE.filename), archive.read_bytes())
    assert len(load_dataset("nwpu").scenes) == 1
    assert copy.exists()
