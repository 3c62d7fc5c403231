"""Reads the columns of features, each of which holds numbers or else categories.

Unlike every other column's kind, a feature's is told by its cells. It holds numbers if each cell is
one or is missing. Digits that a number would lose, as in 01234 or a long id, make it text.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.encoding import category_of
from satcore.logs._reading.cell import Cell, with_steps
from satcore.logs._reading.names import merge_spellings
from satcore.logs._reading.numbers import number_steps
from satcore.logs._reading.request import FEATURE, Field, Request
from satcore.logs._reading.table import Table

_MISSING = "'nan', 'na', 'n/a', '#n/a', 'null', 'none', '<na>'"
_NAME_IN_DIGITS = r"0\d+|\d{16,}"


def with_feature_fields(table: Table, request: Request) -> Request:
    """Add a field of the right kind for each of the table's features."""
    cells = {role: cell for role, cell in table.cells.items() if role.startswith(FEATURE)}
    is_number = dict.fromkeys(cells, True)
    if unsure := {role: cell for role, cell in cells.items() if cell.type not in _EXACT_TYPES}:
        steps: dict[str, str] = {}
        for role, cell in unsure.items():
            steps |= number_steps(f"{role}_dot", cell, ".") | number_steps(
                f"{role}_comma", cell, ","
            )
        tests = ", ".join(f"bool_and({_is_number(role, cell)})" for role, cell in unsure.items())
        (found,) = table.execute(f"SELECT {tests} FROM {with_steps(table.relation, steps)}")
        is_number |= {role: each is not False for role, each in zip(unsure, found, strict=True)}
    fields = {
        role: Field(table.columns[role], "number" if is_number[role] else "name") for role in cells
    }
    return replace(request, fields={**request.fields, **fields})


_EXACT_TYPES = "BOOLEAN", "FLOAT", "DOUBLE", "TINYINT", "SMALLINT", "INTEGER"


def _is_number(role: str, cell: Cell) -> str:
    """SQL for whether a cell is a number or is missing. Yes and No are categories here."""
    text = f"lower(trim({cell.text}))"
    has_value = f"({role}_dot_value IS NOT NULL OR {role}_comma_value IS NOT NULL)"
    return f"""CASE WHEN {role}_dot_blank THEN true
        WHEN regexp_full_match({text}, '{_NAME_IN_DIGITS}') THEN false
        WHEN regexp_matches({text}, '\\d|^(true|false|[+-]?inf(inity)?)$') THEN {has_value}
        ELSE {text} IN ({_MISSING}) END"""


def joined(
    parts: Sequence[tuple[Mapping[str, NDArray[Any]], Mapping[str, Sequence[str]]]],
) -> dict[str, NDArray[Any]]:
    """Join the features of several tables, each given as its columns and their distinct texts.

    Numbers become doubles, with NaN for a missing one; categories become objects, with None.
    """
    names = list(dict.fromkeys(name for columns, _ in parts for name in columns))
    features = {}
    for name in names:
        if any(name not in columns for columns, _ in parts):
            raise ValueError(f"only some of the files have a column {name!r}")
        if any(name in texts for _, texts in parts):
            pieces = [_as_texts(columns[name], texts.get(name)) for columns, texts in parts]
        else:
            pieces = [columns[name] for columns, _ in parts]
        features[name] = np.concatenate(pieces)
    return features


def _as_texts(column: NDArray[Any], texts: Sequence[str] | None) -> NDArray[np.object_]:
    if texts is None:  # another file has text in this column
        numbers, column = np.unique(column, return_inverse=True)
        texts = [category_of(number) or "" for number in numbers.tolist()]
    spellings, places = merge_spellings(list(texts))
    categories = np.array([each or None for each in spellings], object)
    return np.asarray(categories[places[column]])
