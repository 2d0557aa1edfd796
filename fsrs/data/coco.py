"""COCO JSON: annotation files, and detections in the results format."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, FiniteFloat
from pydantic.dataclasses import dataclass

from fsrs.data.detections import Detections
from fsrs.data.forms import parse
from fsrs.data.scenes import Box, Object, tidy_name
from fsrs.errors import FsrsError, abridge
from fsrs.files import read_json

Id = Annotated[int | str, AfterValidator(str)]
"""Tools write the same id as 7, 7.0 or "7"."""


@dataclass(frozen=True, slots=True)
class CocoImage:
    """An entry of ``images``."""

    id: Id
    file_name: str | None = None
    width: int | None = None
    height: int | None = None


@dataclass(frozen=True, slots=True)
class _Category:
    id: Id
    name: Id
    supercategory: Any = None

    @property
    def label(self) -> str:
        return tidy_name(str(self.name))


@dataclass(frozen=True, slots=True)
class _Boxed:
    image_id: Id
    category_id: Id
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]

    @property
    def box(self) -> Box:
        left, top, width, height = self.bbox
        return left, top, left + width, top + height


@dataclass(frozen=True, slots=True)
class _Annotation(_Boxed):
    iscrowd: bool | None = None


@dataclass(frozen=True, slots=True)
class _Detection(_Boxed):
    score: FiniteFloat


@dataclass(frozen=True)
class _Truth:
    images: list[CocoImage]
    categories: list[_Category]
    annotations: list[_Annotation]


@dataclass(frozen=True)
class _Results:
    annotations: list[_Detection]
    images: list[CocoImage] | None = None
    categories: list[_Category] | None = None


class CocoFile:
    """An annotation file.

    Attributes:
        path: The file.
        classes: Class names, in the file's order.
        parents: Names that only head other categories, as a Roboflow project's does.
        images: Its images, by id.
        objects: Each image's objects, by the image's id.
    """

    def __init__(self, path: Path) -> None:
        truth = parse(_Truth, read_json(path, _without_outline), path, "COCO annotations")
        _require_unique(path, "image", (image.id for image in truth.images))
        _require_unique(path, "category", (category.id for category in truth.categories))
        self.path = path
        self._names = {category.id: category.label for category in truth.categories}
        self.classes = tuple(dict.fromkeys(self._names.values()))
        self.parents = {str(each.supercategory) for each in truth.categories} - {
            each.label for each in truth.categories if each.supercategory != "none"
        }
        self.images = {image.id: image for image in truth.images}
        self.objects: dict[Id, list[Object]] = {image_id: [] for image_id in self.images}
        for each in truth.annotations:
            name = _look_up(self._names, each.category_id, "category_id", path, path)
            objects = _look_up(self.objects, each.image_id, "image_id", path, path)
            objects.append(Object(name, each.box, bool(each.iscrowd)))

    def read_detections(self, path: Path) -> list[Detections]:
        """Read detections for each of this file's images, in order.

        A bare list uses this file's ids. A whole COCO file may number things its own way: its
        classes are joined by name, and its images by file name.
        """
        content = read_json(path)
        content = {"annotations": content} if isinstance(content, list) else content
        results = parse(_Results, content, path, "COCO detections")
        label = {name: index for index, name in enumerate(self.classes)}
        names = {c.id: c.label for c in results.categories or ()} or self._names
        rows: dict[Id, list[tuple[float, ...]]] = {image_id: [] for image_id in self.images}
        by_own_id = self._join_images(results.images or [], path)
        for each in results.annotations:
            name = _look_up(names, each.category_id, "category_id", path, self.path)
            index = _look_up(label, name, "class", path, self.path)
            image_id = by_own_id.get(each.image_id, each.image_id)
            if min(each.bbox[2:]) < 0:
                raise FsrsError(f"{path}: bbox {each.bbox} must be [left, top, width, height].")
            image_rows = _look_up(rows, image_id, "image_id", path, self.path)
            image_rows.append((*each.box, each.score, index))
        return [Detections.from_table(each) for each in rows.values()]

    def _join_images(self, images: list[CocoImage], path: Path) -> dict[Id, Id]:
        """Map another file's image ids to ours, by whole file name or else by its last part."""
        ours: dict[str, list[Id]] = {}
        for image in self.images.values():
            if name := slashed(image.file_name):
                for key in {name, Path(name).name}:
                    ours.setdefault(key, []).append(image.id)
        joined = {}
        for image in images:
            if ours and (name := slashed(image.file_name)):
                matches = ours.get(name) or ours.get(Path(name).name, [])
                if len(matches) != 1:
                    raise FsrsError(
                        f"{path}: {name!r} names {len(matches)} images of {self.path}. "
                        "Both files must list the same images."
                    )
                joined[image.id] = matches[0]
        return joined


def slashed(file_name: str | None) -> str:
    """Spell a file name with forward slashes, as it may have been saved on Windows."""
    return (file_name or "").replace("\\", "/")


def _without_outline(entry: dict[str, Any]) -> dict[str, Any]:
    """Drop an object's polygon as it is parsed: together they can fill gigabytes."""
    entry.pop("segmentation", None)
    return entry


def _require_unique(path: Path, kind: str, ids: Iterable[Id]) -> None:
    if repeated := [str(key) for key, count in Counter(ids).items() if count > 1]:
        raise FsrsError(f"{path} repeats the {kind} id {abridge(repeated)}. Give each its own.")


def _look_up[T](table: dict[Any, T], key: Id, field: str, path: Path, source: Path) -> T:
    if key not in table:
        known = abridge(map(str, table), 10)
        raise FsrsError(f"{path} uses the {field} {key}, but {source} defines: {known or 'none'}.")
    return table[key]
