"""A test image with its boxes drawn."""

from collections.abc import Collection, Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from fsrs.data.detections import Detections
from fsrs.data.scenes import Scene
from fsrs.files import atomic, safe_name
from fsrs.harness.average_precision import CONFIDENT

LONG_SIDE = 1024
TRUTH, NOVEL, BASE = "white", "#ffb000", "#00d0ff"


def save_picture(
    scene: Scene, found: Detections, classes: Sequence[str], novel: Collection[str], folder: Path
) -> None:
    """Draw true boxes in white, and confident detections in amber if novel and blue if base."""
    image = Image.fromarray(scene.picture.decode())
    zoom = LONG_SIDE / max(image.size)
    image = image.resize((max(round(image.width * zoom), 1), max(round(image.height * zoom), 1)))
    draw = ImageDraw.Draw(image)
    font = ImageFont.load_default(13)
    for each in scene.objects:
        draw.rectangle([edge * zoom for edge in each.box], outline=TRUTH)
    for box, score, label in zip(found.boxes * zoom, found.scores, found.labels, strict=True):
        if score >= CONFIDENT:
            colour = NOVEL if classes[label] in novel else BASE
            draw.rectangle(box.tolist(), outline=colour, width=2)
            caption, corner = f"{classes[label]} {score:.2f}", (box[0], max(box[1] - 16, 0))
            draw.text(corner, caption, colour, font, stroke_width=2, stroke_fill="black")
    with atomic(folder / f"{safe_name(scene.id)}.jpg") as scratch:
        image.save(scratch, "JPEG", quality=88)
