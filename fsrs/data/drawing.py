"""Images with their boxes drawn, alone or as a contact sheet."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fsrs.data.imagery import Pixels
from fsrs.errors import FsrsError
from fsrs.files import atomic

PALETTE = "#ffb000", "#00d0ff", "#ff5fa2", "#7dff5f", "#ff6040", "#c9a0ff", "#fff060", "#40ffd0"
SHEET_WIDTH = 1600
CAPTION_HEIGHT = 18


class Mark(NamedTuple):
    """A box in an image's own pixels. One with a caption is drawn bolder."""

    box: Sequence[float]
    colour: str
    caption: str = ""


def draw(pixels: Pixels, marks: Iterable[Mark], long_side: int, width: int = 0) -> Image.Image:
    """Resize an image and draw on it. ``width`` is the image's own, if the pixels are reduced."""
    if pixels.dtype != np.uint8 or pixels.shape[2] != 3:
        shown = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., [0, 0, 0]]
        pixels = np.interp(shown, np.percentile(shown, (1, 99)), (0, 255)).astype(np.uint8)
    image = Image.fromarray(pixels)
    zoom = long_side / max(image.size)
    image = image.resize((max(round(image.width * zoom), 1), max(round(image.height * zoom), 1)))
    zoom *= pixels.shape[1] / (width or pixels.shape[1])
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(13)
    for box, colour, caption in marks:
        edges = [edge * zoom for edge in box]
        pen.rectangle(edges, outline=colour, width=2 if caption else 1)
        corner = edges[0], max(edges[1] - 16, 0)
        pen.text(corner, caption, colour, font, stroke_width=2, stroke_fill="black")
    return image


def cell_side(count: int) -> int:
    """Return the long side at which this many images fill a sheet."""
    return SHEET_WIDTH // math.ceil(math.sqrt(max(count, 1)))


def sheet(cells: Sequence[tuple[str, Image.Image]]) -> Image.Image:
    """Lay out titled images, row by row."""
    columns = math.ceil(math.sqrt(len(cells)))
    width = max(image.width for _, image in cells) + 4
    height = max(image.height for _, image in cells) + CAPTION_HEIGHT + 4
    page = Image.new("RGB", (columns * width, math.ceil(len(cells) / columns) * height), "black")
    for number, (title, image) in enumerate(cells):
        cell = Image.new("RGB", (width, height))
        cell.paste(image, (0, CAPTION_HEIGHT))
        ImageDraw.Draw(cell).text((2, 2), title, "white", ImageFont.load_default(13))
        page.paste(cell, (number % columns * width, number // columns * height))
    return page


def save(image: Image.Image, path: Path) -> None:
    """Write a PNG, or a JPEG for any other suffix, atomically."""
    with atomic(path) as scratch:
        image.save(scratch, "PNG" if path.suffix.lower() == ".png" else "JPEG", quality=88)


def require_picture_name(path: Path, option: str) -> None:
    """Refuse a name that `save` would give the wrong content."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise FsrsError(f"{option} {path} must end in .png or .jpg.")
