"""The one form that every dataset takes in memory."""

import math
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

from fsrs.data.imagery import RGB, Picture
from fsrs.data.windows import Tiling
from fsrs.errors import unknown
from fsrs.seeds import digest

type Box = tuple[float, float, float, float]
"""Left, top, right and bottom edges, in pixels from the image's top left corner."""

WHOLE: Box = (0, 0, math.inf, math.inf)
"""The box of a label that belongs to the whole image."""


class Object(NamedTuple):
    """A labelled box. A crowd covers many objects: it is never a shot, a hit or a miss."""

    name: str
    box: Box
    crowd: bool = False

    @property
    def side(self) -> float:
        """The side of a square with the box's area."""
        return math.sqrt((self.box[2] - self.box[0]) * (self.box[3] - self.box[1]))

    def has_area(self, within: Box = (-math.inf, -math.inf, math.inf, math.inf)) -> bool:
        """Tell whether the box covers any part of a region."""
        left, top, right, bottom = self.box
        wide = min(right, within[2]) > max(left, within[0])
        return wide and min(bottom, within[3]) > max(top, within[1])


@dataclass(frozen=True, slots=True)
class Scene:
    """A picture and its labelled objects. For a classifier it has one, whose box is `WHOLE`.

    Attributes:
        source: Where the labels are, for messages.
        group: Names the larger scene that this one was cut from, if it was.
        resolution: Metres a pixel, if its labels state them.
    """

    id: str
    picture: Picture
    objects: tuple[Object, ...]
    source: str = ""
    group: str = ""
    resolution: float | None = None

    @property
    def label(self) -> str:
        """The class of a whole image."""
        return self.objects[0].name

    @property
    def kin(self) -> str:
        """A key shared by the images that must stay on one side of any split."""
        return self.group or self.picture.twin

    def boxes_of(self, name: str) -> list[Box]:
        """List the boxes of one class, in the file's order and without crowds."""
        return [each.box for each in self.objects if each.name == name and not each.crowd]

    def keep(self, names: Collection[str]) -> Self:
        """Return the scene with only these classes labelled."""
        return replace(self, objects=tuple(each for each in self.objects if each.name in names))


@dataclass(frozen=True)
class Examples:
    """The labelled scenes that a method learns from.

    Attributes:
        own: The classes of a user's own examples. `Method.adapt` is to learn them from its
            support, even if base training has a class of that name.
    """

    classes: tuple[str, ...]
    scenes: tuple[Scene, ...]
    own: tuple[str, ...] = field(default=(), kw_only=True)

    def digest(self) -> str:
        """Hash the classes, the pixels and the labels."""
        return self._digest

    def labels(self) -> list[int]:
        """List the index of each whole image's class."""
        return [self.classes.index(scene.label) for scene in self.scenes]

    @cached_property
    def _digest(self) -> str:
        return digest(self.classes, [(each.picture.digest, each.objects) for each in self.scenes])


@dataclass(frozen=True)
class Dataset:
    """A dataset as its reader found it.

    Attributes:
        name: What records call it.
        classes: Class names.
        scenes: Every scene.
        test: The ids of the test scenes; the others are for training.
        splits: The novel classes of each named split.
        validation: For each split, the base classes that stand in for novel ones when validating.
        categories: The broad category of each class, where there is one.
        recipe: The default recipe.
        partial: Whether this is only a part of the published dataset.
        notes: What the reader dropped or left unread.
        boxes: Whether labels are boxes; otherwise each image has one class.
        bands: The name of each band of the pictures.
        tiling: How scenes are cut for a detector, if they are too large to take whole.
    """

    name: str
    classes: tuple[str, ...]
    scenes: tuple[Scene, ...]
    test: frozenset[str]
    splits: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    validation: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    categories: Mapping[str, str] = field(default_factory=dict)
    recipe: str = "standard"
    partial: bool = False
    notes: tuple[str, ...] = ()
    boxes: bool = True
    bands: tuple[str, ...] = RGB
    tiling: Tiling | None = None

    def of_published(self, images: int) -> Self:
        """Mark the dataset as partial if it has fewer images than were published."""
        if len(self.scenes) >= images:
            return self
        note = f"This copy of {self.name} is partial: it has {len(self.scenes)} of {images} images."
        return replace(self, partial=True, notes=(*self.notes, note))

    def class_named(self, name: str) -> str:
        """Find a class by its exact name, or else whatever its case, hyphens and underscores."""
        if name in self.classes:
            return name
        matches = [each for each in self.classes if plain_name(each) == plain_name(name)]
        if len(matches) != 1:
            raise unknown(f"class of {self.name}", name, self.classes)
        return matches[0]


def enclosing(points: Sequence[float]) -> Box:
    """Return the box around x, y, x, y…, rid of the error that converting them has brought."""
    xs, ys = points[::2], points[1::2]
    # Adding zero turns −0.0, which would hash differently, into 0.0.
    left, top, right, bottom = (round(v, 2) + 0.0 for v in (min(xs), min(ys), max(xs), max(ys)))
    return left, top, right, bottom


def tidy_name(name: str) -> str:
    """Spell a class's name one way, whatever its spaces and however its accents are stored."""
    text = name.encode(errors="backslashreplace").decode()
    return " ".join(unicodedata.normalize("NFC", text).split())


def plain_name(name: str) -> str:
    """Reduce a class name to what its spellings share."""
    return " ".join(name.casefold().replace("-", " ").replace("_", " ").split())


def count_objects(scenes: Iterable[Scene]) -> Counter[str]:
    """Count each class's objects, without crowds."""
    return Counter(each.name for scene in scenes for each in scene.objects if not each.crowd)
