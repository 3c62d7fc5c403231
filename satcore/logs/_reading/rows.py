"""All the rows of a source, as arrays."""

from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.decision import column_of
from satcore._memory import fits_in_memory
from satcore.bandits._breakdown import NO_USER
from satcore.logs._reading.connection import Connection, interruptibly
from satcore.logs._reading.features import joined, with_feature_fields
from satcore.logs._reading.groupings import user_of_each_row
from satcore.logs._reading.header import fold
from satcore.logs._reading.names import alike_notes, merge_spellings
from satcore.logs._reading.notes import Note
from satcore.logs._reading.parse import Parsed, Scan, parse, refuse_mixed_units
from satcore.logs._reading.parser import SKIPPED, Parser
from satcore.logs._reading.request import FEATURE, Request
from satcore.logs._reading.sources import read_each
from satcore.logs._reading.table import Table
from satcore.logs._source import title

_ROWS_SAMPLED = 100_000
_UNKNOWN = -1


class Rows(NamedTuple):
    size: int
    columns: dict[str, NDArray[Any]]  # by role; a column of names holds places in `names`
    names: dict[str, tuple[Any, ...]]
    features: dict[str, NDArray[Any]]  # by the column's name; in one table, as `columns` are
    feature_texts: dict[str, tuple[Any, ...]]  # in one table, as `names` are


def read_rows(connection: Connection, source: object, request: Request, notes: list[Note]) -> Rows:
    """Read every table of a source. Keys stay in the connection, for `first_with_key`."""
    fields = request.fields
    for role in (role for role, field in fields.items() if field.kind == "key"):
        connection.execute(f"CREATE TEMP TABLE IF NOT EXISTS {role}_keys (key VARCHAR)")
    parsed = read_each(connection, source, request, partial(_read_part, request), notes)
    refuse_mixed_units([each.unit for each in parsed])
    parts = [each.outcome for each in parsed if each.outcome.size]
    for role, field in fields.items():
        lacking = [part for part in parts if role not in part.columns]
        if field.if_blank is not None:
            for part in lacking:
                part.columns[role] = np.full(part.size, float(field.if_blank))
        elif 0 < len(lacking) < len(parts):
            raise ValueError(f"only some of the files have a column {field.column!r}")
    if any("user" in part.columns for part in parts):
        for part in parts:
            part.columns.setdefault("user", np.full(part.size, NO_USER, np.int32))
    features = joined([(part.features, part.feature_texts) for part in parts], request.categorical)
    rows = Rows(sum(part.size for part in parts), {}, {}, features, {})
    for role in list(parts[0].columns) if parts else ():
        pieces = [part.columns.pop(role) for part in parts]
        if role in parts[0].names:
            names = [part.names[role] for part in parts]
            rows.names[role], places = merge_spellings([name for each in names for name in each])
            by_part = np.split(places, np.cumsum([len(each) for each in names]))
            pieces = [own[piece] for own, piece in zip(by_part, pieces, strict=False)]
        rows.columns[role] = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    notes += alike_notes(rows.names.get("arm", ()))
    return rows


def read_decisions(
    connection: Connection, source: object, request: Request, notes: list[Note]
) -> Rows:
    """Read a source that must have rows. A propensity that was rounded to above 1 becomes 1."""
    rows = read_rows(connection, source, request, notes)
    if (propensities := rows.columns.get("propensity")) is not None:
        np.minimum(propensities, 1, out=propensities)
    if not rows.size:
        raise ValueError(f"{title(source)}: there are no rows")
    return rows


def first_with_key(connection: Connection, role: str) -> NDArray[np.int64]:
    """Give each row the first row that has the same key in that role, or -1 if it is blank."""
    firsts = connection.sql(
        f"""SELECT CASE WHEN key <> '' THEN min(rowid) OVER (PARTITION BY key) ELSE -1 END AS first
            FROM {role}_keys ORDER BY rowid"""
    )
    return np.asarray(interruptibly(connection, firsts.fetchnumpy)["first"], np.int64)


def _read_part(request: Request, table: Table) -> Parsed[Rows]:
    # A small Parquet file can hold billions of equal rows.
    fits_in_memory(f"{table.stated_rows:,} rows", table.stated_rows * len(table.cells) * 8)
    parsed = parse(table, with_feature_fields(table, request), _fetch)
    rows, parser = parsed.outcome, parsed.parser
    for role in parser.roles("key"):
        ((size,),) = table.execute(
            f"""INSERT INTO {role}_keys SELECT trim("{role}") FROM {parser.relation}
                WHERE flags <> {SKIPPED} LIMIT {rows.size}"""
        )
        _require_size(size, rows)
    if found := user_of_each_row(table, request):
        key, parameters = found
        query = f'SELECT "user" FROM {parser.relation_with({"user": key})} WHERE flags <> {SKIPPED}'
        rows.columns["user"] = table.fetch(f"{query} LIMIT {rows.size}", **parameters)["user"]
        _require_size(len(rows.columns["user"]), rows)
    for role, cells in rows.names.items():
        convert = request.options.arm_type if role == "arm" else str
        rows.names[role] = tuple(convert(table.name(cell)) for cell in cells)
    for role in (role for role in table.cells if role.startswith(FEATURE)):
        name = _as_requested(table.columns[role].strip(), request)
        rows.features[name] = rows.columns.pop(role)
        if role in rows.names:
            rows.feature_texts[name] = rows.names.pop(role)
    return parsed


def _require_size(size: int, rows: Rows) -> None:
    if size != rows.size:
        raise ValueError("it changed while it was being read")


def _as_requested(column: str, request: Request) -> str:
    """Spell a feature's name as the caller did, since a header's case and spaces do not count."""
    spellings = [
        each for each in request.features if fold(column) in map(fold, (each, column_of(each)))
    ]
    return column if column in spellings or not spellings else spellings[0]


def _fetch(parser: Parser) -> Scan[Rows]:
    """Fetch the rows, with each name as a code: a string for each row would triple the time.

    The codes are those of the names in the first rows, which are usually all that there are.
    """
    table, roles = parser.table, parser.roles("name")
    names = {}
    for role in roles:
        sample = f'(SELECT "{role}" FROM {parser.values()} LIMIT {_ROWS_SAMPLED})'
        names[role] = table.define_enum(f"{role}_names", f"SELECT DISTINCT * FROM {sample}")
    selected = [f'{_code(role, f"{role}_names")} AS "{role}"' for role in roles]
    selected += [
        f"""coalesce("{role}", 'NaN') AS "{role}" """ if role.startswith(FEATURE) else f'"{role}"'
        for role in parser.roles("number", "time")
    ]
    columns = table.fetch(f"SELECT {', '.join(selected)}, flags FROM {parser.relation}")
    for role in roles:
        names[role] += _code_later_names(parser, role, columns[role], len(names[role]))

    flags = columns.pop("flags")
    all_flags = int(np.bitwise_or.reduce(flags))
    rows = Rows(len(flags), columns, {role: tuple(each) for role, each in names.items()}, {}, {})
    if all_flags & SKIPPED:
        rows = _select(rows, flags != SKIPPED)
    tallies, largest = {}, 0.0
    if {"arm", "reward"} <= rows.columns.keys() and rows.size:
        arms, rewards = rows.columns["arm"], rows.columns["reward"]
        counts, sums = (np.bincount(arms, each).tolist() for each in (None, rewards))
        tallies = dict(zip(rows.names["arm"], zip(counts, counts, sums, strict=True), strict=False))
        largest = float(np.fmax.reduce(rewards))
    return Scan(rows, {role: list(rows.names[role]) for role in roles}, all_flags, tallies, largest)


def _code(role: str, enum: str) -> str:
    return f'coalesce(enum_code(try_cast("{role}" AS {enum}))::INTEGER, {_UNKNOWN})'


def _code_later_names(
    parser: Parser, role: str, codes: NDArray[np.int32], first_code: int
) -> list[str]:
    """Fill in the codes of the names that the first rows lack, and return those names."""
    table = parser.table
    unknown = np.flatnonzero(codes == _UNKNOWN)
    if not unknown.size:
        return []
    ((size,),) = table.execute(
        f"""CREATE OR REPLACE TEMP TABLE later AS SELECT "{role}" FROM {parser.values()}
            WHERE try_cast("{role}" AS {role}_names) IS NULL"""
    )
    if size < unknown.size:  # there may be more, if the log is still being written
        raise ValueError("it changed while it was being read")
    names = table.define_enum("later_names", "SELECT DISTINCT * FROM later")
    later = table.fetch(f"SELECT {_code(role, 'later_names')} AS code FROM later")["code"]
    codes[unknown] = first_code + later[: unknown.size]
    return names


def _select(rows: Rows, kept: NDArray[np.bool_]) -> Rows:
    """Some of the rows, with only the names that those have."""
    selected = Rows(
        int(kept.sum()), {r: column[kept] for r, column in rows.columns.items()}, {}, {}, {}
    )
    for role, names in rows.names.items():
        used = np.bincount(selected.columns[role], minlength=len(names)) > 0
        selected.names[role] = tuple(compress(names, used))
        selected.columns[role] = (used.cumsum(dtype=np.int32) - 1)[selected.columns[role]]
    return selected
