"""The time to rank many records: ``tox -e bench``. Nothing here asserts a time."""

import json
from pathlib import Path

import fsrs

RECORDS = Path(__file__).parents[1] / "leaderboards" / "records"


def test_10_000_records(benchmark, tmp_path):
    """Copies of the committed detection records, as 250 methods at 10 seeds and 4 values of K."""
    paths = RECORDS.glob("msffdet-*.json")
    records = [json.loads(path.read_text()) for path in paths]
    by_shots = {
        each["protocol"]["shots"]: each for each in records if not each["protocol"]["lists"]
    }
    for shots, record in by_shots.items():
        for number in range(2500):
            protocol = record["protocol"] | {"seed": number % 10, "id": f"{shots}/{number % 10}"}
            copy = record | {"method": f"method {number // 10}", "protocol": protocol}
            (tmp_path / f"{shots}-{number}.json").write_text(json.dumps(copy))
    assert benchmark.pedantic(fsrs.leaderboard, (tmp_path,), rounds=1)["records"] == 10_000
