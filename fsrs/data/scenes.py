"""The one form that every dataset takes in memory."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from fsrs.data.imagery import Picture
from fsrs.errors import unknown
from fsrs.seeds import digest

Box = tuple[float, float, float, float]
"""Left, top, right and bottom edges, in pixels from the image's top left corner."""


class Object(NamedTuple):
    """A labelled box. A crowd covers many objects: it is never a shot, a hit or a miss."""

    name: str
    box: Box
    crowd: bool = False

    @property
    def has_area(self) -> bool:
        left, top, right, bottom = self.box
        return right > left and bottom > top


@dataclass(frozen=True)
class Scene:
    """A picture and its labelled objects. ``source`` says where the labels are, for messages."""

    id: str
    picture: Picture
    objects: tuple[Object, ...]
    source: str = ""

    def boxes_of(self, name: str) -> list[Box]:
        """List the boxes of one class, in the file's order and without crowds."""
        return [each.box for each in self.objects if each.name == name and not each.crowd]

    def keep(self, names: Collection[str]) -> Self:
        """Return the scene with only these classes labelled."""
        return replace(self, objects=tuple(each for each in self.objects if each.name in names))


@dataclass(frozen=True)
class Examples:
    """The labelled scenes that a method learns from."""

    classes: tuple[str, ...]
    scenes: tuple[Scene, ...]

    def digest(self) -> str:
        """Hash the classes, the pixels and the labels."""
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

    def class_named(self, name: str) -> str:
        """Find a class by its exact name, or else whatever its case, hyphens and underscores."""
        if name in self.classes:
            return name
        matches = [each for each in self.classes if plain_name(each) == plain_name(name)]
        if len(matches) != 1:
            raise unknown(f"class of {self.name}", name, self.classes)
        return matches[0]


def plain_name(name: str) -> str:
    """Reduce a class name to what its spellings share."""
    return " ".join(name.casefold().replace("-", " ").replace("_", " ").split())


def count_objects(scenes: Iterable[Scene]) -> Counter[str]:
    """Count each class's objects, without crowds."""
    return Counter(each.name for scene in scenes for each in scene.objects if not each.crowd)
