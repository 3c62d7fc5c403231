"""SQL that reads a cell as a number or a time. It gives NULL if the cell is neither."""

from typing import Literal, NamedTuple, TypeAlias

Decimal: TypeAlias = Literal[".", ","]

_NUMERIC_TYPES = ("BOOLEAN", "FLOAT", "DOUBLE", "DECIMAL")
_GROUP_MARK = r"[,''’ \x{a0}\x{202f}]"  # noqa: RUF001 (Swiss thousands; '' is SQL for ')
_GROUPED = rf"[+-]?[1-9]\d{{0,2}}({_GROUP_MARK}\d{{3}})+(\.\d*)?"
_YEAR_LAST = r"^(\d\d?)[./-](\d\d?)[./-](?:(\d{4})|(\d\d))(?:,? +|T|$)"
_DATES = ("%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_FORMATS = [date + clock for date in _DATES for clock in _CLOCKS]


class Cell(NamedTuple):
    sql: str
    type: str = "VARCHAR"

    @property
    def text(self) -> str:
        return f"{self.sql}::VARCHAR"

    @property
    def is_numeric(self) -> bool:
        return self.type.endswith(("INT", "INTEGER")) or self.type.startswith(_NUMERIC_TYPES)

    @property
    def is_dated(self) -> bool:
        return self.type.startswith(("TIMESTAMP", "DATE"))


def number(cell: Cell, decimal: Decimal) -> str:
    """True and false are 1 and 0. Only what the plain cast refuses pays for the other forms."""
    if cell.is_numeric:
        return f"try_cast({cell.sql} AS DOUBLE)"
    text = f"translate({cell.text}, '.,', ',.')" if decimal == "," else cell.text
    tidy = f"replace(lower(trim({text})), chr(8722), '-')"
    return f"""coalesce(
        try_cast({text} AS DOUBLE),
        CASE WHEN {text} ILIKE 'false' OR {tidy} = 'false' THEN 0 WHEN {tidy} = 'true' THEN 1
            WHEN regexp_full_match({tidy}, '{_GROUPED}')
            THEN try_cast(regexp_replace({tidy}, '{_GROUP_MARK}', '', 'g') AS DOUBLE)
            ELSE try_cast({tidy} AS DOUBLE) END
    )"""


def doubts_decimal(cell: Cell, delimiter: str | None) -> str:
    """Whether the cell suggests decimal commas. Between semicolons, 1.234 does."""
    if cell.is_numeric:
        return "false"
    marks = ",." if delimiter == ";" else ","
    return " OR ".join(f"contains({cell.text}, '{mark}')" for mark in marks)


def time(cell: Cell, dayfirst: bool) -> str:
    """Microseconds since 1970. A time without a zone is in the connection's."""
    if cell.is_dated:
        return f"epoch_us(try_cast({cell.sql} AS TIMESTAMPTZ))"
    if cell.is_numeric:
        return _epoch(number(cell, "."))
    day, month = (r"\1", r"\2") if dayfirst else (r"\2", r"\1")
    year_first = f"regexp_replace(trim({cell.text}), '{_YEAR_LAST}', '\\3\\4-{month}-{day} ')"
    iso = rf"rtrim(regexp_replace({year_first}, '^(\d\d-\d)', '20\1'))"
    # The cast alone would take 01/02/24 for the year 1.
    return rf"""coalesce(
        {_epoch(f"try_cast(replace({cell.text}, ',', '.') AS DOUBLE)")},
        CASE WHEN regexp_matches({cell.text}, '^\d{{4}}[-/]')
            THEN epoch_us(try_cast({cell.text} AS TIMESTAMPTZ)) END,
        epoch_us(try_strptime({iso}, {_FORMATS})::TIMESTAMPTZ),
        CASE WHEN regexp_matches({iso}, '^\d{{4}}[-/]')
            THEN epoch_us(try_cast({iso} AS TIMESTAMPTZ)) END
    )"""


def doubts_dayfirst(cell: Cell) -> str:
    if cell.is_numeric or cell.is_dated:
        return "false"
    return rf"regexp_matches({cell.text}, '^ *\d\d?[./-]\d\d?[./-]')"


def _epoch(value: str) -> str:
    """Seconds; or, where those would pass the year 5000, milli-, micro- or nanoseconds."""
    unit = f"""CASE WHEN {value} < 1e11 THEN 1e6 WHEN {value} < 1e14 THEN 1e3
        WHEN {value} < 1e17 THEN 1 ELSE 1e-3 END"""
    return f"try_cast({value} * {unit} AS BIGINT)"
