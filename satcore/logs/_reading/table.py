"""One file or data frame, as a relation that DuckDB can query.

Nothing from the user or the file becomes SQL: columns go by position, the rest as parameters.
"""

import glob
import os
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore.logs._reading.cells import Cell
from satcore.logs._reading.header import EmptyFileError, Header
from satcore.logs._reading.waiting import interruptibly

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Kind: TypeAlias = Literal["name", "key", "number", "time"]  # names are few, and keys are many

_OBJECTS_SEARCHED = 10_000
_REJECTIONS = {
    "TOO MANY COLUMNS": "has more fields than the header",
    "MISSING COLUMNS": "has fewer fields than the header",
    "UNQUOTED VALUE": "has a quotation mark that is not closed where its field ends",
}


class Field(NamedTuple):
    column: str
    kind: Kind
    read_if: str | None = None  # it is optional, and is read only beside a column of this name

    @classmethod
    def named(cls, default: str, column: str | None, kind: Kind, read_if: str | None) -> "Field":
        """A column that the user names must be there."""
        return cls(default, kind, read_if) if column is None else cls(column, kind)


@dataclass(frozen=True)
class Table:
    connection: "DuckDBPyConnection"
    relation: str
    parameters: Mapping[str, object]
    cells: Mapping[str, Cell]  # by role
    blank: str  # whether a row is wholly empty, which costs reading all its columns
    delimiter: str | None = None

    def execute(self, sql: str, **parameters: object) -> list[tuple[Any, ...]]:
        connection, given = self.connection, {**self.parameters, **parameters}
        return interruptibly(connection, lambda: connection.execute(sql, given).fetchall())

    def fetch(self, sql: str) -> dict[str, NDArray[Any]]:
        """A NULL gives an arbitrary entry."""
        connection, given = self.connection, dict(self.parameters)
        columns = interruptibly(connection, lambda: connection.sql(sql, params=given).fetchnumpy())
        return {name: np.asarray(column) for name, column in columns.items()}

    def refuse_broken_lines(self) -> None:
        """Call it after a whole scan."""
        if self.delimiter is None:
            return
        for line, kind, text in self.connection.execute(
            r"""SELECT line, error_type, trim(csv_line) FROM reject_errors
                WHERE NOT regexp_full_match(csv_line, '[\s,;|]*') ORDER BY line LIMIT 1"""
        ).fetchall():
            if kind == "INVALID ENCODING":
                raise UnicodeError
            problem = _REJECTIONS.get(kind, f"cannot be read ({kind.lower()})")
            raise ValueError(f"line {line} {problem}: {text.strip()[:80]!r}")


def _positions(header: Header, fields: Mapping[str, Field]) -> dict[str, int]:
    return {
        role: header.position(field.column)
        for role, field in fields.items()
        if field.read_if is None or (header.matches(field.read_if) and header.matches(field.column))
    }


def _table(
    connection: "DuckDBPyConnection",
    scan: str,
    parameters: Mapping[str, object],
    header: Header,
    types: Sequence[str],
    fields: Mapping[str, Field],
) -> Table:
    columns = [Cell(f"field{i}", each) for i, each in enumerate(types)]
    return Table(
        connection,
        f"{scan} AS source({', '.join(column.sql for column in columns)})",
        parameters,
        {role: columns[i] for role, i in _positions(header, fields).items()},
        f"regexp_full_match(concat({', '.join(column.text for column in columns)}), '\\s*')",
        header.delimiter,
    )


def _file(path: Path, gzipped: bool) -> dict[str, object]:
    return {"path": _literal(path), "compression": "gzip" if gzipped else "uncompressed"}


def _literal(path: Path) -> str:
    return glob.escape(os.fspath(path.absolute()))


def delimited(
    connection: "DuckDBPyConnection",
    path: Path,
    gzipped: bool,
    header: Header,
    fields: Mapping[str, Field],
) -> Table:
    columns = {f"field{i}": "VARCHAR" for i in range(len(header.names))}
    scan = """read_csv($path, delim = $delimiter, skip = $skip, columns = $columns,
        compression = $compression, auto_detect = false, header = true, quote = '"', escape = '"',
        hive_partitioning = false, store_rejects = true)"""
    parameters = {"delimiter": header.delimiter, "skip": header.lines, "columns": columns}
    return _table(
        connection, scan, _file(path, gzipped) | parameters, header, list(columns.values()), fields
    )


def json_lines(
    connection: "DuckDBPyConnection", path: Path, gzipped: bool, fields: Mapping[str, Field]
) -> Table:
    options = "$path, compression = $compression, format = 'auto', hive_partitioning = false"
    keys = connection.execute(
        f"SELECT json_keys(json) FROM read_json_objects({options}) LIMIT {_OBJECTS_SEARCHED}",
        _file(path, gzipped),
    ).fetchall()
    if not keys:
        raise EmptyFileError("the file is empty")
    header = Header(list(dict.fromkeys(key for (row,) in keys for key in row or ())))
    positions = _positions(header, fields)
    wanted = sorted(set(positions.values()))
    return Table(
        connection,
        f"""read_json({options}, columns = $columns, records = true)
            AS source({", ".join(f"field{i}" for i in wanted)})""",
        {**_file(path, gzipped), "columns": {header.names[i]: "VARCHAR" for i in wanted}},
        {role: Cell(f"field{i}") for role, i in positions.items()},
        "false",
    )


def parquet(connection: "DuckDBPyConnection", path: Path, fields: Mapping[str, Field]) -> Table:
    scan = "read_parquet($path, binary_as_string = true)"
    parameters = {"path": _literal(path)}
    names, types = _describe(connection, scan, parameters)
    return _table(connection, scan, parameters, Header(names), types, fields)


def frame(connection: "DuckDBPyConnection", source: object, fields: Mapping[str, Field]) -> Table:
    connection.register("frame", source)
    scan = "frame"
    if not isinstance(source, Sized):  # a stream, which can be read only once
        copy = "CREATE OR REPLACE TEMP TABLE streamed AS FROM frame"
        interruptibly(connection, lambda: connection.execute(copy))
        scan = "streamed"
    names, types = _describe(connection, scan, {})
    if isinstance(source, Sized):  # DuckDB renames a repeated column, which would hide it
        own = getattr(source, "column_names", None) or getattr(source, "columns", names)
        names = [str(name) for name in own]
    return _table(connection, scan, {}, Header(names), types, fields)


def _describe(
    connection: "DuckDBPyConnection", scan: str, parameters: Mapping[str, object]
) -> tuple[list[str], list[str]]:
    columns = connection.execute(f"DESCRIBE FROM {scan}", parameters).fetchall()
    return [column[0] for column in columns], [column[1] for column in columns]
