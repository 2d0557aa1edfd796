"""Predictions as GeoJSON, COCO JSON or CSV."""

import csv
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from fsrs.data.detections import Detections
from fsrs.data.georeference import Georeference
from fsrs.data.windows import Size
from fsrs.files import csv_cell

DECIMALS = 8
"""Of a degree: about a millimetre."""
EDGES = "left", "top", "right", "bottom"


@dataclass(frozen=True)
class Result:
    """One image's boxes. A classifier's box is the image or a tile."""

    name: str
    path: Path
    size: Size
    place: Georeference | None
    classes: Sequence[str]
    found: Detections

    def rows(self) -> Iterator[dict[str, Any]]:
        """Describe each box, with its centre's longitude and latitude where they are known."""
        boxes = self.found.boxes
        centres = [[None, None]] * len(boxes)
        if self.place:
            centres = _wrapped(self.place.degrees((boxes[:, :2] + boxes[:, 2:]) / 2)).tolist()
        columns = boxes.round(2).tolist(), self.found.scores.tolist(), self.found.labels, centres
        for box, score, label, (longitude, latitude) in zip(*columns, strict=True):
            yield {
                "image": self.name,
                "class": self.classes[label],
                "score": round(score, 4),
                **dict(zip(EDGES, box, strict=True)),
                "longitude": longitude,
                "latitude": latitude,
            }


def write_geojson(file: TextIO, results: Sequence[Result]) -> None:
    """Write RFC 7946 polygons: in degrees, anticlockwise, and cut at the antimeridian."""
    file.write('{"type": "FeatureCollection", "features": [')
    separator = "\n"
    for result in results:
        assert result.place
        corners = result.found.boxes[:, [0, 1, 0, 3, 2, 3, 2, 1, 0, 1]].reshape(-1, 5, 2)
        for row, ring in zip(result.rows(), _wrapped(result.place.degrees(corners)), strict=True):
            properties = {key: row[key] for key in ("class", "score", "image")}
            feature = {"type": "Feature", "properties": properties, "geometry": _geometry(ring)}
            file.write(separator + json.dumps(feature, ensure_ascii=False, allow_nan=False))
            separator = ",\n"
    file.write("\n]}\n")


def write_coco(file: TextIO, results: Sequence[Result]) -> None:
    """Write images, categories and scored annotations, each numbered from 1."""
    ids = {name: number for number, name in enumerate(results[0].classes, 1)}
    images, annotations = [], list[dict[str, Any]]()
    for number, result in enumerate(results, 1):
        width, height = result.size
        images.append({"id": number, "file_name": result.name, "width": width, "height": height})
        for row in result.rows():
            across, down = (
                round(row["right"] - row["left"], 2),
                round(row["bottom"] - row["top"], 2),
            )
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": ids[row["class"]],
                    "bbox": [row["left"], row["top"], across, down],
                    "area": round(across * down, 2),
                    "iscrowd": 0,
                    "score": row["score"],
                }
            )
    categories = [{"id": number, "name": name} for name, number in ids.items()]
    content = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
    file.write(json.dumps(content) + "\n")


def write_csv(file: TextIO, results: Sequence[Result]) -> None:
    """Write one row for each box."""
    writer = csv.writer(file)
    writer.writerow(["image", "class", "score", *EDGES, "longitude", "latitude"])
    writer.writerows(map(csv_cell, row.values()) for each in results for row in each.rows())


WRITERS: dict[str, Callable[[TextIO, Sequence[Result]], None]] = {
    ".geojson": write_geojson,
    ".json": write_coco,
    ".csv": write_csv,
}


def _wrapped(points: Any) -> Any:
    """Round positions, with longitudes from −180 to 180."""
    longitudes = points[..., 0]
    points[..., 0] = np.where(np.abs(longitudes) > 180, (longitudes + 180) % 360 - 180, longitudes)
    return points.round(DECIMALS)


def _geometry(ring: Any) -> dict[str, Any]:
    if np.ptp(ring[:, 0]) <= 180:
        return {"type": "Polygon", "coordinates": [_anticlockwise(ring)]}
    ring = np.column_stack([ring[:, 0] % 360, ring[:, 1]])
    west, east = _side(ring, -1), _side(ring, 1) - (360, 0)
    parts = [[_anticlockwise(each.round(DECIMALS))] for each in (west, east) if np.ptp(each[:, 0])]
    return {"type": "MultiPolygon", "coordinates": parts}


def _side(ring: Any, sign: int) -> Any:
    """Cut a closed, convex ring at longitude 180, and keep one side."""
    points = []
    for start, end in pairwise(ring):
        if sign * (start[0] - 180) >= 0:
            points.append(start)
        if (start[0] - 180) * (end[0] - 180) < 0:
            points.append(start + (end - start) * (180 - start[0]) / (end[0] - start[0]))
    return np.array([*points, points[0]])


def _anticlockwise(ring: Any) -> list[list[float]]:
    x, y = (ring - ring[0]).T
    return (ring if x[:-1] @ y[1:] >= x[1:] @ y[:-1] else ring[::-1]).tolist()
