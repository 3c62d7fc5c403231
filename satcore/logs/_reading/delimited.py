"""Opens a delimited text file, such as a CSV file."""

import re
from pathlib import Path

from satcore.logs._reading import files, limits
from satcore.logs._reading.connection import Connection
from satcore.logs._reading.header import LINES_SEARCHED, best_header, delimited_rows, note_above
from satcore.logs._reading.notes import Note, counted, listed, shortened
from satcore.logs._reading.request import FEATURE, Request
from satcore.logs._reading.table import Table, make_table, numbered_cells

SECOND_TABLE = "if a second table starts there, save each table as a file of its own"

_REJECTS_KEPT = 100_000
_REJECTIONS = {
    "TOO MANY COLUMNS": "has more fields than the header",
    "MISSING COLUMNS": "has fewer fields than the header",
    "UNQUOTED VALUE": "has a quotation mark that is not closed where its field ends",
    "LINE SIZE OVER MAXIMUM": f"is longer than {limits.ROW_BYTES:,} bytes, which is the limit",
}
_SCAN = f"""read_csv($path, delim = $delimiter, columns = $columns, auto_detect = false,
    header = true, quote = '"', escape = '"', compression = 'uncompressed',
    hive_partitioning = false, max_line_size = {limits.ROW_BYTES}, buffer_size = $buffer,
    store_rejects = true, rejects_limit = {_REJECTS_KEPT})"""


def open_delimited(connection: Connection, path: Path, request: Request, folder: Path) -> Table:
    path = files.as_utf8(path, request.options.encoding, folder)
    lines = files.first_lines(path, LINES_SEARCHED)
    if lines and "\0" in lines[0]:
        raise UnicodeError  # UTF-16 without a byte order mark, or no text at all
    rows = delimited_rows(lines)
    if not rows and "".join(lines).strip():
        raise ValueError(
            f"a name in the header is longer than {limits.NAME_CHARACTERS:,} characters"
        )
    header = best_header(rows, request)
    notes = note_above(header, rows, request)
    scan, cells = numbered_cells(_SCAN, ["VARCHAR"] * len(header.names))
    parameters = {
        "path": files.literal(files.from_line(path, header.lines_above, folder)),
        "delimiter": header.delimiter,
        "columns": {cell.sql: cell.type for cell in cells},
        "lines_above": header.lines_above,
        "buffer": 16 * limits.ROW_BYTES,  # DuckDB's own size, which a sample makes smaller
    }
    connection.execute("DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans")
    columns = dict(enumerate(cells))
    table = make_table(connection, scan, parameters, header, columns, request, "delimited")
    table.notes.extend(notes)
    return table


def check_rejected_lines(table: Table) -> None:
    """Refuse a line that DuckDB could not cut into the header's fields. Call it after a whole scan.

    A line of nothing but delimiters is skipped. One without any, such as a footnote, is reported.
    A line of a table with features is never quoted, since those may be personal data.
    """
    may_quote = not any(role.startswith(FEATURE) for role in table.cells)
    rejects = table.execute(
        """SELECT line + $lines_above, error_type, left(csv_line, 1000) FROM reject_errors
           ORDER BY line"""
    )
    footnotes = {}
    for line, kind, whole_text in rejects:
        text = whole_text.strip()
        if kind == "INVALID ENCODING":
            raise UnicodeError
        if re.fullmatch(r"[\s,;|]*", text):
            continue
        if kind == "MISSING COLUMNS" and re.fullmatch(r'"[^"\n]*"|[^,;|\t"\n]*', text):
            footnotes[line] = text
            continue
        problem = _REJECTIONS.get(kind, f"cannot be read ({kind.lower()})")
        hint = f"; {SECOND_TABLE}" if "COLUMNS" in kind and not re.search(r"\d", text) else ""
        quoted = f": {shortened(text)!r}" if may_quote else ""
        raise ValueError(f"line {line} {problem}{quoted}{hint}")
    if len(rejects) >= _REJECTS_KEPT:
        raise ValueError(f"too many lines, from line {rejects[0][0]} on, lack the header's fields")
    if footnotes:
        lines = counted(len(footnotes), "line")
        which = listed([*footnotes.values()]) if may_quote else f"first line {min(footnotes)}"
        table.notes.append(Note(f"left out {lines} with one field: {which}"))
