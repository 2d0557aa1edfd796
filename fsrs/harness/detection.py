"""The detection task: base images, episodes of K boxes, and their scoring."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fsrs.data.bands import choose_bands
from fsrs.data.detections import Detections
from fsrs.data.imagery import Picture
from fsrs.data.lists import Lists
from fsrs.data.scenes import Dataset, Examples, Scene, count_objects
from fsrs.errors import FsrsError
from fsrs.harness.detection_metrics import episode_scores
from fsrs.harness.detection_split import split_dataset
from fsrs.harness.options import RunOptions
from fsrs.harness.pictures import save_picture
from fsrs.harness.protocol import Benchmark, Episode, Outcome, Protocol, load_sampler
from fsrs.harness.records import HEADLINES, Record
from fsrs.samplers.k_boxes import Shots, first_boxes, label_shots
from fsrs.seeds import derive_seed

SHOTS = (3, 5, 10, 20)
EPISODES = 3
SAMPLER = "k-boxes"
SAMPLER_ARGUMENTS = "train", "novel", "k", "seed"
PICTURES = 6
MOST_KEPT = 500
"""Test images that are kept decoded from one episode to the next."""


class DetectionBenchmark(Benchmark):
    """Draws every episode at once, so that an impossible one is refused before training."""

    def __init__(self, dataset: Dataset, options: RunOptions) -> None:
        options.refuse("detectors", "ways", "queries", "sampler", "test_dataset", "category")
        if not dataset.boxes:
            raise FsrsError(f"{dataset.name} has no boxes. Run a classifier on it: see fsrs list.")
        dataset = choose_bands(dataset, options.bands)
        if options.lists and options.test_sampler and not options.validate:
            raise FsrsError("--lists and --test-sampler both choose the shots. Give one of them.")
        if dataset.tiling:
            options.refuse(f"{dataset.name}, whose scenes are cut into patches", "lists")
        lists = Lists(Path(options.lists).expanduser(), dataset) if options.lists else None
        self.dataset = dataset
        self.options = options
        self.split = split = split_dataset(dataset, options, lists)
        self.shot_lists = None if options.validate else lists
        self.queries = Examples(split.classes, split.test)
        self.base = Examples(split.base, tuple(scene.keep(split.base) for scene in split.train))
        self.streams = len(split.test) > MOST_KEPT
        self.headline = HEADLINES["detection"]
        self.protocols = [self._protocol(k) for k in sorted(set(options.shots or SHOTS))]

    def score(self, episode: Episode, predictions: Sequence[Detections]) -> Outcome:
        truth = [scene.objects for scene in episode.queries.scenes]
        scores = episode_scores(self.split.classes, self.split.novel, truth, predictions)
        capped = sum(each.capped for each in predictions)
        note = (
            f"The method's cap on detections was reached on {capped} images. Raise it with --set."
        )
        return Outcome(scores, [note] if capped else [])

    def manifests(self, protocol: Protocol) -> list[dict[str, Any]]:
        return [{"id": each.id, "seed": each.seed, **each.manifest} for each in protocol.episodes]

    def illustrate(
        self, protocol: Protocol, record: Record, predict: Callable[[Picture], Any], folder: Path
    ) -> None:
        """Draw the boxes on the first test image of each class, novel classes first."""
        split = self.split
        chosen: list[Scene] = []
        for name in split.novel + split.base:
            chosen += [each for each in split.test if each.boxes_of(name) and each not in chosen][
                :1
            ]
        for scene in chosen[:PICTURES]:
            save_picture(scene, predict(scene.picture), split.classes, split.novel, folder)

    def _protocol(self, k: int) -> Protocol:
        options, split = self.options, self.split
        available = count_objects(split.train)
        for name in split.novel:
            if available[name] < k and not self.shot_lists:
                raise FsrsError(
                    f"K={k} needs {k} training boxes of {name!r}, but {self.dataset.name} has "
                    f"{available[name]}. Lower --shots."
                )
        seeds = [
            derive_seed("episode", options.seed, i) for i in range(options.episodes or EPISODES)
        ]
        draws = [self._draw(k, seed) for seed in seeds]
        counts = {(n, sum(map(len, by.values()))) for shots in draws for n, by in shots.items()}
        short = [f"{name} has only {n} of its {k} shots." for name, n in sorted(counts) if n < k]
        fields = {
            "split": split.name,
            "ways": None,
            "shots": k,
            "queries": None,
            "episodes": len(seeds),
            "seed": options.seed,
            "lists": Path(options.lists).resolve().name if options.lists else None,
            "partial": self.dataset.partial,
            "validation": options.validate,
            "novel": list(split.novel),
            "test_images": len(split.test),
        }
        episodes = tuple(map(self._episode, seeds, draws, strict=True))
        return Protocol(k, episodes, self.base.digest(), fields, (*split.notes, *short))

    def _draw(self, k: int, seed: int) -> Shots:
        split = self.split
        if self.shot_lists is None:
            sampler = load_sampler(self.options.test_sampler or SAMPLER, SAMPLER_ARGUMENTS)
            return sampler(Examples(split.classes, split.train), split.novel, k, seed)
        train = {scene.id for scene in split.train}
        return {
            name: first_boxes(self.shot_lists.shot_scenes(name, k, train), name, k)
            for name in split.classes
        }

    def _episode(self, seed: int, shots: Shots) -> Episode:
        support = label_shots(self.split.train, shots, self.split.novel)
        drawn = {scene.id for scene in support.scenes}
        present = count_objects(scene for scene in self.split.train if scene.id in drawn)
        unlabelled = dict(sorted((present - count_objects(support.scenes)).items()))
        return Episode(seed, support, self.queries, {"shots": shots, "unlabelled": unlabelled})
