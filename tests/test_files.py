import pytest

from fsrs import progress
from fsrs.files import atomic


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "record.json"
    path.write_text("old")

    def interrupted():
        with atomic(path) as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_log_file_gets_the_time_left(monkeypatch, capsys):
    clock = iter([0.0, 500.0, 540.0])
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    with progress.bar("[b]Training", total=10, done=1) as advance:
        advance(1)  # Slowed by preparation, which is left out of the estimate.
        advance(2)
    assert capsys.readouterr().err == "[b]Training: 4/10, 0:02:00 left\n"
