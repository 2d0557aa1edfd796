"""Records made up for the reports' tests."""

from pathlib import Path

from fsrs.harness.records import Cost, Metric, Record

HOSTILE = "<b>=1+1|_&"


def save(method, values, shots=3, seed=0, latency=50.0, processor="A", protocol=(), **fields):
    recalls = {
        f"novel_recall@{n}": Metric.over([n / 20 + 40] * len(values)) for n in (100, 300, 1000)
    }
    given = {"id": f"k{shots}s{seed}", "split": "1", "shots": shots, "seed": seed}
    record = Record(
        **{"dataset": "nwpu", "task": "detection", "recipe": "standard", "variant": None} | fields,
        method=method,
        pretraining="none",
        protocol=given | {"episodes": len(values)} | dict(protocol),
        metrics={"nap": Metric.over(values), **recalls},
        cost=Cost(
            params=10**6, fps=1000 / latency, latency_ms=latency, fit_seconds=1, adapt_seconds=1
        ),
        config={},
        environment={"processor": processor},
    )
    return record.save(Path("results"))
