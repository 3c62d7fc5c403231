"""From a path, a glob or a data frame to its tables."""

import errno
import glob
import gzip
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from satcore._extras import needs_extra
from satcore.logs._reading import files, limits
from satcore.logs._reading.connection import Connection
from satcore.logs._reading.delimited import open_delimited
from satcore.logs._reading.frames import open_frame
from satcore.logs._reading.header import EmptyFileError
from satcore.logs._reading.notes import Note
from satcore.logs._reading.request import Request
from satcore.logs._reading.table import Table
from satcore.logs._reading.typed_files import open_json_lines, open_parquet
from satcore.logs._reading.workbooks import open_workbook

with needs_extra("data"):
    import duckdb

T = TypeVar("T")

_OPENERS = {
    **dict.fromkeys([".parquet", ".pq"], open_parquet),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], open_json_lines),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], open_workbook),
}
_ARCHIVES = {".zip", ".bz2", ".xz", ".zst"}
_NO_OBJECT = "it must be an object that has each key once"
_READ_ERRORS = (
    ValueError,
    EOFError,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    zlib.error,
    duckdb.Error,
)


def read_each(
    connection: Connection,
    source: object,
    request: Request,
    read: Callable[[Table], T],
    notes: list[Note],
) -> list[T]:
    """Call `read` on each table of the source, in order, and add the tables' notes to `notes`.

    An empty file, such as a log that has just been rotated, is passed over. So is one that comes
    again, as it does under two globs that overlap.
    """

    def read_and_note(table: Table, title: object) -> T:
        outcome = read(table)
        notes.extend(note._replace(text=f"{title}: {note.text}") for note in table.notes)
        return outcome

    patterns: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        with _errors_named("the data frame", request):
            return [read_and_note(open_frame(connection, source, request), "the data frame")]

    outcomes, seen = [], set()
    for path in [path for pattern in patterns for path in _expand(pattern)]:
        if path.resolve() in seen:
            notes.append(Note(f"{path}: it was named more than once, but counts once"))
            continue
        seen.add(path.resolve())
        with TemporaryDirectory() as folder, _errors_named(path, request, folder):
            try:
                table = _open_file(connection, path, request, Path(folder))
            except EmptyFileError:
                continue
            outcomes.append(read_and_note(table, path))
    return outcomes


def _expand(pattern: str | os.PathLike[str]) -> list[Path]:
    path = Path(pattern).expanduser()
    if path.is_dir():  # a dataset, in which names such as _SUCCESS and .part.crc are no data
        found = sorted(
            file
            for file in path.rglob("*")
            if file.is_file()
            and not any(part.startswith(("_", ".")) for part in file.relative_to(path).parts)
        )
        if not found:
            raise ValueError(f"{path}: the folder has no files")
        return found
    if path.exists():
        return [path]
    matches = map(Path, glob.glob(os.fspath(path), recursive=True))  # noqa: PTH207 (may be absolute)
    if not (found := sorted(match for match in matches if not match.is_dir())):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(pattern))
    return found


def _open_file(connection: Connection, path: Path, request: Request, folder: Path) -> Table:
    """Open a file as the kind that its name gives, such as log.jsonl, log.jsonl.1 or log.csv.gz."""
    if path.suffix.lower() in _ARCHIVES:
        raise ValueError(f"{path.suffix} is not read: unpack it first")
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
    if suffixes[-1:] in ([".csv"], [".tsv"]):
        suffixes = []
    opener = next((_OPENERS[each] for each in suffixes[::-1] if each in _OPENERS), open_delimited)
    if not path.suffix and files.is_parquet(path):  # Hive and Athena give their files no suffix
        opener = open_parquet
    return opener(connection, path, request, folder)


@contextmanager
def _errors_named(title: Path | str, request: Request, folder: str = "") -> Iterator[None]:
    """Turn the failure to read a table into one line that begins with the table's name."""
    try:
        yield
    except UnicodeError:
        raise ValueError(
            f"{title}: it is not {request.options.encoding} text: name its encoding, such as "
            "cp1252 or utf-16-le, in the encoding option (the command's --encoding)"
        ) from None
    except MemoryError:
        raise
    except _READ_ERRORS as error:
        message = str(error).splitlines()[0]
        if "maximum_object_size" in message:
            message = f"an object is longer than {limits.OBJECT_BYTES >> 20} MiB, the limit"
        if request.features and "JSON transform" in message:  # it quotes the row's features
            message = re.sub(r"(in (line|record/value) \d+): .*", r"\1: " + _NO_OBJECT, message)
        if folder:  # DuckDB names the copy that it was given
            message = message.replace(files.literal(Path(folder, "decoded")), Path(title).name)
        raise ValueError(f"{title}: {message}") from None
