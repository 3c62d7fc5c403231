"""A script that writes a workbook's sheets as JSON Lines, with an array for each row.

Standard input has, as JSON, the workbook's path, a folder, the name of a sheet or null, and the
most bytes to write. Into the folder go `sheets.json`, the names of all worksheets, and `N.jsonl`
for the Nth: only for the named one, or else for each that is visible.

It runs as a process of its own, since the parser can neither be interrupted nor survive running
out of memory. It imports nothing of satcore, so that it starts quickly.
"""

import datetime
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from python_calamine import (
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
    load_workbook,
)

_MOST_CELLS = 50_000_000
_EXACT_INTEGERS = 1e15  # a spreadsheet keeps 15 digits


def _plain(value: object) -> object:
    """The cell as JSON can hold it. A workbook has only floats, so the id 7 comes as 7.0."""
    if isinstance(value, float) and value.is_integer():
        return int(value) if abs(value) < _EXACT_INTEGERS else f"{value:.14e}"
    if isinstance(value, datetime.datetime):
        return value.isoformat()
    if isinstance(value, datetime.date):
        return f"{value}T00:00:00"
    return value if isinstance(value, str | int | float) else str(value)


def _rows(workbook: CalamineWorkbook, name: str) -> Iterator[list[object]]:
    """The sheet's rows, in which a text or a date that is merged over several rows stands in each.

    A merged number stands only in the first, since it would otherwise be added up several times.
    """
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # calamine does not read the merges of an OpenDocument file
        sheet, merged = workbook.get_sheet_by_name(name, load_merged_cells=False), []
    if sheet.height * sheet.width > _MOST_CELLS:
        sys.exit(f"the sheet {sheet.name!r} spans more than {_MOST_CELLS:,} cells, the limit")
    rows = sheet.to_python()
    top, left = sheet.start or (0, 0)
    for (first, column), (last, _) in merged:
        covered = rows[first - top : last - top + 1] if first >= top else []
        if covered and 0 <= column - left < sheet.width:
            text = covered[0][column - left]
            for row in () if isinstance(text, int | float) else covered[1:]:
                row[column - left] = text
    return ([_plain(value) for value in row] for row in rows)


def main(path: str, folder: str, wanted: str | None, most_bytes: int) -> None:
    workbook = load_workbook(path)
    sheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    Path(folder, "sheets.json").write_text(json.dumps([each.name for each in sheets]))
    written = 0
    for position, sheet in enumerate(sheets):
        if wanted is None and sheet.visible != SheetVisibleEnum.Visible:
            continue
        if wanted is not None and sheet.name.strip().casefold() != wanted.strip().casefold():
            continue
        with Path(folder, f"{position}.jsonl").open("w") as out:
            for row in _rows(workbook, sheet.name):
                written += out.write(json.dumps(row) + "\n")
                if written > most_bytes:
                    sys.exit(f"its cells hold more than {most_bytes:,} bytes, which is the limit")


if __name__ == "__main__":
    main(*json.load(sys.stdin))
