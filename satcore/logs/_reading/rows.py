"""All the rows of a source, as arrays."""

from collections.abc import Mapping
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore.logs._reading.names import merge_spellings, tidy
from satcore.logs._reading.parser import UNFIT, Options, Parser, Problems, Scan, parse
from satcore.logs._reading.table import Field, Table
from satcore.logs._reading.waiting import interruptibly

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_ROWS_SAMPLED = 100_000
_ROWS_IN_CACHE = 1 << 15


class Rows(NamedTuple):
    size: int
    columns: dict[str, NDArray[Any]]  # by role; a column of names holds places in `names`
    names: dict[str, tuple[Any, ...]]


def read_rows(
    connection: "DuckDBPyConnection",
    source: object,
    fields: Mapping[str, Field],
    problems: Problems,
    options: Options,
) -> Rows:
    """Keys stay in the connection, for `first_with_key`."""
    from satcore.logs._reading.sources import read_each

    connection.execute("CREATE TEMP TABLE IF NOT EXISTS keys (key VARCHAR)")
    read = partial(_read_part, fields, problems, options)
    parts = [p for p in read_each(connection, source, fields, options.encoding, read) if p.size]
    for role in fields:
        if len({role in part.columns for part in parts}) > 1:
            raise ValueError(f"only some of the files have a column {fields[role].column!r}")
    rows = Rows(sum(part.size for part in parts), {}, {})
    for role in list(parts[0].columns) if parts else ():
        pieces = [part.columns.pop(role) for part in parts]
        if fields[role].kind == "name":
            names = [part.names[role] for part in parts]
            rows.names[role], places = merge_spellings([name for each in names for name in each])
            by_part = np.split(places, np.cumsum([len(each) for each in names]))
            pieces = [own[piece] for own, piece in zip(by_part, pieces, strict=False)]
        rows.columns[role] = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    return rows


def first_with_key(connection: "DuckDBPyConnection") -> NDArray[np.int64]:
    """For each row read so far, from any source, the first with the same key; -1 if it has none."""
    firsts = connection.sql(
        """SELECT CASE WHEN key <> '' THEN min(rowid) OVER (PARTITION BY key) ELSE -1 END AS first
           FROM keys ORDER BY rowid"""
    )
    return np.asarray(interruptibly(connection, firsts.fetchnumpy)["first"], np.int64)


def _fetch(parser: Parser) -> Scan[tuple[Parser, Rows]]:
    """Names come as 64-bit hashes, since a Python string for each row would triple the time."""
    selected = [f'hash("{role}") AS "{role}"' for role in parser.roles("name")]
    selected += [f'"{role}"' for role in parser.roles("number", "time")]
    fetched = parser.table.fetch(f"SELECT {', '.join(selected)}, flags FROM {parser.relation}")
    flags = fetched.pop("flags")
    all_flags = int(np.bitwise_or.reduce(flags))
    rows = Rows(len(flags), fetched, {})
    for role in parser.roles("name") if rows.size else ():
        rows.names[role], fetched[role] = _look_up(parser.table, role, fetched[role])
    scan = Scan((parser, rows), rows.names.get("arm", ()), all_flags)
    if all_flags & UNFIT:
        return scan._replace(outcome=(parser, _select(rows, flags & UNFIT == 0)))
    return scan


def _look_up(
    table: Table, role: str, hashes: NDArray[np.uint64]
) -> tuple[tuple[str | None, ...], NDArray[np.int32]]:
    """The first rows usually have every name, which saves a second scan."""
    cell = table.cells[role].sql
    for limit in (f"LIMIT {_ROWS_SAMPLED}", ""):
        found = table.execute(
            f"""SELECT DISTINCT hash(name) AS digest, name::VARCHAR
                FROM (SELECT {cell} AS name FROM {table.relation} {limit}) ORDER BY digest"""
        )
        digests, names = zip(*found, strict=True)
        if (places := _places(np.array(digests, np.uint64), hashes)) is not None:
            return names, places
    raise ValueError("it changed while it was being read")


def _places(known: NDArray[np.uint64], hashes: NDArray[np.uint64]) -> NDArray[np.int32] | None:
    """None if one is unknown. A hash's top 16 bits nearly always spare it a binary search."""
    guesses = known.searchsorted(np.arange(1 << 16, dtype=np.uint64) << 48).astype(np.int32)
    places = np.empty(len(hashes), np.int32)
    for start in range(0, len(hashes), _ROWS_IN_CACHE):
        some = hashes[start : start + _ROWS_IN_CACHE]
        own = guesses.take((some >> 48).view(np.int64))
        missed = np.flatnonzero(known.take(own, mode="clip") != some)
        own[missed] = known.searchsorted(some[missed])
        if (known.take(own[missed], mode="clip") != some[missed]).any():
            return None
        places[start : start + len(some)] = own
    return places


def _select(rows: Rows, kept: NDArray[np.bool_]) -> Rows:
    selected = Rows(int(kept.sum()), {r: column[kept] for r, column in rows.columns.items()}, {})
    for role, names in rows.names.items():
        used = np.bincount(selected.columns[role], minlength=len(names)) > 0
        selected.names[role] = tuple(compress(names, used))
        selected.columns[role] = (used.cumsum(dtype=np.int32) - 1)[selected.columns[role]]
    return selected


def _read_part(
    fields: Mapping[str, Field], problems: Problems, options: Options, table: Table
) -> Rows:
    parser, rows = parse(table, fields, problems, options, _fetch)
    for role in parser.roles("time") if rows.size else ():
        if 36_000e6 < rows.columns[role].min() <= rows.columns[role].max() < 55_000e6:
            raise ValueError(
                "its times look like a spreadsheet's day numbers: save them as dates, or as "
                "seconds since 1970"
            )
    for role in parser.roles("key"):
        ((size,),) = table.execute(
            f"""INSERT INTO keys SELECT trim("{role}"::VARCHAR) FROM {parser.relation}
                WHERE NOT flags & {UNFIT} LIMIT {rows.size}"""
        )
        if size != rows.size:
            raise ValueError("it changed while it was being read")
    for role, names in rows.names.items():
        convert = options.arm_type if role == "arm" else str
        rows.names[role] = tuple(convert(tidy(n, table.delimiter is not None)) for n in names)
    return rows
