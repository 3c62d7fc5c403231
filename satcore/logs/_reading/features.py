"""Reads the columns of features, each of which holds numbers, categories or vectors.

Unlike every other column's kind, a feature's is told by its cells. It holds numbers if each cell is
one or is missing. Digits that a number would lose, as in 01234 or a long id, make it text.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.encoding import category_of
from satcore._core.serving.decision import column_of
from satcore.logs._reading.cell import Cell, with_steps
from satcore.logs._reading.header import Header
from satcore.logs._reading.names import merge_spellings
from satcore.logs._reading.notes import counted
from satcore.logs._reading.numbers import NOT_MEASURED, number_steps
from satcore.logs._reading.request import FEATURE, Field, Request
from satcore.logs._reading.table import Table
from satcore.logs._reading.vectors import as_vectors

_NAME_IN_DIGITS = r"0\d+|\d{16,}"
_EXACT_TYPES = "BOOLEAN", "FLOAT", "DOUBLE", "TINYINT", "SMALLINT", "INTEGER"
_NUMBERS_TO_A_STRAY_TEXT = 10  # from which on the texts are more likely mistakes than categories


def with_feature_fields(table: Table, request: Request) -> Request:
    """Add a field of the right kind for each of the table's features."""
    cells = {role: cell for role, cell in table.cells.items() if role.startswith(FEATURE)}
    unsure = {role: cell for role, cell in cells.items() if cell.type not in _EXACT_TYPES}
    marked = _named(table, list(cells), request.categorical) & unsure.keys()
    texts = marked | _with_texts(table, {r: cell for r, cell in unsure.items() if r not in marked})
    fields = {
        role: Field(table.columns[role], "name" if role in texts else "number") for role in cells
    }
    return replace(request, fields={**request.fields, **fields})


def _named(table: Table, roles: list[str], patterns: Sequence[str]) -> set[str]:
    """Give those of the roles whose columns have these names or patterns."""
    header = Header([table.columns[role] for role in roles])
    named: set[str] = set()
    for pattern in patterns:
        if not (places := _places(header, pattern)):
            raise ValueError(f"categorical names {pattern!r}, which is not among the features")
        named.update(roles[place] for place in places)
    return named


def _places(header: Header, pattern: str) -> list[int]:
    return header.matches(column_of(pattern)) or header.matches_pattern(pattern)


def _with_texts(table: Table, cells: Mapping[str, Cell]) -> set[str]:
    """Give the roles whose columns hold categories, and refuse any that is nearly all numbers."""
    if not cells:
        return set()
    steps: dict[str, str] = {}
    for role, cell in cells.items():
        steps |= number_steps(f"{role}_dot", cell, ".") | number_steps(f"{role}_comma", cell, ",")
        steps[f"{role}_kind"] = _kind(role, cell)
    tallies = ", ".join(f"histogram({role}_kind)" for role in cells)
    (found,) = table.execute(f"SELECT {tallies} FROM {with_steps(table.relation, steps)}")
    roles = set()
    for role, kinds in zip(cells, found, strict=True):
        counts = Counter(kinds)
        if counts["text"] or counts["digits"]:
            roles.add(role)
        if (
            not counts["digits"]
            and 0 < counts["text"] * _NUMBERS_TO_A_STRAY_TEXT <= counts["number"]
        ):
            raise ValueError(
                f"the feature {table.columns[role]!r} is nearly all numbers, but has text in "
                f"{counted(counts['text'], 'cell')}: blank such cells if they are missing, or else "
                "name the feature in the categorical option"
            )
    return roles


def _kind(role: str, cell: Cell) -> str:
    """SQL for a cell's kind: 'missing', 'number', 'digits' or 'text'. Yes and No are text here."""
    text = f"lower(trim({cell.text}))"
    has_value = f"({role}_dot_value IS NOT NULL OR {role}_comma_value IS NOT NULL)"
    return f"""CASE
        WHEN {role}_dot_blank OR regexp_full_match({text}, '{NOT_MEASURED}') THEN 'missing'
        WHEN regexp_full_match({text}, '{_NAME_IN_DIGITS}') THEN 'digits'
        WHEN regexp_matches({text}, '\\d|^(true|false|[+-]?inf(inity)?)$') AND {has_value}
        THEN 'number' ELSE 'text' END"""


def joined(
    parts: Sequence[tuple[Mapping[str, NDArray[Any]], Mapping[str, Sequence[str]]]],
    categorical: Sequence[str],
) -> dict[str, NDArray[Any]]:
    """Join the features of several tables, each given as its columns and their distinct texts.

    Numbers become doubles, with NaN for a missing one; categories and vectors become objects, with
    None. A feature that `categorical` names is never a vector.
    """
    names = list(dict.fromkeys(name for columns, _ in parts for name in columns))
    features, header = {}, Header(names)
    marked = {names[place] for pattern in categorical for place in _places(header, pattern)}
    for name in names:
        if any(name not in columns for columns, _ in parts):
            raise ValueError(f"only some of the files have a column {name!r}")
        if any(name in texts for _, texts in parts):
            pieces = [
                _as_objects(name, columns[name], texts.get(name), name in marked)
                for columns, texts in parts
            ]
        else:
            pieces = [columns[name] for columns, _ in parts]
        features[name] = np.concatenate(pieces)
    return features


def _as_objects(
    name: str, column: NDArray[Any], texts: Sequence[str] | None, is_marked: bool
) -> NDArray[np.object_]:
    if texts is None:  # another file has text in this column
        numbers, column = np.unique(column, return_inverse=True)
        texts = [category_of(number) or "" for number in numbers.tolist()]
    if not is_marked and (vectors := as_vectors(name, texts)) is not None:
        return np.asarray(vectors[column])
    spellings, places = merge_spellings(list(texts))
    categories = np.array([each or None for each in spellings], object)
    return np.asarray(categories[places[column]])
