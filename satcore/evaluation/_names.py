"""The names of a race's policies, which may be any hashable objects, as labels and as columns."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import count
from math import nan
from numbers import Real

from satcore._text import printable, spreadsheet_text


def labels(names: Sequence[object]) -> list[str]:
    """Give each name its text. One that is no string is spelled out until it reads as no other."""
    texts = [_text(name) for name in names]
    uses = Counter(map(printable, texts))
    taken, found = set(uses), []
    for name, text in zip(names, texts, strict=True):
        if isinstance(name, str) or uses[printable(text)] == 1:
            found.append(text)
        else:
            found.append(next(each for each in _spellings(name) if printable(each) not in taken))
            taken.add(printable(found[-1]))
    return found


def _text(name: object) -> str:
    if isinstance(name, str):
        return str.__str__(name)
    if not (isinstance(name, tuple) and name):
        return str(getattr(name, "__name__", name))
    parts = [f"({_text(p)})" if isinstance(p, tuple) and p else _text(p) for p in name]
    if fields := _fields(name):
        parts = [f"{field}={part}" for field, part in zip(fields, parts, strict=False)]
    return ", ".join(parts)


def _spellings(name: object) -> Iterator[str]:
    yield repr(name)
    yield f"{name!r} ({type(name).__name__})"
    yield from (f"{name!r} ({number})" for number in count(2))


def _fields(name: object) -> tuple[str, ...]:
    return getattr(name, "_fields", ()) if isinstance(name, tuple) else ()


def name_columns(names: Sequence[object], others: Collection[str]) -> dict[str, list[object]]:
    """Give the column `policy`, and one for each part of the tuples, with a cell for each name.

    A named tuple's parts go by their fields, and any other's by their places. Beside the latter, a
    name that is no tuple counts as a tuple of one. No column takes a heading of the `others`.
    """
    has_places = any(isinstance(name, tuple) and not _fields(name) for name in names)
    parts: list[dict[str | int, object]] = []
    for name in names:
        own = name if isinstance(name, tuple) else (name,) * has_places
        parts.append(dict(zip(_fields(name) or count(), own, strict=False)))
    are_numbers = all(isinstance(name, Real) for name in names)
    columns: dict[str, list[object]] = {"policy": list(names if are_numbers else labels(names))}
    for key in dict.fromkeys(key for own in parts for key in own):
        heading = f"policy_{key}" if isinstance(key, int) else key
        while heading in columns or heading in others:
            heading = f"policy_{heading}"
        columns[heading] = [own.get(key, nan) for own in parts]
    return columns


def spreadsheet_cell(value: object) -> object:
    """Give a number as it is, a gap as nothing, and anything else as text that is no formula."""
    if isinstance(value, Real):
        return value if value == value else ""
    return spreadsheet_text(_text(value))
