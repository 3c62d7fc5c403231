"""Opens the files that name their own columns and types: JSON Lines and Parquet."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from satcore.logs._reading import files, limits
from satcore.logs._reading.cell import Cell
from satcore.logs._reading.connection import Connection
from satcore.logs._reading.header import EmptyFileError, Header
from satcore.logs._reading.request import Request
from satcore.logs._reading.table import (
    COLUMNS_SEARCHED,
    Table,
    describe,
    make_table,
    numbered_cells,
)

_OBJECTS_SEARCHED = 10_000
_JSON_OPTIONS = f"""$path, format = 'auto', compression = 'uncompressed', hive_partitioning = false,
    maximum_object_size = {limits.OBJECT_BYTES}"""
_NO_PARTITION = ("NULL", "__HIVE_DEFAULT_PARTITION__")


def open_json_lines(connection: Connection, path: Path, request: Request, folder: Path) -> Table:
    path = files.as_utf8(path, request.options.encoding, folder)
    with path.open(encoding="utf-8") as file:
        if "\0" in file.read(100):
            raise UnicodeError  # UTF-16 without a byte order mark
    parameters: dict[str, object] = {"path": files.literal(path)}
    keys = connection.execute(
        f"SELECT json_keys(json) FROM read_json_objects({_JSON_OPTIONS}) LIMIT {_OBJECTS_SEARCHED}",
        parameters,
    ).fetchall()
    if not keys:
        raise EmptyFileError("the file is empty")
    header = Header(list(dict.fromkeys(key for (row,) in keys for key in row or ())))
    # An optional key that most objects leave out may first appear after those searched.
    rare = [f.column for f in request.fields.values() if f.read_if and f.if_blank is not None]
    header = Header(header.names + [key for key in rare if not header.matches(key)])

    # Other keys are searched too, but DuckDB cannot read two that differ only in case.
    used = header.used_positions(request)
    taken = {header.names[i].lower() for i in used} | {""}
    others = {name.lower(): i for i, name in enumerate(header.names[:COLUMNS_SEARCHED])}
    positions = used + [i for name, i in others.items() if name not in taken]
    # As JSON, a cell says whether it is a number, which the decimal option must not change.
    numbers = set(header.number_positions(request))
    numbers.update(i for role, i in header.positions(request).items() if role not in request.fields)
    types = ["JSON" if i in numbers else "VARCHAR" for i in positions]
    parameters["columns"] = {header.names[i]: t for i, t in zip(positions, types, strict=True)}
    scan = f"read_json({_JSON_OPTIONS}, columns = $columns, records = true)"
    scan, cells = numbered_cells(scan, types)
    columns = dict(zip(positions, cells, strict=True))
    return make_table(connection, scan, parameters, header, columns, request)


def open_parquet(connection: Connection, path: Path, request: Request, folder: Path) -> Table:
    """Open a Parquet file. A folder like `arm=red` adds that column, unless the file has it."""
    parameters: dict[str, object] = {"path": files.literal(files.unpacked(path, folder))}
    ((size, rows),) = connection.execute(
        """SELECT (SELECT coalesce(max(total_uncompressed_size), 0) FROM parquet_metadata($path)),
            num_rows FROM parquet_file_metadata($path)""",
        parameters,
    ).fetchall()
    limits.check_unpacked(size, path.stat().st_size)
    scan = "read_parquet($path, hive_partitioning = false)"
    names, types = describe(connection, scan, parameters)
    scan, cells = numbered_cells(scan, types)
    # Spark and Hive write times as INT96, which states no zone but is always in UTC.
    in_utc = "SELECT name FROM parquet_schema($path) WHERE type = 'INT96'"
    for (name,) in connection.execute(in_utc, parameters).fetchall():
        if name in names and (cell := cells[names.index(name)]).is_dated:
            moment = f"make_timestamptz(epoch_us({cell.sql}))"
            cells[names.index(name)] = Cell(moment, "TIMESTAMP WITH TIME ZONE")
    for part in reversed(path.absolute().parent.parts):
        name, equals, value = part.partition("=")
        if equals and not Header(names).matches(unquote(name)):
            parameter = f"partition{len(names)}"
            parameters[parameter] = None if value in _NO_PARTITION else unquote(value)
            names.append(unquote(name))
            cells.append(Cell(f"${parameter}::VARCHAR"))
    # Some writers do not mark their text as such. But other columns of bytes may truly be no text.
    header = Header(names)
    for i in (*header.positions(request).values(), *header.arm_positions(request)):
        if cells[i].type == "BLOB":
            cells[i] = Cell(f"decode({cells[i].sql})")
    table = make_table(connection, scan, parameters, header, dict(enumerate(cells)), request)
    return replace(table, stated_rows=rows)
