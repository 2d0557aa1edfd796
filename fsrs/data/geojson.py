"""Georeferenced images, with their labels as GeoJSON polygons in any coordinate system."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fsrs.data.forms import parse
from fsrs.data.georeference import LONGITUDE_LATITUDE, Georeference, Points
from fsrs.data.imagery import FilePicture
from fsrs.data.listing import name_key
from fsrs.data.scenes import Box, Dataset, Object, Scene, enclosing, tidy_name
from fsrs.data.windows import areas
from fsrs.errors import FsrsError, abridge
from fsrs.files import read_json, spelt

CLASS_FIELDS = "class", "class_name", "classname", "label", "category"
ID_FIELDS = "id", "fid", "objectid", "gid", "uuid"
PREDICTED = {"class", "score", "image"}
MOSTLY = 0.5
"""A scene that shows less of an object than this, and less than another does, ignores it."""

_CRS = re.compile(r"(?:.*[:/])?(EPSG|ESRI|OGC)[:/](?:[\d.]*[:/])?(\w+)", re.I)


@dataclass(frozen=True)
class _Geometry:
    type: str
    coordinates: list[Any] | None = None


@dataclass(frozen=True)
class _Feature:
    geometry: _Geometry | None
    properties: dict[str, Any] | None = None


@dataclass(frozen=True)
class _Collection:
    type: Literal["FeatureCollection"]
    features: list[_Feature]
    crs: dict[str, Any] | None = None


def read_geojson(top: Path, layers: Sequence[Path], images: Sequence[Path]) -> Dataset:
    """Place each polygon's box in the images that show it. Every fourth image is for testing.

    A layer that is named like an image labels that image alone.
    """
    places = {path: place for path in images if (place := Georeference.of(path))}
    if not places:
        raise FsrsError(
            f"{layers[0]} has map coordinates, but {top} holds no georeferenced image. Put the "
            "GeoTIFF beside it."
        )
    objects: dict[Path, list[Object]] = {path: [] for path in places}
    by_name: dict[str, list[Path]] = {}
    for path in places:
        by_name.setdefault(name_key(path.stem), []).append(path)
    notes = []
    for layer in layers:
        content = parse(_Collection, read_json(layer), layer, "a GeoJSON FeatureCollection")
        fields = (each.properties or {} for each in content.features)
        if len(layers) > 1 and any(each.keys() >= PREDICTED for each in fields):
            notes.append(f"{layer.name} holds predictions, and is read only if it is named.")
            continue
        namesakes = by_name.get(name_key(layer.stem), [])
        namesakes = [path for path in namesakes if path.parent == layer.parent] or namesakes
        own = [places[path] for path in namesakes or places]
        notes += _place(layer, content, own, objects, "object" if namesakes else spelt(layer.stem))
    scenes = [
        Scene(spelt(path.relative_to(top).as_posix()), FilePicture(path), tuple(own), path.name)
        for path, own in objects.items()
    ]
    scenes.sort(key=lambda scene: scene.id)
    if unplaced := [path.name for path in images if path not in places]:
        notes.append(f"Images with no georeference are not read: {abridge(unplaced)}.")
    return Dataset(
        name=top.resolve().name,
        classes=tuple(sorted({each.name for scene in scenes for each in scene.objects})),
        scenes=tuple(scenes),
        test=frozenset(scene.id for scene in scenes[3::4]),
        notes=tuple(notes),
    )


def _place(
    layer: Path,
    content: _Collection,
    places: Sequence[Georeference],
    objects: dict[Path, list[Object]],
    default_class: str,
) -> list[str]:
    """Add a layer's objects to the images' lists, and return notes."""
    features = {
        number: each
        for number, each in enumerate(content.features, 1)
        if each.geometry and each.geometry.coordinates != []
    }
    if not features:
        return []
    names = _class_names(layer, features, default_class)
    outlines = [_outline(layer, number, each) for number, each in features.items()]
    crs = _stated_crs(layer, content.crs)
    notes = []
    if crs is None and (np.abs(np.concatenate(outlines)) > (360, 90)).any():
        notes.append(f"{layer.name} names no coordinate system, and is read in its images' own.")
    elif crs is None:
        crs = LONGITUDE_LATITUDE
    sightings = list(_sightings(places, outlines, crs))
    if not sightings:
        raise FsrsError(
            f"No feature of {layer} lies on {abridge(place.path.name for place in places)}, when "
            f"read in {crs or 'the coordinates of the images'}. Check its coordinate system."
        )
    best = np.zeros(len(outlines))
    for _, feature, _, share in sightings:
        best[feature] = max(best[feature], share)
    for path, feature, box, share in sightings:
        objects[path].append(Object(names[feature], box, bool(share < min(MOSTLY, best[feature]))))
    if outside := len(content.features) - np.count_nonzero(best):
        notes.append(f"Features of {layer.name} with no area on any image: {outside}.")
    return notes


def _sightings(
    places: Sequence[Georeference], outlines: Sequence[Points], crs: Any
) -> Iterator[tuple[Path, int, Box, float]]:
    """Yield each image with each outline that it shows: its index, its box and the share shown."""
    ends = np.cumsum([len(each) for each in outlines])[:-1]
    by_system: dict[Any, tuple[list[Points], Points]] = {}
    for place in places:
        if place.crs not in by_system:
            points = place.converted(np.concatenate(outlines), crs or place.crs)
            own = np.split(np.where(np.isfinite(points), points, np.nan), ends)
            by_system[place.crs] = own, np.array(list(map(_bounds, own)))
        own, bounds = by_system[place.crs]
        frame = _bounds(place.corners())
        near = ((bounds[:, :2] < frame[2:]) & (bounds[:, 2:] > frame[:2])).all(1)
        for feature in np.flatnonzero(near).tolist():
            box = _bounds(place.pixels(own[feature]))
            if share := areas(box.clip(0, place.size * 2)) / max(float(areas(box)), 1e-9):
                yield place.path, feature, enclosing(box.tolist()), float(share)


def _bounds(points: Points) -> Points:
    return np.concatenate([points.min(0), points.max(0)])


def _outline(layer: Path, number: int, feature: _Feature) -> Points:
    assert feature.geometry
    kind, parts = feature.geometry.type, feature.geometry.coordinates or []
    if kind not in ("Polygon", "MultiPolygon"):
        raise FsrsError(f"{layer}, feature {number} is a {kind}. Draw each object as a polygon.")
    try:
        polygons = [parts] if kind == "Polygon" else parts
        points = np.array([point[:2] for rings in polygons for point in rings[0]], float)
        if points.shape[1] == 2 and np.isfinite(points).all():
            return points
    except ValueError, TypeError, LookupError:
        pass
    raise FsrsError(f"{layer}, feature {number} has malformed coordinates. Draw it again.")


def _stated_crs(layer: Path, member: dict[str, Any] | None) -> Any:
    """Accept a code only: GDAL would open a path or an address that stood in its place."""
    if member is None:
        return None
    properties = member.get("properties")
    name = str(properties.get("name") if isinstance(properties, dict) else properties)
    if not (match := _CRS.fullmatch(name.strip())):
        raise FsrsError(f"{layer} has the unknown coordinate system {name!r}. Use an EPSG code.")
    return f"{match[1].upper()}:{match[2]}"


def _class_names(layer: Path, features: dict[int, _Feature], default: str) -> list[str]:
    """Read the field that is named for the class, else the only text field, else the default."""
    rows = {
        number: {key.casefold(): v for key, v in (each.properties or {}).items() if v is not None}
        for number, each in features.items()
    }
    fields = dict.fromkeys(key for row in rows.values() for key in row)
    texts = dict.fromkeys(k for row in rows.values() for k, v in row.items() if isinstance(v, str))
    chosen = [key for key in CLASS_FIELDS if key in fields][:1]
    chosen = chosen or [key for key in texts if key not in ID_FIELDS]
    chosen = chosen or [key for key in fields if re.search("class|type|label|categ|code", key)]
    if not chosen:
        return [default] * len(rows)
    if len(chosen) > 1:
        raise FsrsError(
            f"{layer}: the class could be in any of the fields {abridge(chosen, 10)}. Rename the "
            "right one to class."
        )
    names = {number: tidy_name(str(row.get(chosen[0], ""))) for number, row in rows.items()}
    if blank := [str(number) for number, name in names.items() if not name]:
        raise FsrsError(f"{layer}: {chosen[0]!r} is empty in feature {abridge(blank)}. Fill it in.")
    return list(names.values())
