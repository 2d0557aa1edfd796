"""The papers' claims, each as a paired difference between records, with its verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fsrs.harness.records import Metric, Record
from fsrs.reports.rankings import pooled
from fsrs.reports.sheets import quoted_sheets

Entrant = tuple[str, str | None]
"""A method and its variant."""

NOT_RUN = "not run"


@dataclass(frozen=True)
class Claim:
    """That one entrant scores above another.

    Attributes:
        title: Names the comparison in its table.
        published: The gain that the paper reports, in points.
        better: The entrant that is to lead.
        worse: The other.
        metric: What is compared.
        shots: K.
        where: The dataset, and the protocol's fields.
        seeds: The base trainings.
    """

    title: str
    published: float
    better: Entrant
    worse: Entrant
    metric: str
    shots: int
    where: Mapping[str, Any]
    seeds: Sequence[int] = (0,)

    def gain(self, records: Sequence[Record]) -> Metric | None:
        """Pair the records. The interval is over seeds if there are several, else over episodes."""
        gains = []
        for seed in self.seeds:
            place = {**self.where, "seed": seed, "shots": self.shots}
            ours, theirs = (find(records, each, place) for each in (self.better, self.worse))
            if not (ours and theirs):
                return None
            gains.append(ours.minus(theirs, self.metric))
        return pooled(gains)


def find(records: Sequence[Record], entrant: Entrant, place: Mapping[str, Any]) -> Record | None:
    """Return an entrant's record under some values of the dataset and the protocol."""
    matches = [
        each
        for each in records
        if (each.method, each.variant) == entrant
        and all((each.protocol | {"dataset": each.dataset}).get(k) == v for k, v in place.items())
    ]
    if len(matches) > 1:
        raise ValueError(f"{matches[0].name} and {matches[1].name} are one run. Delete the older.")
    return matches[0] if matches else None


def verdict(gain: Metric | None, published: float) -> str:
    """Judge a claim by where the interval of our gain lies."""
    if gain is None or gain.mean is None or gain.ci95 is None:
        return NOT_RUN
    if gain.mean - gain.ci95 > 0:
        return "holds"
    return "does not hold here" if gain.mean + gain.ci95 < published else "cannot tell"


NWPU = {"dataset": "nwpu", "split": "1", "lists": None}
EUROSAT = {"dataset": "eurosat", "split": "1", "ways": 5}
FAIR1M = {"dataset": "fair1m", "test_dataset": None}
MTARSI = {"dataset": "fair1m", "test_dataset": "mtarsi-fixed"}
MSFFDET, RGFS_NET = ("msffdet", None), ("rgfs-net", None)
SEEDS = 0, 1, 2
SHOTS = 3, 5, 10, 20

_NO_RECONSTRUCTION = "rgfs-net", "reconstruction=false mask_loss=false"
_SAMPLERS = ("protonet", "sampler=fine-grained"), ("protonet", None)
_RIVALS = {
    "tfa": "TFA",
    "meta-rcnn": "Meta R-CNN",
    "fsdetview": "FsDetView",
    "p-cnn": "P-CNN",
    "g-fsdet": "G-FSDet",
}


def _over_rivals(split: str, rivals: Sequence[str], shots: Sequence[int]) -> list[Claim]:
    """Claim MSFFDet's leads on a split of NWPU, as its quoted scores give them."""
    title, where = f"nAP on NWPU VHR-10, split {split}", NWPU | {"split": split}
    [sheet] = (each for each in quoted_sheets() if each.title.startswith(title))
    scores = {name.text: [float(cell.text) for cell in cells] for name, *cells in sheet.rows}
    return [
        Claim(f"Over `{name}`, K={k}", round(a - b, 1), MSFFDET, (name, None), "nap", k, where)
        for name in rivals
        for k, a, b in zip(SHOTS, scores["MSFFDet"], scores[_RIVALS[name]], strict=True)
        if k in shots
    ]


CLAIMS = {
    "rivals": _over_rivals("1", list(_RIVALS), SHOTS),
    "rivals_split_2": _over_rivals("2", ["tfa", "meta-rcnn", "fsdetview"], (3, 10)),
    "effm": [
        Claim(f"Recall@{n}", gain, MSFFDET, ("msffdet", "effm=false"), f"recall@{n}", 10, NWPU)
        for n, gain in {100: 12.2, 300: 10.3, 1000: 9.6}.items()
    ],
    "nlfm": [Claim("nAP", 5.2, MSFFDET, ("msffdet", "nlfm=false"), "nap", 10, NWPU)],
    "reconstruction": [
        Claim("K=5", 10.5, RGFS_NET, _NO_RECONSTRUCTION, "accuracy", 5, EUROSAT, SEEDS)
    ],
    "spn": [
        Claim(f"{title}, K={k}", gain, RGFS_NET, ("spn", None), metric, k, EUROSAT, SEEDS)
        for title, metric, gains in (
            ("Unseen classes", "accuracy", {1: 0.1, 5: 14.8}),
            ("All classes", "accuracy_all", {1: 5.2, 5: 5.5}),
        )
        for k, gain in gains.items()
    ],
    "sampler": [
        Claim(f"{title}, K={k}", gain, *_SAMPLERS, "accuracy", k, where, SEEDS)
        for title, where, gains in (
            ("FAIR1M", FAIR1M, {1: 0.5, 5: 2.1}),
            ("MTARSI", MTARSI, {1: 0.1, 5: 2.6}),
        )
        for k, gain in gains.items()
    ],
}
