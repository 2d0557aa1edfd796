"""Typed, frozen settings, addressed by dotted keys such as ``tune.steps``."""

import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from fsrs.errors import FsrsError, unknown


class Config(BaseModel):
    """The base of every method's settings. Each field needs a default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def flat(self) -> dict[str, Any]:
        """Return every setting as a JSON value under its dotted key."""
        plain = self.model_dump(mode="json")
        flat: dict[str, Any] = {}
        for name, value in self:
            if isinstance(value, Config):
                flat |= {f"{name}.{key}": inner for key, inner in value.flat().items()}
            else:
                flat[name] = plain[name]
        return flat

    def differences(self, other: Self) -> str:
        """Spell out the settings that differ from another config's, as ``--set`` takes them."""
        theirs = other.flat()
        changed = ((key, value) for key, value in self.flat().items() if value != theirs[key])
        return " ".join(f"{key}={_spell(value)}" for key, value in changed)

    def override(self, settings: Mapping[str, Any]) -> Self:
        """Return a copy with some settings changed.

        Text is converted to the setting's type; commas separate the items of a tuple.

        Raises:
            FsrsError: If a key is unknown or a value does not fit.
        """
        known = self.flat()
        tree = self.model_dump()
        for key, value in settings.items():
            if key not in known:
                raise unknown("setting", key, known)
            if isinstance(known[key], list) and isinstance(value, str):
                value = [item.strip() for item in value.strip("[]()").split(",") if item.strip()]
            *parents, leaf = key.split(".")
            branch = tree
            for parent in parents:
                branch = branch[parent]
            branch[leaf] = value
        try:
            return self.model_validate(tree)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(part for part in first["loc"] if isinstance(part, str))
            named = f" {key}={first['input']!r}" if key in known else ""
            raise FsrsError(f"Bad setting{named}: {first['msg']}.") from error


def _spell(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_spell, value))
    return value if isinstance(value, str) else json.dumps(value)
