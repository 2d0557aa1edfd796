"""Lists of images: a split, and the images that hold each class's shots."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fsrs.data.scenes import Dataset, Scene, plain_name
from fsrs.errors import FsrsError, abridge
from fsrs.files import find, read_text


def read_ids(path: Path) -> dict[int, str]:
    """Read a list of image names, one on each line, by the numbers of their lines."""
    lines = enumerate(map(str.strip, read_text(path).splitlines()), 1)
    if not (names := {number: name for number, name in lines if name}):
        raise FsrsError(f"{path} is empty. Write one image's name on each line.")
    return names


def _plain_id(name: str) -> str:
    """Reduce ``001``, ``001.jpg`` and a spreadsheet's ``1`` to one key."""
    stem = Path(name).stem if Path(name).suffix[1:].isalpha() else name
    return str(int(stem)) if stem.isdecimal() else stem


@dataclass(frozen=True)
class Lists:
    """A folder with ``Main/{train,test}.txt`` and ``benchmark_Kshot/box_Kshot_CLASS_train.txt``."""

    folder: Path
    dataset: Dataset

    def split(self) -> tuple[list[Scene], list[Scene]]:
        """Return the training scenes and the test scenes, each sorted by id."""
        paths = [self.folder / "Main" / f"{part}.txt" for part in ("train", "test")]
        if not all(path.is_file() for path in paths):
            raise FsrsError(f"--lists needs Main/train.txt and Main/test.txt in {self.folder}.")
        train, test = (sorted(self._read(path), key=lambda scene: scene.id) for path in paths)
        if shared := sorted({scene.id for scene in train} & {scene.id for scene in test}):
            raise FsrsError(f"{paths[0]} and test.txt share {abridge(shared)}. List each in one.")
        return train, test

    def shot_scenes(self, name: str, k: int, train: Collection[str]) -> list[Scene]:
        """Return the scenes listed for a class, in order; their ids must be among ``train``."""
        folder = self.folder / f"benchmark_{k}shot"
        wanted = f"box_{k}shot_{name.replace(' ', '-')}_train.txt"
        paths = [path for path in find(folder, "*") if plain_name(path.name) == plain_name(wanted)]
        if not paths:
            have = abridge((path.name for path in find(self.folder, "benchmark_*shot")), 10)
            raise FsrsError(f"{folder / wanted} is missing. Choose --shots from: {have or 'none'}.")
        scenes = self._read(paths[0])
        if outside := [scene.id for scene in scenes if scene.id not in train]:
            raise FsrsError(f"{paths[0]} lists {abridge(outside)}. Shots must be training images.")
        if not any(scene.boxes_of(name) for scene in scenes):
            raise FsrsError(f"The images in {paths[0]} hold no {name}. List some that do.")
        return scenes

    @cached_property
    def _known(self) -> dict[str, list[Scene]]:
        known: dict[str, list[Scene]] = {}
        for scene in self.dataset.scenes:
            known.setdefault(_plain_id(scene.id), []).append(scene)
        return known

    def _read(self, path: Path) -> list[Scene]:
        scenes = {}
        for number, name in read_ids(path).items():
            matches = self._known.get(_plain_id(name), [])
            if len(matches) != 1:
                raise FsrsError(
                    f"{path}, line {number}: {name[:60]!r} names {len(matches)} images of "
                    f"{self.dataset.name}. Write one image's name on each line."
                )
            scenes[matches[0].id] = matches[0]
        return list(scenes.values())
