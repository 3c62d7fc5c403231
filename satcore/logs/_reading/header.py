"""Finds a table's header, by looking for the columns that the user named.

DuckDB's own detection is not used: it may take the first rows of data for a preamble, or a row
that starts with # for a comment, and drop them without a word.
"""

import csv
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from satcore._core.serving.decision import column_of
from satcore.logs._reading import limits
from satcore.logs._reading.notes import Note, counted, listed
from satcore.logs._reading.request import FEATURE, Request

LINES_SEARCHED = 100
_DELIMITERS = ",;\t|"
_COLUMNS_LISTED = 60


class EmptyFileError(ValueError):
    pass


@dataclass(frozen=True)
class Header:
    """A row of column names."""

    names: list[str]
    delimiter: str | None = None
    lines_above: int = 0

    @cached_property
    def _folded(self) -> list[str]:
        return [fold(name) for name in self.names]

    def matches(self, column: str) -> list[int]:
        """The positions of a name. Case and spaces count only where they tell columns apart."""
        exact = [i for i, name in enumerate(self.names) if name == column]
        folded = fold(column)
        return exact or [i for i, name in enumerate(self._folded) if name == folded]

    def matches_pattern(self, pattern: str) -> list[int]:
        """The positions of a name or, if no column has it, of a pattern such as "Ad *"."""
        folded = fold(pattern)
        return self.matches(pattern) or [
            i for i, name in enumerate(self._folded) if name and fnmatchcase(name, folded)
        ]

    def position(self, column: str, role: str = "") -> int:
        matches = self.matches(column)
        if len(matches) == 1:
            return matches[0]
        problem = "more than one column is named" if matches else "there is no column"
        names = listed([name.strip() for name in self.names if name.strip()], _COLUMNS_LISTED)
        advice = ""
        if not matches and column == role and role in ("arm", "reward"):  # it is only the default
            advice = f": name one in the {role} option (the command's --{role})"
        raise ValueError(f"{problem} {column!r}; the columns are {names}{advice}")

    def positions(self, request: Request) -> dict[str, int]:
        """The position of each field's column, by role. An optional one may be absent."""
        is_data = any(re.fullmatch(r"[\d.,]+", name) for name in self.names)
        if request.features and is_data and not self.columns_found(request):
            # The other refusals list the names, which here would be somebody's features.
            raise ValueError(
                f"it has no header that names a column such as {request.features[0]!r}"
            )
        fields = {
            role: self.position(field.column, role)
            for role, field in request.fields.items()
            if not (request.arm_columns and role in ("arm", "reward"))
            and (field.read_if is None or all(map(self.matches, (field.read_if, field.column))))
        }
        features = self._feature_positions(request, set(fields.values()))
        return {f"{FEATURE}{i}": i for i in features} | fields

    def _feature_positions(self, request: Request, taken: set[int]) -> list[int]:
        """Give the positions of the features' columns, in the order of their patterns.

        A wildcard skips the columns that are `taken`, and an exact name does not. A name is first
        looked for as a Recommender's log spells it, since that renames a feature such as "time".
        """
        found: list[int] = []
        for pattern in request.features:
            named = self.matches(column_of(pattern)) or self.matches(pattern)
            free = [i for i in self.matches_pattern(pattern) if i not in taken]
            found += named or free or [self.position(pattern)]
        return self._distinct(list(dict.fromkeys(found)))

    def arm_positions(self, request: Request) -> list[int]:
        """The positions of the columns that each hold one arm's rewards."""
        found = set()
        for pattern in request.arm_columns:
            found.update(self.matches_pattern(pattern) or [self.position(pattern)])
        return self._distinct(sorted(found))

    def _distinct(self, positions: list[int]) -> list[int]:
        names = [self.names[i].strip() for i in positions]
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"more than one column is named {repeated!r}")
        return positions

    def number_positions(self, request: Request) -> list[int]:
        """Give the positions of the columns that must hold numbers, which features need not."""
        fields, positions = request.fields, self.positions(request)
        numbers = [
            i for role, i in positions.items() if role in fields and fields[role].kind == "number"
        ]
        return numbers + self.arm_positions(request)

    def used_positions(self, request: Request) -> list[int]:
        grouping = map(self.position, request.grouping_columns)
        return sorted({*self.positions(request).values(), *self.arm_positions(request), *grouping})

    def columns_found(self, request: Request) -> int:
        if request.arm_columns:
            return sum(len(self.matches_pattern(pattern)) for pattern in request.arm_columns)
        named = sum(bool(self.matches(field.column)) for field in request.fields.values())
        return named + sum(len(self.matches_pattern(pattern)) for pattern in request.features)


def fold(name: str) -> str:
    """Give a name without what cannot be seen, and without its case, spacing and width."""
    visible = name if name.isascii() else (c for c in name if unicodedata.category(c) != "Cf")
    return " ".join(unicodedata.normalize("NFKC", "".join(visible)).split()).casefold()


def best_header(candidates: Iterable[Header], request: Request) -> Header:
    """The first candidate that names most of the columns, and among those has the most fields."""
    found = [(header.columns_found(request), header) for header in candidates]
    if not found:
        raise EmptyFileError("the file is empty")
    most = max(count for count, _ in found)
    best = [header for count, header in found if count == most]
    if most:  # a row of data may repeat the names, but not above the header
        best = [header for header in best if header.lines_above == best[0].lines_above]
    return max(best, key=lambda header: len(header.names))


def delimited_rows(lines: Sequence[str]) -> list[Header]:
    """The row that starts at each line, under each delimiter: every possible header."""
    rows = []
    for number, line in enumerate(lines):
        for mark in _DELIMITERS if line.strip() else ():
            # Under the wrong delimiter, a long line is one field, which may be too long for csv.
            with suppress(csv.Error):
                names = next(csv.reader(lines[number:], delimiter=mark, skipinitialspace=True))
                rows.append(Header(names[: limits.COLUMNS + 1], mark, number))
    return rows


def note_above(header: Header, rows: Iterable[Header], request: Request) -> list[Note]:
    """Report the title above the header, and refuse a line there that has figures like a row."""
    above = [
        row.names
        for row in rows
        if row.lines_above < header.lines_above
        and row.delimiter == header.delimiter
        and "".join(row.names).strip()
    ]
    if not above:
        return []
    figures = header.number_positions(request)
    like_data = [
        names
        for names in above
        if figures
        and len(names) == len(header.names)
        and all(re.fullmatch(r"\W*\d[\d\W]*", names[i]) for i in figures)
    ]
    shown = [" ".join(" ".join(names).split()) for names in like_data or above]
    if like_data:
        quoted = "" if request.features else f", {listed(shown, 1)}"
        raise ValueError(
            f"a line above the header has figures like a row's{quoted}: move the header above it, "
            "or delete that line"
        )
    text = f"left out {counted(len(above), 'line')} above the header: {listed(shown, 2)}"
    return [Note(text, warns=False)]
