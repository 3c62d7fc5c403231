"""Keeps users' text as text, wherever it is shown."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

# Controls, lone surrogates and line separators; and the controls that reorder a line.
_UNSAFE_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
_UNSAFE_DIRECTIONS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def printable(text: str) -> str:
    """One line that a terminal or a plot shows rather than obeys."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1]
        if unicodedata.category(char) in _UNSAFE_CATEGORIES
        or unicodedata.bidirectional(char) in _UNSAFE_DIRECTIONS
        else char
        for char in text
    )


def first_few(names: Sequence[object]) -> str:
    """List the first ten names, quoted, for a message."""
    return ", ".join(map(repr, names[:10])) + (", ..." if len(names) > 10 else "")


def words_in(name: str) -> str:
    """Give a name such as fullVisitorId or USER_ID as words in lower case, between spaces."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def utf8(text: str) -> bytes:
    """Distinct for distinct texts, even those with lone surrogates."""
    return text.encode(errors="surrogatepass")


def from_utf8(encoded: bytes) -> str:
    """Undo `utf8`."""
    return encoded.decode(errors="surrogatepass")


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from reading the cell as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )


def table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """Columns under a header row: the first `text_columns` flush left, the rest flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])

    def pad(cell: str, column: int) -> str:
        padding = " " * (widths[column] - _width(cell))
        return cell + padding if column < text_columns else padding + cell

    return "\n".join(
        "  ".join(pad(cell, column) for column, cell in enumerate(row)).rstrip() for row in cells
    )


def utc_text(seconds: float) -> str:
    """Give a clock's time, to the second."""
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"
