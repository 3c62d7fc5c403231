"""From a path, a glob or a data frame to its tables. Importing this imports DuckDB."""

import codecs
import csv
import errno
import glob
import gzip
import os
import shutil
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from reprlib import repr as brief
from tempfile import TemporaryDirectory
from typing import Any, TextIO, TypeVar

from satcore._extras import needs_extra
from satcore.logs._reading import table
from satcore.logs._reading.header import EmptyFileError, find_header
from satcore.logs._reading.table import Field, Table

with needs_extra("data"):
    import duckdb

T = TypeVar("T")

_PARQUET, _JSON = {".parquet", ".pq"}, {".jsonl", ".ndjson", ".json"}
_UNREAD = {".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz", ".zst"}
_READ_ERRORS = (ValueError, EOFError, gzip.BadGzipFile, zlib.error, csv.Error, duckdb.Error)


@contextmanager
def connected(timezone: str = "UTC") -> Iterator[duckdb.DuckDBPyConnection]:
    with TemporaryDirectory() as folder:
        config: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": folder,
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("SET enable_progress_bar = false")
            # A type guessed from a sample of a pandas column could round the other rows.
            connection.execute("SET pandas_analyze_sample = 0")
            try:
                connection.execute("SET TimeZone = ?", [timezone])
            except duckdb.Error:
                raise ValueError(f"the timezone {timezone!r} is unknown") from None
            try:
                yield connection
            except RuntimeError as error:
                if str(error) == "Query interrupted":  # DuckDB's answer to Ctrl-C
                    raise KeyboardInterrupt from None
                raise


def read_each(
    connection: duckdb.DuckDBPyConnection,
    source: object,
    fields: Mapping[str, Field],
    encoding: str,
    read: Callable[[Table], T],
) -> list[T]:
    """Call `read` on each table of the source, in order, but for files without a header."""
    for role, field in fields.items():
        if not isinstance(field.column, str):
            raise TypeError(f"{role} must be a column's name, not {field.column!r}")
    try:
        codec = codecs.lookup(encoding).name
    except LookupError:
        raise ValueError(f"the encoding {encoding!r} is unknown") from None
    patterns: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        return [_read_frame(connection, source, fields, read)]

    outcomes = []
    for path in [path for pattern in patterns for path in _expand(pattern)]:
        try:
            outcomes.append(_read_file(connection, path, fields, codec, read))
        except EmptyFileError:
            continue  # a log that has just been rotated
        except UnicodeError:
            raise ValueError(
                f"{path}: it is not {encoding} text: name its encoding, such as cp1252 or utf-16, "
                "in the encoding option"
            ) from None
        except _READ_ERRORS as error:
            raise ValueError(f"{path}: {str(error).splitlines()[0]}") from None
    return outcomes


def _expand(pattern: str | os.PathLike[str]) -> list[Path]:
    path = Path(pattern).expanduser()
    if path.exists():
        return [path]
    matches = map(Path, glob.glob(os.fspath(path), recursive=True))  # noqa: PTH207 (may be absolute)
    if not (files := sorted(match for match in matches if not match.is_dir())):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(pattern))
    return files


def _read_frame(
    connection: duckdb.DuckDBPyConnection,
    source: object,
    fields: Mapping[str, Field],
    read: Callable[[Table], T],
) -> T:
    if not (hasattr(source, "__arrow_c_stream__") or hasattr(type(source), "columns")):
        raise TypeError(f"a source must be a path, a glob or a data frame, not {brief(source)}")
    try:
        return read(table.frame(connection, source, fields))
    except _READ_ERRORS as error:
        raise ValueError(f"the data frame: {str(error).splitlines()[0]}") from None


def _read_file(
    connection: duckdb.DuckDBPyConnection,
    path: Path,
    fields: Mapping[str, Field],
    codec: str,
    read: Callable[[Table], T],
) -> T:
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
    gzipped, is_utf8 = suffixes[-1:] == [".gz"], codec in ("utf-8", "utf-8-sig")
    if _UNREAD.intersection(suffixes[-1:]):
        raise ValueError(f"{path.suffix} is not read: save it as CSV, Parquet or JSON Lines")

    def read_text(path: Path, gzipped: bool) -> T:
        if _JSON.intersection(suffixes):
            return read(table.json_lines(connection, path, gzipped, fields))
        with _open(path, gzipped, "utf-8-sig") as file:
            header = find_header(file, [field.column for field in fields.values()])
        connection.execute("DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans")
        return read(table.delimited(connection, path, gzipped, header, fields))

    with TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        if _PARQUET.intersection(suffixes):
            if gzipped:
                with gzip.open(path) as packed, copy.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            return read(table.parquet(connection, copy if gzipped else path, fields))
        if is_utf8 and path.is_file():
            try:
                return read_text(path, gzipped)
            except duckdb.InvalidInputException:
                pass  # such as mixed line ends, which DuckDB takes only if it checks nothing
        with (
            _open(path, gzipped, "utf-8-sig" if is_utf8 else codec) as file,
            copy.open("w", encoding="utf-8", newline="") as out,
        ):
            shutil.copyfileobj(file, out)
        try:
            return read_text(copy, False)
        except duckdb.Error as error:
            raise ValueError(str(error).replace(os.fspath(copy), path.name)) from None


def _open(path: Path, gzipped: bool, encoding: str) -> TextIO:
    return gzip.open(path, "rt", encoding=encoding) if gzipped else path.open(encoding=encoding)
