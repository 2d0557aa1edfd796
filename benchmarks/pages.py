"""Write the manual's tables and plot from the committed records: ``python -m benchmarks.pages``.

A table lies between the comments ``<!-- NAME -->`` and ``<!-- end -->`` of a page.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import fsrs
from benchmarks.claims import CLAIMS, EUROSAT, NOT_RUN, NWPU, SHOTS, Entrant, find, verdict
from fsrs.harness.records import Record

ROOT = Path(__file__).parents[1]
PAGES = ROOT / "README.md", ROOT / "docs/claims.md"
DETECTORS = "dinov2-det", "msffdet", "fsdetview", "meta-rcnn", "p-cnn", "g-fsdet", "tfa"

Rows = Mapping[str, Entrant]
Columns = Mapping[str, tuple[str, Mapping[str, Any]]]
"""Each title's metric, with the dataset and the protocol's fields."""

_CLASSIFIERS: Rows = {
    **{f"`{name}`": (name, None) for name in ("dinov2-proto", "rgfs-net", "protonet")},
    "The frozen backbone alone": ("protonet", "base.steps=0"),
}
_MODULES: Rows = {
    "Neither": ("msffdet", "effm=false nlfm=false"),
    "EFFM": ("msffdet", "nlfm=false"),
    "NLFM": ("msffdet", "effm=false"),
    "Both": ("msffdet", None),
}
_PARTS = [f"{name}=false" for name in ("reconstruction", "mask_loss", "triplet", "bottleneck")]
_STEPS = "Prototype and variance", "+ reconstruction", "+ mask loss", "+ triplet", "+ bottleneck"
_LOSSES: Rows = {
    title: ("rgfs-net", " ".join(_PARTS[i:]) or None) for i, title in enumerate(_STEPS)
}


def tables(records: Sequence[Record]) -> dict[str, str]:
    """Write every generated table, by its name."""

    def scores(corner: str, rows: Rows, columns: Columns) -> str:
        def cell(entrant: Entrant, metric: str, place: Mapping[str, Any]) -> object:
            record = find(records, entrant, {**place, "seed": 0})
            return record.metrics[metric] if record else NOT_RUN

        lines = ([t, *(cell(rows[t], *each) for each in columns.values())] for t in rows)
        return _table([corner, *columns], lines)

    ten, five = NWPU | {"shots": 10}, EUROSAT | {"shots": 5}
    recalls = {"Recall@100": ("recall@100", ten), "Novel Recall@100": ("novel_recall@100", ten)}
    written = {
        "detectors": scores(
            "NWPU VHR-10, novel AP",
            {f"`{name}`": (name, None) for name in DETECTORS},
            {f"K={k}": ("nap", NWPU | {"shots": k}) for k in SHOTS},
        ),
        "classifiers": scores(
            "EuroSAT, 5 ways, novel accuracy",
            _CLASSIFIERS,
            {f"K={k}": ("accuracy", EUROSAT | {"shots": k}) for k in (1, 5)},
        ),
        "modules": scores("K=10", _MODULES, {"nAP": ("nap", ten), "bAP": ("bap", ten), **recalls}),
        "losses": scores(
            "K=5", _LOSSES, {"Unseen": ("accuracy", five), "All": ("accuracy_all", five)}
        ),
    }
    for name, claims in CLAIMS.items():
        gains = ((claim, claim.gain(records)) for claim in claims)
        lines = (
            [c.title, c.published, gain or "", verdict(gain, c.published)] for c, gain in gains
        )
        written[name] = _table(["Gain in points", "Published", "Ours", "Verdict"], lines)
    return written


def filled(page: str, written: Mapping[str, str]) -> str:
    """Replace a page's generated tables."""
    return re.sub(
        r"(<!-- (\w+) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}{written[match[2]]}\n{match[3]}",
        page,
        flags=re.DOTALL,
    )


def plot(records: Sequence[Record], path: Path) -> None:
    """Draw each detector's nAP against K."""
    figure = Figure((6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, marker in zip(DETECTORS, "os^vDPX", strict=True):
        own = {k: find(records, (name, None), NWPU | {"seed": 0, "shots": k}) for k in SHOTS}
        points = {k: record.metrics["nap"].mean for k, record in own.items() if record}
        axes.plot(list(points), list(points.values()), marker=marker, label=name)
    axes.set(xscale="log", xlabel="Boxes of each class (K)", ylabel="Novel AP")
    axes.set_title("NWPU VHR-10, split 1: the mean of three episodes", size="medium")
    axes.set_xticks(SHOTS, list(map(str, SHOTS)))
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def committed() -> list[Record]:
    """Read the committed records."""
    return [Record.read(path) for path in sorted((ROOT / "leaderboards/records").glob("*.json"))]


def _table(header: Sequence[object], lines: Iterable[Sequence[object]]) -> str:
    rows = header, ["---"] * len(header), *lines
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def main() -> None:
    """Bring the leaderboard, the pages and the plot up to date."""
    fsrs.leaderboard(ROOT / "leaderboards")
    records = committed()
    written = tables(records)
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8"), written), "utf-8")
    plot(records, ROOT / "docs/pictures/nwpu.png")


if __name__ == "__main__":
    main()
