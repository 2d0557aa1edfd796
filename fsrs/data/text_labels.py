"""YOLO and DOTA: a text file for each image, with a line for each object."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from fsrs.data.imagery import FilePicture, inspect_all
from fsrs.data.index import read_each
from fsrs.data.label_files import LabelFiles
from fsrs.data.scenes import Dataset, Object, Scene, enclosing, tidy_name
from fsrs.data.xml_labels import coordinates
from fsrs.errors import FsrsError, abridge
from fsrs.files import read_text

NAME_FILES = re.compile(r"classes\.txt|.*\.names|_darknet\.labels|.*\.ya?ml", re.I)
SLACK = 0.5
"""How far outside 0 to 1 a YOLO value may lie before it is taken for pixels."""

_DOTA_HEADER = re.compile(r"(imagesource|gsd|acquisition dates?)\s*:\s*(.*)", re.I)
_NUMBER = r"[-+]?[\d.,]+(?:e[-+]?\d+)?"
_FIRST_LINES = {
    "DOTA": re.compile(rf"{_DOTA_HEADER.pattern}|({_NUMBER}\s+){{8}}(?!{_NUMBER}(\s|$)).*", re.I),
    "YOLO": re.compile(rf"\S+([\s,;]+{_NUMBER}){{4}}.*", re.I),
}


def text_format(paths: Sequence[Path]) -> str | None:
    """Tell from their first lines whether text files are YOLO or DOTA labels."""
    for path in paths:
        # Files that turn out to be no labels may be in any encoding.
        lines = path.read_bytes().replace(b"\0", b"").decode("ascii", "ignore").strip().splitlines()
        for name, pattern in _FIRST_LINES.items():
            if lines and pattern.fullmatch(lines[0].strip()[:200]):
                return name
    return None


def read_dota(files: LabelFiles) -> Dataset:
    """Read each turned box as the upright one around it. A difficult object is a crowd."""
    scenes = [
        Scene(
            name,
            FilePicture(files.images[name]),
            tuple(Object(label, enclosing(points), hard) for label, points, hard in objects),
            path.name,
            resolution=resolution,
        )
        for name, path, (resolution, objects) in _read_all(files, "DOTA", _dota)
    ]
    return files.dataset(scenes)


def read_yolo(files: LabelFiles, name_files: Sequence[Path]) -> Dataset:
    """Read boxes, turned boxes or outlines. An image without a label file has no objects."""
    names = _class_names(name_files)
    pictures = {i: FilePicture(path) for i, path in (files.images | files.unlabelled).items()}
    inspect_all(list(pictures.values()), "Checking 3-band scenes")
    scenes = [Scene(name, pictures[name], ()) for name in files.unlabelled]
    for name, path, rows in _read_all(files, "YOLO", _yolo):
        if names and (foreign := {index for index, _ in rows} - names.keys()):
            raise FsrsError(
                f"{path} uses the class {min(foreign)}, but the names are: "
                f"{abridge((f'{i} {name}' for i, name in names.items()), 20)}. Add its name."
            )
        size = pictures[name].verify()
        objects = (
            Object(
                names.get(index, str(index)), enclosing([v * size[i % 2] for i, v in enumerate(xy)])
            )
            for index, xy in rows
        )
        scenes.append(Scene(name, pictures[name], tuple(objects), path.name))
    dataset = files.dataset(scenes)
    note = "No classes.txt, .names or data.yaml file names the classes, so their numbers do."
    return dataset if names else replace(dataset, notes=(*dataset.notes, note))


def _read_all(
    files: LabelFiles, kind: str, read: Callable[[Path], Any]
) -> Iterator[tuple[str, Path, Any]]:
    paths = list(files.labels.values())
    contents = read_each(f"Reading {kind} labels", [(path, path) for path in paths], read)
    return zip(files.labels, paths, contents, strict=True)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    lines = enumerate(read_text(path).splitlines(), 1)
    return ((number, line.strip()) for number, line in lines if line.strip())


def _dota(path: Path) -> tuple[float | None, list[tuple[str, list[float], bool]]]:
    resolution, objects = None, []
    for number, line in _lines(path):
        if header := _DOTA_HEADER.fullmatch(line):
            if header[1].lower() == "gsd" and re.fullmatch(r"\d*\.?\d+", header[2]):
                resolution = float(header[2]) or None
            continue
        words = line.split()
        if len(words) < 9:
            raise FsrsError(f"{path}, line {number}: DOTA needs eight coordinates and a class.")
        flagged = len(words) > 9 and words[-1] in ("0", "1", "2")
        name = tidy_name(" ".join(words[8 : len(words) - flagged]))
        points = coordinates(words[:8], f"{path}, line {number}")
        objects.append((name, points, flagged and words[-1] != "0"))
    return resolution, objects


def _yolo(path: Path) -> list[tuple[int, list[float]]]:
    rows = []
    for number, line in _lines(path):
        place = f"{path}, line {number}"
        index, *values = coordinates(line.split(), place)
        if len(values) < 4 or index < 0 or index % 1:
            raise FsrsError(f"{place}: YOLO needs a class number, a centre, a width and a height.")
        # An odd value at the end is a confidence or a track.
        values = values[: len(values) // 2 * 2]
        if max(values) > 1 + SLACK or min(values) < -SLACK:
            raise FsrsError(f"{place}: YOLO values are shares of the image's size, from 0 to 1.")
        if len(values) == 4:
            x, y, width, height = values
            values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        rows.append((int(index), values))
    return rows


def _class_names(paths: Sequence[Path]) -> dict[int, str]:
    tables = {path: names for path in paths if (names := _names_in(path))}
    first = next(iter(tables), None)
    for path, names in tables.items():
        if first and names != tables[first]:
            raise FsrsError(f"{first} and {path} name the classes differently. Remove one of them.")
    return tables[first] if first else {}


def _names_in(path: Path) -> dict[int, str]:
    names: Any = read_text(path).rstrip().splitlines()
    if path.suffix.lower() in (".yaml", ".yml"):
        try:
            # This loader leaves every value as text: a class may be called "no" or "007".
            content = yaml.load("\n".join(names), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise FsrsError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
        if isinstance(content, dict) and "kpt_shape" in content:
            raise FsrsError(f"{path} describes key points. Export boxes instead.")
        names = content.get("names", []) if isinstance(content, dict) else []
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if isinstance(names, str) or not all(
        str(i).isdecimal() and isinstance(n, str) for i, n in pairs
    ):
        raise FsrsError(f"{path}: names must be a list of classes, or map numbers to them.")
    return {int(index): tidy_name(name) for index, name in pairs if name.strip()}
