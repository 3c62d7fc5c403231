"""Reads many contexts at once, in any of the forms that callers have them, as columns."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._core.contextual.context import Context as Context
from satcore._core.contextual.encoding import is_missing, type_of
from satcore._memory import array_fits, read_list

Column: TypeAlias = NDArray[Any]  # of doubles, or else of objects


class Frame(Protocol):
    """A pandas, Polars or Arrow frame."""

    @property
    def columns(self) -> object: ...


class Sparse(Protocol):
    """A SciPy sparse array or matrix."""

    def tocsr(self) -> object: ...


Contexts: TypeAlias = (
    Frame | Mapping[str, object] | Iterable[Context] | NDArray[np.generic] | Sparse
)


class Columns(NamedTuple):
    """Some contexts. If they came without names, the columns have those of `numbered`.

    `left_out` names the columns whose every gap is a key that a row's mapping lacks.
    """

    by_name: dict[str, Column]
    rows: int
    has_names: bool
    left_out: frozenset[str] = frozenset()

    def row(self, row: int) -> Context:
        values = {name: column[row] for name, column in self.by_name.items()}
        return values if self.has_names else list(values.values())


def numbered(size: int, stem: str = "x") -> tuple[str, ...]:
    """Name features that have only positions."""
    return tuple(f"{stem}{i}" for i in range(size))


def is_sparse(contexts: object) -> bool:
    return type(contexts).__module__.startswith("scipy.sparse")


def columns_of(contexts: object, name: str) -> Columns:
    """Read a frame, a mapping of columns, a 2-D array, or rows that are mappings or sequences."""
    if isinstance(contexts, np.ndarray):
        return _of_array(contexts, name)
    if isinstance(contexts, Mapping):
        return _named(list(contexts), list(contexts.values()), name)
    frame: Any = contexts
    if is_sparse(frame):
        check.fits_in_memory(
            f"{name}, with its zeros,", 16 * int(np.prod(frame.shape, dtype=float))
        )
        return _of_array(frame.toarray(), name)
    if hasattr(frame, "columns"):
        names = list(getattr(frame, "column_names", frame.columns))
        if names == list(range(len(names))):  # as pandas names an array's columns
            return _of_array(np.asarray(frame), name)
        return _named(names, [frame[each] for each in names], name)
    if isinstance(contexts, str | bytes) or not isinstance(contexts, Iterable):
        raise TypeError(f"{name} must be a frame, dicts or a 2-D array, not {type_of(contexts)}")
    rows = [row._asdict() if hasattr(row, "_asdict") else row for row in read_list(name, contexts)]
    if not any(isinstance(row, Mapping) for row in rows):
        return _of_sequences(rows, name)
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise TypeError(f"row {number} of {name} must be a mapping, as others are")
    keys = list({key: None for row in rows for key in row})
    columns = _named(keys, [[row.get(key) for row in rows] for key in keys], name)
    blank = {key for row in rows for key, value in row.items() if is_missing(value)}
    left_out = {key for key in keys if key not in blank and any(key not in row for row in rows)}
    return columns._replace(rows=len(rows), left_out=frozenset(left_out))


def _of_sequences(rows: list[Any], name: str) -> Columns:
    rows = [np.asarray(row) if hasattr(row, "__array__") else row for row in rows]
    for number, row in enumerate(rows):
        if not isinstance(row, list | tuple | np.ndarray) or getattr(row, "ndim", 1) != 1:
            raise TypeError(f"row {number} of {name} must be a mapping or a 1-D array")
        if len(row) != len(rows[0]):
            raise ValueError(
                f"row {number} of {name} has {len(row)} values, but the first has {len(rows[0])}"
            )
    columns = [_column(list(values), name) for values in zip(*rows, strict=True)]
    return Columns(dict(zip(numbered(len(columns)), columns, strict=True)), len(rows), False)


def _of_array(array: NDArray[Any], name: str) -> Columns:
    array_fits(name, array)
    if array.ndim != 2:
        raise ValueError(f"{name} must have a row for each context, but its shape is {array.shape}")
    columns = {each: _column(array[:, i], name) for i, each in enumerate(numbered(array.shape[1]))}
    return Columns(columns, len(array), False)


def _named(names: list[Any], values: list[Any], name: str) -> Columns:
    for each in names:
        if not isinstance(each, str):
            raise TypeError(f"a feature's name must be a str, but {name} has {type_of(each)}")
    if len(set(names)) < len(names):
        repeated = next(each for each in names if names.count(each) > 1)
        raise ValueError(f"{name} has more than one column named {repeated!r}")
    columns = {
        str.__str__(each): _column(column, f"the column {each!r} of {name}")
        for each, column in zip(names, values, strict=True)
    }
    if len(lengths := {len(column) for column in columns.values()}) > 1:
        raise ValueError(f"the columns of {name} differ in length")
    return Columns(columns, lengths.pop() if lengths else 0, True)


def _column(values: Any, name: str) -> Column:  # noqa: ANN401 (a column of any frame library)
    """Read a column. Integers that a double cannot hold stay objects, as they may be ids."""
    if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
        raise TypeError(f"{name} must have a value for each row, not be {type_of(values)}")
    if isinstance(values, list | tuple):
        array = np.fromiter(values, object, len(values))
        return array.astype(np.float64) if set(map(type, values)) == {float} else array
    array_fits(name, values)
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] > 1:  # a vector for each row
        return np.fromiter(array, object, len(array))
    if array.ndim != 1:
        raise ValueError(f"{name} must have one value or one vector for each row")
    is_exact = array.dtype.kind in "iu" and np.abs(array).max(initial=0) < 2**53
    if array.dtype.kind in "bf" or is_exact:
        return np.require(array, np.float64, ["C", "A"])
    return np.fromiter(array, object, len(array))
