"""A record's confusion matrices as a plot."""

from pathlib import Path

import numpy as np

from fsrs.files import atomic
from fsrs.harness.records import Record

TITLES = {"accuracy": "Novel classes", "accuracy_all": "All classes (* novel)"}
MOST_ANNOTATED = 20


def save_confusion(record: Record, path: Path) -> None:
    """Plot, for each true class, the percentage of its queries that each class received."""
    from matplotlib.figure import Figure

    matrices = record.confusion or {}
    if not matrices:
        return
    side = min(3 + 0.35 * max(map(len, matrices.values())), 20)
    figure = Figure((side * len(matrices), side + 0.4), layout="constrained")
    panels = figure.subplots(1, len(matrices), squeeze=False)[0]
    for axes, (metric, rows) in zip(panels, matrices.items(), strict=True):
        names = sorted(rows)
        counts = np.array([[rows[true].get(given, 0) for given in names] for true in names])
        shares = 100 * counts / counts.sum(1, keepdims=True).clip(min=1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
        marked = record.protocol["novel"] if metric == "accuracy_all" else ()
        labels = [name[:30] + "*" * (name in marked) for name in names]
        axes.set_xticks(range(len(names)), labels, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(range(len(names)), labels, parse_math=False)
        axes.set(xlabel="Predicted (% of row)", ylabel="True", title=TITLES[metric])
        for (row, column), share in np.ndenumerate(shares):
            if share >= 0.5 and len(names) <= MOST_ANNOTATED:
                colour = "white" if share > 50 else "black"
                axes.text(column, row, f"{share:.0f}", ha="center", va="center", color=colour)
    ways, shots = record.protocol["ways"], record.protocol["shots"]
    figure.suptitle(f"{record.title}: {ways} ways, K={shots}", parse_math=False, wrap=False)
    with atomic(path) as scratch:
        figure.savefig(scratch, format="png", dpi=100)
