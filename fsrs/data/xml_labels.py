"""Label files in XML."""

import math
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

from fsrs.errors import FsrsError

XML = "*.[xX][mM][lL]"


class _WithoutEntities(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ValueError("it has a DOCTYPE, whose entities are never expanded")


def read_xml(path: Path) -> ElementTree.Element:
    """Parse a file, in the encoding that it declares."""
    try:
        return ElementTree.parse(path, ElementTree.XMLParser(target=_WithoutEntities())).getroot()
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FsrsError(f"Cannot read {path}: {reason}. Restore or correct it.") from error


def coordinates(texts: Iterable[str | None], place: str) -> list[float]:
    """Convert an object's coordinates, or name the place of one that is no number."""
    values = []
    for text in texts:
        try:
            values.append(float(text or ""))
        except ValueError:
            values.append(math.nan)
        if not math.isfinite(values[-1]):
            raise FsrsError(f"{place}: {text!r} is not a coordinate. Correct it.")
    return values
