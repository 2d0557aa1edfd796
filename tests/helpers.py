"""Builders of small scenes, files and runs."""

import json
import re
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import rasterio
from PIL import Image

from fsrs.data.detections import Detections
from fsrs.data.imagery import ArrayPicture
from fsrs.data.scenes import WHOLE, Dataset, Object, Scene
from fsrs.registry import METHODS
from fsrs.seeds import generator

ROOT = Path(__file__).parents[1]
PLUGINS = {
    name.lower(): f"tests.plugins:{name}"
    for name in ("Spy", "Plain", "Blobs", "Colour", "Position", "Crashing")
}
BRIEF = {"base.steps": 3, "tune.steps": 2}


def configured(name, runtime, recipe="quick", dataset="toy", **settings):
    """A registered method, with a recipe and changes to it."""
    method = METHODS.load(name)
    config = method.config_class().override(method.recipe(recipe, dataset)).override(settings)
    return method(config, runtime)


def noise(key, height=64, width=64):
    return generator(key).integers(256, size=(height, width, 3), dtype=np.uint8)


def painted(boxes, height, width):
    """A dark scene with boxes in red and yellow by turns."""
    pixels = 10 + noise("sea", height, width) // 8
    for number, (left, top, right, bottom) in enumerate(boxes):
        pixels[top:bottom, left:right] = 240, 20 + 220 * (number % 2), 20
    return pixels


def scene(scene_id, *names):
    """A scene with one small box for each name, side by side."""
    objects = (Object(name, (6.0 * i, 2.0, 6.0 * i + 5, 9.0)) for i, name in enumerate(names))
    return Scene(scene_id, ArrayPicture(noise(scene_id)), tuple(objects))


def dataset(train, test):
    classes = dict.fromkeys(each.name for one in [*train, *test] for each in one.objects)
    return Dataset("sample", tuple(classes), (*train, *test), frozenset(one.id for one in test))


def image(name, number, group=""):
    """A whole-image scene with pixels of its own."""
    picture = ArrayPicture(noise([name, number], 4, 4))
    return Scene(f"{name}/{number:03}", picture, (Object(name, WHOLE),), group=group)


def write_folders(root, counts, suffix="png"):
    """Write class folders from {folder: the number of images}."""
    for folder, count in counts.items():
        for number in range(count):
            write(Path(root, folder, f"{number}.{suffix}"), noise([folder, number], 8, 8))
    return Path(root)


def write_tiff(path, pixels, **profile):
    """Write (height, width, bands) pixels with rasterio."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    height, width, count = pixels.shape
    profile = {"transform": rasterio.Affine(10, 0, 5e5, 0, -10, 5e6), "crs": "EPSG:32632"} | profile
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype=pixels.dtype, **profile
    ) as f:
        f.write(np.moveaxis(pixels, 2, 0))
    return Path(path)


def found(*rows, proposals=None):
    """Detections from (box, score, label) rows."""
    boxes, scores, labels = zip(*rows, strict=True) if rows else ((), (), ())
    return Detections(
        np.array(boxes, float).reshape(-1, 4),
        np.array(scores, float),
        np.array(labels, int),
        None if proposals is None else np.array(proposals, float).reshape(-1, 4),
    )


def grid(count, side=20, step=30, columns=15):
    corners = [(step * (i % columns), step * (i // columns)) for i in range(count)]
    return [(x, y, x + side, y + side) for x, y in corners]


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return path


def write_nwpu(folder, labels):
    """Write NWPU's layout from {number: the label file's text}."""
    root = Path(folder, "NWPU VHR-10 dataset")
    for number, text in labels.items():
        write(root / "positive image set" / f"{number}.jpg", noise(number))
        write(root / "ground truth" / f"{number}.txt", text)
    return root


def coco(scenes, classes):
    """The content of a COCO file, with every id counted from 0."""
    annotations = [
        {"image_id": i, "category_id": classes.index(name), "bbox": [x, y, r - x, b - y]}
        for i, one in enumerate(scenes)
        for name, (x, y, r, b), _ in one.objects
    ]
    return {
        "images": [{"id": i, "file_name": f"{one.id}.png"} for i, one in enumerate(scenes)],
        "categories": [{"id": i, "name": name} for i, name in enumerate(classes)],
        "annotations": [each | {"id": i} for i, each in enumerate(annotations)],
    }


def write_coco(path, scenes, classes, images="."):
    for one in scenes:
        write(Path(path).parent / images / f"{one.id}.png", one.picture.decode())
    return write(path, coco(scenes, classes))


@contextmanager
def serving(handler):
    """Serve HTTP on loopback, and give the port."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def known_to(method, settings):
    """Keep the settings that a registered method has."""
    known = METHODS.load(method).config_class().flat()
    return {key: value for key, value in settings.items() if key in known}


def settings_as_arguments(settings):
    return ["--set", *(f"{key}={value}" for key, value in settings.items())]


def python_blocks(page):
    """Read the Python examples of a page of the manual."""
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
