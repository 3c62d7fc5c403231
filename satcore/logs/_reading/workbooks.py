"""Opens one sheet of a workbook, through python-calamine."""

import json
import os
import subprocess
import sys
import zipfile
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from satcore._extras import needs_extra
from satcore.logs._reading import files, limits
from satcore.logs._reading.cell import Cell
from satcore.logs._reading.connection import Connection
from satcore.logs._reading.header import LINES_SEARCHED, Header, best_header, note_above
from satcore.logs._reading.notes import Note, listed
from satcore.logs._reading.request import Request
from satcore.logs._reading.table import Table, make_table

_SHEETS_LISTED = 30
_SCAN = f"""(FROM read_json($path, format = 'newline_delimited', records = false,
    columns = {{cells: 'JSON[]'}}, hive_partitioning = false,
    maximum_object_size = {limits.OBJECT_BYTES}) OFFSET $rows_skipped)"""


class _Sheet(NamedTuple):
    name: str
    path: Path  # of its rows as JSON Lines
    first_rows: list[Header]
    header: Header


def open_workbook(connection: Connection, path: Path, request: Request, folder: Path) -> Table:
    """The sheet that the user named, or else the only visible one that has the columns."""
    wanted = request.options.sheet
    names = _export(files.unpacked(path, folder), folder, wanted)
    exported = {name: folder / f"{i}.jsonl" for i, name in enumerate(names)}
    exported = {name: rows for name, rows in exported.items() if rows.exists()}
    if wanted is not None and not exported:
        known = listed(names, _SHEETS_LISTED)
        raise ValueError(f"there is no sheet {wanted!r}; the sheets are {known}")
    sheets = [
        _Sheet(name, rows, first_rows, best_header(first_rows, request))
        for name, rows in exported.items()
        if (first_rows := _first_rows(rows))
    ]
    if not sheets:
        raise ValueError("it is empty" if wanted is None else f"the sheet {wanted!r} is empty")
    sheet = _only_match(sheets, request)

    header = sheet.header
    columns = {i: Cell(f"cells[{i + 1}]", "JSON") for i in range(len(header.names))}
    parameters = {"path": files.literal(sheet.path), "rows_skipped": header.lines_above + 1}
    table = make_table(connection, _SCAN, parameters, header, columns, request, "workbook")
    if len(sheets) > 1:
        text = f"read the sheet {sheet.name!r}, the only one with these columns"
        table.notes.append(Note(text, warns=False))
    table.notes.extend(note_above(header, sheet.first_rows, request))
    return table


def _export(path: Path, folder: Path, wanted: str | None) -> list[str]:
    """Run `export_sheets.py`, and return the names of all the sheets."""
    with needs_extra("data"):
        import python_calamine  # noqa: F401 (so that its absence is explained here)

    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            limits.check_unpacked(sum(each.file_size for each in archive.infolist()), size)
    done = subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("export_sheets.py")],
        input=json.dumps([str(path), str(folder), wanted, limits.most_unpacked(size)]),
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONUTF8": "1"},
        check=False,
    )
    if done.returncode:
        lines = [line for line in done.stderr.splitlines() if not line.startswith("note:")]
        cause = lines[-1].split("Error: ", 1)[-1] if lines else "its parser was killed"
        raise ValueError(f"it cannot be read as a workbook: {cause}")
    names: list[str] = json.loads((folder / "sheets.json").read_bytes())
    return names


def _first_rows(path: Path) -> list[Header]:
    """The rows that may be the header."""
    with path.open() as file:
        rows = [[str(cell) for cell in json.loads(row)] for row in islice(file, LINES_SEARCHED)]
    return [Header(row, None, number) for number, row in enumerate(rows) if any(row)]


def _only_match(sheets: list[_Sheet], request: Request) -> _Sheet:
    """The one sheet that has all the columns. If none has, the nearest says what it lacks."""
    matches = [sheet for sheet in sheets if _has_columns(sheet.header, request)]
    if len(matches) > 1:
        names = listed([sheet.name for sheet in matches], _SHEETS_LISTED)
        raise ValueError(f"the sheets {names} all have these columns: name one in the sheet option")
    return max(matches or sheets, key=lambda sheet: sheet.header.columns_found(request))


def _has_columns(header: Header, request: Request) -> bool:
    if request.arm_columns:
        return all(map(header.matches_pattern, request.arm_columns))
    return all(field.read_if or header.matches(field.column) for field in request.fields.values())
