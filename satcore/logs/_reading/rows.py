"""All the rows of a source, as arrays."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore.logs._reading.names import merge_spellings, tidy
from satcore.logs._reading.parser import UNFIT, Options, Parser, Problems, Scan, parse
from satcore.logs._reading.table import Field, Table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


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
    ).fetchnumpy()
    return np.asarray(firsts["first"], np.int64)


def _store(parser: Parser) -> Scan[Parser]:
    connection, texts = parser.table.connection, parser.roles("name", "key")
    columns = [f"""coalesce("{role}"::VARCHAR, '') AS "{role}" """ for role in texts]
    replaced = f"REPLACE ({', '.join(columns)})"
    parser.table.execute(
        f"CREATE OR REPLACE TEMP TABLE part AS SELECT * {replaced} FROM {parser.relation}"
    )
    arm = "arm" if "arm" in texts else "'none'"
    groups = connection.execute(f"SELECT {arm}, bit_or(flags) FROM part GROUP BY ALL").fetchall()
    flags = int(np.bitwise_or.reduce([0, *(flags or 0 for _, flags in groups)]))
    return Scan(parser, [name for name, _ in groups] if "arm" in texts else [], flags)


def _read_part(
    fields: Mapping[str, Field], problems: Problems, options: Options, table: Table
) -> Rows:
    parser, connection = parse(table, fields, problems, options, _store), table.connection
    ((size,),) = connection.execute(
        f"SELECT count(*) FROM part WHERE NOT flags & {UNFIT}"
    ).fetchall()
    connection.execute(f"DELETE FROM part WHERE flags & {UNFIT}")
    rows = Rows(size, {}, {})
    if not size:
        return rows
    for role in parser.roles("key"):
        connection.execute(f'INSERT INTO keys SELECT trim("{role}") FROM part')
    for role in parser.roles("name", "number", "time"):
        value = f'"{role}"'
        if fields[role].kind == "name":
            connection.execute("DROP TYPE IF EXISTS names")
            connection.execute(f"CREATE TYPE names AS ENUM (SELECT DISTINCT {value} FROM part)")
            ((names,),) = connection.execute("SELECT enum_range(NULL::names)").fetchall()
            convert = options.arm_type if role == "arm" else str
            rows.names[role] = tuple(convert(tidy(n, table.delimiter is not None)) for n in names)
            value = f"enum_code({value}::names)"
        fetched = connection.sql(f"SELECT {value} AS value FROM part").fetchnumpy()
        rows.columns[role] = np.asarray(fetched["value"])
    connection.execute("DROP TABLE part")
    return rows
