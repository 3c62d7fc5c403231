"""Finds the header of a delimited file, by looking for the columns that the user named.

DuckDB's own detection is not used: it may take the first rows of data for a preamble, or a row
that starts with # for a comment, and drop them without a word.
"""

import csv
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

_DELIMITERS = ",;\t|"
_LINES_SEARCHED = 100


class EmptyFileError(ValueError):
    pass


class Header(NamedTuple):
    names: list[str]
    delimiter: str | None = None
    lines: int = 0  # above the header

    def matches(self, column: str) -> list[int]:
        """Letter case and surrounding spaces count only where they tell columns apart."""
        exact = [i for i, name in enumerate(self.names) if name == column]
        return exact or [i for i, name in enumerate(self.names) if _fold(name) == _fold(column)]

    def position(self, column: str) -> int:
        matches = self.matches(column)
        if len(matches) == 1:
            return matches[0]
        problem = "more than one column is named" if matches else "there is no column"
        names = ", ".join(repr(name.strip()) for name in self.names if name.strip())
        raise ValueError(f"{problem} {column!r}; the columns are {names}")


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def find_header(file: Iterable[str], columns: Sequence[str]) -> Header:
    """The first line that names most of the columns, and among those has the most fields."""
    lines = list(islice(file, _LINES_SEARCHED))
    candidates = [
        Header(next(csv.reader(lines[i:], delimiter=mark, skipinitialspace=True)), mark, i)
        for i, line in enumerate(lines)
        for mark in _DELIMITERS
        if line.strip()
    ]
    if not candidates:
        raise EmptyFileError("the file is empty")

    def found(header: Header) -> int:
        return sum(bool(header.matches(column)) for column in columns)

    most = max(map(found, candidates))
    candidates = [header for header in candidates if found(header) == most]
    if most:  # a row of data may repeat the names, but not above the header
        candidates = [header for header in candidates if header.lines == candidates[0].lines]
    return max(candidates, key=lambda header: len(header.names))
