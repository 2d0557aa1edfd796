"""JSON content in a declared form."""

from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from fsrs.errors import FsrsError

_adapter: Any = cache(TypeAdapter)


def parse[T](form: type[T], content: Any, path: Path, kind: str) -> T:
    """Give JSON content a form, or say where it departs from it."""
    try:
        return _adapter(form).validate_python(content)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        place = "".join(f"[{part!r}]" for part in first["loc"][:3])
        problem = f"{place}: {first['msg']}" if place else "its top level is of the wrong type"
        raise FsrsError(f"{path} does not hold {kind}: {problem}.") from error
