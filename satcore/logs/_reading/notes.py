"""What a reader left out, filled in or doubts, and how it tells the user."""

import warnings
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from satcore.logs._log import LogWarning

_NAMES_LISTED = 5
_CHARACTERS_QUOTED = 60


class Note(NamedTuple):
    """One sentence. A command prints every note, but a function issues only those that warn."""

    text: str
    warns: bool = True


def warn(notes: Iterable[Note]) -> None:
    """Issue the notes as warnings, at the line that called the public function."""
    for note in notes:
        if note.warns:
            warnings.warn(note.text, LogWarning, stacklevel=3)


def counted(number: int, noun: str) -> str:
    """A number and its noun, such as "1 row" or "2,000 rows"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def shortened(text: str) -> str:
    return text if len(text) <= _CHARACTERS_QUOTED else f"{text[:_CHARACTERS_QUOTED]}..."


def listed(names: Sequence[object], most: int = _NAMES_LISTED) -> str:
    """The first few names, quoted, and how many more there are."""
    shown = ", ".join(repr(shortened(n) if isinstance(n, str) else n) for n in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
