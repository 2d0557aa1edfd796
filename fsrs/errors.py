"""Errors that the user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class FsrsError(Exception):
    """A problem whose message names the value, the file and the remedy."""


def unknown(kind: str, name: str, known: Iterable[str]) -> FsrsError:
    """Describe a name that is not among the known ones."""
    choices = sorted(known)
    close = get_close_matches(name, choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return FsrsError(f"Unknown {kind} {name!r}.{hint} Choose from: {abridge(choices, 100)}.")


def abridge(names: Iterable[str], most: int = 5) -> str:
    """Join the first few names, and count the rest."""
    listed = list(names)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
