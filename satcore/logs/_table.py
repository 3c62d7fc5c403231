"""A delimited file, as a DuckDB relation whose cells are all text."""

import codecs
import csv
import glob
import gzip
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO, TypeVar

from satcore._extras import needs_extra
from satcore._state import FilePath
from satcore.logs._header import Header, find_header

with needs_extra("data"):
    import duckdb

T = TypeVar("T")

_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_NOT_TEXT = "it is not {} text: name its encoding, such as cp1252 or utf-16, in the encoding option"
_REJECTIONS = {
    "TOO MANY COLUMNS": "has more fields than the header",
    "MISSING COLUMNS": "has fewer fields than the header",
    "UNQUOTED VALUE": "has a quotation mark that is not closed where its field ends",
}


class Table:
    """Queries read `cells`, which has the wanted columns under their roles' names, trimmed.

    Nothing from the user or the file becomes SQL: columns go by position, the rest as parameters.
    """

    def __init__(self, path: Path, header: Header, columns: Mapping[str, str]) -> None:
        self.delimiter = header.delimiter
        fields = [f"field{i}" for i in range(len(header.names))]
        self._parameters = {
            "path": glob.escape(os.fspath(path.absolute())),
            "delimiter": header.delimiter,
            "skip": header.lines,
            "columns": dict.fromkeys(fields, "VARCHAR"),
            "compression": "gzip" if _is_gzipped(path) else "none",
        }
        cells = {
            role: f"coalesce(trim({fields[header.position(name)]}, ' '), '')"
            for role, name in columns.items()
        }
        self._cells = f"""
            SELECT {", ".join(f"{cell} AS {role}" for role, cell in cells.items())},
                CASE WHEN {next(iter(cells.values()))} = ''
                    THEN trim(concat({", ".join(fields)})) = '' ELSE false END AS blank
            FROM read_csv($path, delim = $delimiter, skip = $skip, columns = $columns,
                compression = $compression, auto_detect = false, header = false, quote = '"',
                escape = '"', hive_partitioning = false, store_rejects = true)
        """

    def query(self, sql: str, *, numbered: bool = False) -> list[tuple[Any, ...]]:
        """If `numbered`, `cells` also has `row`, from 1, which costs the parallel scan."""
        row = ", row_number() OVER () AS row" if numbered else ""
        cells = f"SELECT * FROM (SELECT * {row} FROM ({self._cells})) WHERE NOT blank"
        with duckdb.connect(config=dict(_OFFLINE)) as connection:
            connection.execute("SET enable_progress_bar = false")
            rows = connection.execute(f"WITH cells AS ({cells}) {sql}", self._parameters).fetchall()
            rejected = connection.execute(
                r"""SELECT line, error_type, trim(csv_line) FROM reject_errors
                    WHERE NOT regexp_full_match(csv_line, '[\s,;|]*') ORDER BY line LIMIT 1"""
            ).fetchall()
        for line, kind, text in rejected:
            if kind == "INVALID ENCODING":
                raise ValueError(_NOT_TEXT.format("UTF-8"))
            problem = _REJECTIONS.get(kind, f"cannot be read ({kind.lower()})")
            raise ValueError(f"line {line} {problem}: {text.strip()[:80]!r}")
        return rows


def read_table(
    source: FilePath, columns: Mapping[str, str], encoding: str, read: Callable[[Table], T]
) -> T:
    """Call `read` on the file. `columns` maps roles to the user's names for them."""
    for role, name in columns.items():
        if not isinstance(name, str):
            raise TypeError(f"{role} must be a column's name, not {name!r}")
    try:
        is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    except LookupError:
        raise ValueError(f"the encoding {encoding!r} is unknown") from None
    path, codec = Path(source), "utf-8-sig" if is_utf8 else encoding

    def read_as_it_is(path: Path) -> T:
        with _open(path, "utf-8-sig") as file:
            header = find_header(file, list(columns.values()))
        return read(Table(path, header, columns))

    try:
        if is_utf8 and path.is_file():
            try:
                return read_as_it_is(path)
            except duckdb.InvalidInputException:
                pass  # such as mixed line ends, which DuckDB takes only if it checks nothing
        with TemporaryDirectory() as folder:
            copy = Path(folder, "copy.csv")
            with _open(path, codec) as file, copy.open("w", encoding="utf-8", newline="") as out:
                shutil.copyfileobj(file, out)
            return read_as_it_is(copy)
    except UnicodeError:
        raise ValueError(f"{os.fspath(source)}: {_NOT_TEXT.format(encoding)}") from None
    except (ValueError, EOFError, gzip.BadGzipFile, csv.Error, duckdb.Error) as error:
        raise ValueError(f"{os.fspath(source)}: {str(error).splitlines()[0]}") from None


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _open(path: Path, encoding: str) -> TextIO:
    if _is_gzipped(path):
        return gzip.open(path, "rt", encoding=encoding)
    return path.open(encoding=encoding)
