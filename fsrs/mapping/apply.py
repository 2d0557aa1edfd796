"""``fsrs predict``: a model applied to files, folders and scenes."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fsrs.data import drawing
from fsrs.data.georeference import Georeference
from fsrs.data.listing import list_images, paths_of
from fsrs.data.scenes import tidy_name
from fsrs.data.windows import Window
from fsrs.errors import FsrsError, abridge, unknown
from fsrs.files import atomic, require_writable, spelt
from fsrs.listed import listed
from fsrs.mapping.manifest import NAME
from fsrs.mapping.model import Model
from fsrs.mapping.outputs import WRITERS, Result
from fsrs.mapping.scan import Scan
from fsrs.progress import say, track

PREVIEWED = 16
MOST_CAPTIONS = 100
TILES = {"detection": (128, 4096), "classification": (0, 100_000)}
ZOOMS = 1e-3, 64


def predict(
    model: Model | Path | str,
    images: Path | str | Sequence[Path | str],
    out: Path | str | None = None,
    *,
    threshold: float | None = None,
    classes: Sequence[str] = (),
    bands: Sequence[str] = (),
    zoom: float | None = None,
    tile: int | None = None,
    preview: Path | str | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """Apply a model to images of any size.

    Args:
        model: What `fsrs.fit` returned, or its folder.
        images: Files, and folders that hold them at any depth.
        out: A ``.geojson``, COCO ``.json`` or ``.csv`` file.
        threshold: The lowest score that is kept. Default: the model's.
        classes: The classes that are kept. Default: all.
        bands: The bands to read, by name or number. Default: those of the examples.
        zoom: Resize images by this factor, and not to the examples' ground resolution.
        tile: A tile's side in pixels. For a classifier, 0 labels each image whole.
        preview: A ``.png`` or ``.jpg`` of the first images with their boxes.
        device: auto, cpu, cuda, cuda:N or mps.
        precision: auto, bfloat16 or float32.

    Returns:
        The number of ``images`` that were read; the reason for each that ``failed``; the count of
        each of the ``classes``; the ``threshold``; and the ``predictions``, as the CSV has them.

    Raises:
        FsrsError: If an option is wrong or no image can be used. Nothing is written.
    """
    target, picture = (Path(each).expanduser() if each else None for each in (out, preview))
    files = _list([images] if isinstance(images, Path | str) else images, picture)
    _check_outputs(target, picture)
    model = model if isinstance(model, Model) else Model.load(model, device, precision)
    scan = _scan(model, listed(bands), threshold, zoom, tile)
    classes, known = listed(classes), model.manifest.classes
    labels = {tidy_name(name): label for label, name in enumerate(known)}
    if foreign := [name for name in classes if tidy_name(name) not in labels]:
        raise unknown("class of the model", foreign[0], known)
    wanted = [labels[tidy_name(name)] for name in classes] or range(len(known))
    mapped = bool(target and target.suffix.lower() == ".geojson")

    results, failed = [], {}
    for name, path in track(list(files.items()), "Images"):
        try:
            results.append(_keep(_result(scan, name, path, mapped=mapped), wanted))
        except FsrsError as error:
            failed[name] = str(error)
            if len(files) > 1:
                say(str(error))
    if not results:
        others = f" The other {len(failed) - 1} images fail too." if len(failed) > 1 else ""
        raise FsrsError(next(iter(failed.values())) + others)
    if capped := [each.name for each in results if each.found.capped]:
        say(f"The detector's cap was reached in {abridge(capped)}. A smaller --tile avoids it.")
    if target:
        with atomic(target) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            WRITERS[target.suffix.lower()](file, results)
    if picture:
        _preview(scan, results[:PREVIEWED], picture)
    rows = [row for each in results for row in each.rows()]
    counts = Counter(row["class"] for row in rows)
    return {
        "images": len(results),
        "failed": failed,
        "classes": {known[label]: counts[known[label]] for label in wanted},
        "threshold": scan.threshold,
        "predictions": rows,
    }


def _list(images: Sequence[Path | str], preview: Path | None) -> dict[str, Path]:
    """Name each image by its path below the folder that all of them share."""
    files, homes = [], []
    for path in (Path(os.path.abspath(Path(each).expanduser())) for each in images):  # noqa: PTH100
        if not path.exists():
            raise FsrsError(f"{path} does not exist. Name an image or a folder of images.")
        files += paths_of(list_images(path)) if path.is_dir() else [path]
        homes.append(path if path.is_dir() else path.parent)
    if not files:
        raise FsrsError(f"There are no images in {abridge(map(str, images)) or 'the arguments'}.")
    if preview and preview.exists() and any(map(preview.samefile, filter(Path.exists, files))):
        raise FsrsError(f"--preview {preview} would overwrite one of the images. Choose another.")
    home = os.path.commonpath(homes)
    return {spelt(path.relative_to(home).as_posix()): path for path in files}


def _check_outputs(target: Path | None, preview: Path | None) -> None:
    if target and target.suffix.lower() not in WRITERS:
        raise FsrsError(f"--out {target} must end in one of: {', '.join(WRITERS)}.")
    if target and target.name == NAME and any(target.parent.glob("*.safetensors")):
        raise FsrsError(f"--out {target} would overwrite a model. Choose another name.")
    if preview:
        drawing.require_picture_name(preview, "--preview")
    for path, option in ((target, "--out"), (preview, "--preview")):
        if path and path.is_dir():
            raise FsrsError(f"{option} {path} is a folder. Name a file.")
        if path:
            require_writable(path.parent, option)


def _scan(
    model: Model,
    bands: Sequence[str],
    threshold: float | None,
    zoom: float | None,
    tile: int | None,
) -> Scan:
    manifest = model.manifest
    limits = {"threshold": (0, 1), "zoom": ZOOMS, "tile": TILES[manifest.task]}
    for value, (option, (least, most)) in zip((threshold, zoom, tile), limits.items(), strict=True):
        if value is not None and not least <= value <= most:
            raise FsrsError(f"--{option} must be from {least} to {most}, not {value}.")
    if bands and manifest.preprocessing.values:
        raise FsrsError("This model reads the same bands as its examples had. Leave out --bands.")
    threshold = manifest.threshold if threshold is None else threshold
    return Scan(model, bands or manifest.preprocessing.bands, threshold, zoom, tile)


def _result(scan: Scan, name: str, path: Path, *, mapped: bool) -> Result:
    with scan.open(path) as source:
        place = Georeference.of(path)
        if mapped and not place:
            raise FsrsError(
                f"{path} has no georeference, and GeoJSON needs longitudes and latitudes. Give it "
                "a coordinate system and a position, or write .json or .csv."
            )
        found = scan.run(source, name, place.resolution() if place else None)
        return Result(name, path, source.size, place, scan.model.manifest.classes, found)


def _keep(result: Result, labels: Sequence[int]) -> Result:
    return replace(result, found=result.found.where(np.isin(result.found.labels, labels)))


def _preview(scan: Scan, results: Sequence[Result], path: Path) -> None:
    side, cells = drawing.cell_side(len(results)), []
    for result in results:
        width, height = result.size
        shrink = min(side / max(width, height), 1)
        size = max(round(width * shrink), 1), max(round(height * shrink), 1)
        with scan.open(result.path) as source:
            pixels, _ = source.read(Window(0, 0, width, height), size)
        found = result.found
        marks = [
            drawing.Mark(
                box,
                drawing.PALETTE[label % len(drawing.PALETTE)],
                f"{result.classes[label]} {score:.2f}" * (len(found.boxes) <= MOST_CAPTIONS),
            )
            for box, score, label in zip(found.boxes, found.scores, found.labels, strict=True)
        ]
        cells.append((result.name, drawing.draw(pixels, marks, side, width)))
    drawing.save(drawing.sheet(cells), path)
