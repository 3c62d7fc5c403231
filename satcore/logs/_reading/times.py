"""SQL that reads a cell as a time, and the names of time zones.

DuckDB's own casts read ISO times and numbers. Any other cell is cut into a date, a clock and a
zone, which DuckDB then reads one by one.
"""

import re

from satcore.logs._reading.cell import Cell

SECONDS_FORMAT = "%s"

# The abbreviations that name one zone. Others, such as BST, CST and IST, name several.
_ABBREVIATIONS = "UTC|UCT|GMT|WET|CET|MET|EET|EST|MST|PST|HST|JST|CAT|EAT|NZ|GB|PRC|ROC|ROK"
_OFFSET = r"(?:UTC|GMT)? ?([+-])(\d\d?)(?::?(\d\d))?"
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d(:\d\d)?)?)?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?"
_WEEKDAY = "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? +)?"
_PARTS = f"(?i)^ *{_WEEKDAY}(.*?)(?:(?:,? +|T)({_CLOCK}) *([AP]M)? *(.*?))? *$"
_OTHER_DATES = ["%Y %m %d", "%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]


def zone_name(timezone: str) -> str:
    """The user's zone, spelled as DuckDB reads it right. DuckDB drops the minutes of UTC+05:30."""
    if offset := re.fullmatch(_OFFSET, timezone.strip(), re.IGNORECASE):
        sign, hours, minutes = offset.groups("00")
        return f"GMT{sign}{hours:0>2}:{minutes}"
    if re.fullmatch("[A-Za-z]{3}", timezone) and timezone.upper() not in _ABBREVIATIONS.split("|"):
        raise ValueError(
            f"the timezone {timezone!r} is unknown or stands for several zones: give a name such "
            "as 'Europe/London', or an offset such as '+01:00'"
        )
    return timezone


def time_steps(name: str, cell: Cell, dayfirst: bool, time_format: str | None) -> dict[str, str]:
    """Steps that add the columns `name`_value and `name`_blank.

    The value is in microseconds since 1970, or NULL if the cell is no time. A time without a zone
    is in the connection's. The format, if there is one, is the query's parameter `time_format`.
    """
    text, value = f"{name}_text", f"{name}_value"
    number = f"try_cast({cell.sql} AS DOUBLE)"
    if not cell.is_numeric:
        number = f"try_cast(replace({text}, ',', '.') AS DOUBLE)"
    steps = {text: cell.text, f"{name}_number": number}
    if cell.is_dated:
        steps[value] = _microseconds(cell.sql)
    elif time_format == SECONDS_FORMAT:
        steps[value] = f"try_cast({name}_number * 1e6 AS BIGINT)"
    elif time_format is not None:
        steps[value] = _formatted(text, "%Z" in time_format)
    elif cell.is_numeric:
        steps[value] = _since_1970(f"{name}_number")
    else:
        steps |= _written_steps(name, dayfirst)
    blank = f"CASE WHEN {value} IS NULL THEN trim(coalesce({text}, '')) = '' ELSE false END"
    return steps | {f"{name}_blank": blank}


def _microseconds(time: str) -> str:
    return f"epoch_us(try_cast({time} AS TIMESTAMPTZ))"


def _since_1970(number: str) -> str:
    """Give SQL for a time in seconds, or in a smaller unit if seconds pass the year 5000."""
    unit = f"""CASE WHEN {number} < 1e11 THEN 1e6 WHEN {number} < 1e14 THEN 1e3
        WHEN {number} < 1e17 THEN 1 ELSE 1e-3 END"""
    return f"try_cast({number} * {unit} AS BIGINT)"


def _formatted(text: str, names_zone: bool) -> str:
    """A time in the user's format, or else in ISO's with a T, which is how a workbook's dates come.

    A format without a year gives 1900, and %Y takes 24 for the year 24: neither is a time here.
    """
    parsed = rf"try_strptime(regexp_replace(trim({text}), '^(\d+)\.0$', '\1'), $time_format)"
    sound = f"year({parsed}) > 1900"
    if names_zone:
        sound += rf" AND regexp_matches({text}, '[A-Za-z]/[A-Za-z]|\b({_ABBREVIATIONS})($|\s)')"
    return f"""CASE WHEN {sound} THEN {_microseconds(parsed)}
        WHEN {text} LIKE '____-__-__T%' AND regexp_full_match({text}, '{_ISO}')
        THEN {_microseconds(text)} END"""


def _written_steps(name: str, dayfirst: bool) -> dict[str, str]:
    text, plain, parts = f"{name}_text", f"{name}_plain", f"{name}_parts"
    date, clock, offset = f"{name}_date", f"{name}_clock", f"{name}_offset"
    order = "%d %m" if dayfirst else "%m %d"
    dates = [f"{order} %y", f"{order} %Y", *_OTHER_DATES]
    spaced = f"translate({text}, chr(160) || chr(8239) || chr(9), '   ')"
    half, zone = f"upper({parts}.half)", f"{parts}.zone"
    hours_added = f"""CASE WHEN {half} = '' THEN 0 WHEN hour({clock}) <= 12
        THEN if({half} = 'PM', 12, 0) - if(hour({clock}) = 12, 12, 0) END"""
    suffix = f"""CASE WHEN {zone} = '' THEN '' WHEN upper({zone}) = 'Z' THEN '+00'
        WHEN {offset}.sign <> ''
        THEN {offset}.sign || lpad({offset}.hours, 2, '0') || ':' || lpad({offset}.minutes, 2, '0')
        WHEN regexp_full_match({zone}, '(?i)[a-z]+/.+|{_ABBREVIATIONS}') THEN ' ' || {zone} END"""
    written = f"({date} + {clock} + to_hours({hours_added}))::VARCHAR || {suffix}"
    return {
        plain: f"""CASE WHEN regexp_full_match({text}, '{_ISO}') THEN {_microseconds(text)}
            ELSE {_since_1970(f"{name}_number")} END""",
        parts: f"""CASE WHEN {plain} IS NULL
            THEN regexp_extract({spaced}, '{_PARTS}', ['date', 'clock', 'half', 'zone']) END""",
        date: f"try_strptime(regexp_replace({parts}.date, '[ ,./-]+', ' ', 'g'), {dates})::DATE",
        clock: f"""CASE WHEN {parts}.clock = '' THEN TIME '00:00'
            ELSE try_cast(replace({parts}.clock, ',', '.') AS TIME) END""",
        offset: f"regexp_extract({zone}, '^{_OFFSET}$', ['sign', 'hours', 'minutes'])",
        f"{name}_value": f"""coalesce(
            {plain}, CASE WHEN year({date}) >= 1000 THEN {_microseconds(written)} END
        )""",
    }


def doubts_time(name: str, cell: Cell) -> str:
    """SQL for whether the cell might be another time than it was read as.

    An ISO time cannot, and neither can a number that gives a year from 2001 to 2033.
    """
    if cell.is_dated:
        return "false"
    unusual = f"{name}_value NOT BETWEEN 1e15 AND 2e15"
    return unusual if cell.is_numeric else f"{name}_plain IS NULL OR {unusual}"


def occurs_twice(name: str, cell: Cell) -> str:
    """SQL for whether a time without a zone lies in the hour that repeats when clocks go back."""
    if cell.is_numeric or "ZONE" in cell.type:
        return "false"
    local, before, after = (
        f"make_timestamptz({name}_value + {shift}::BIGINT)::TIMESTAMP"
        for shift in (0, -3_600_000_000, 3_600_000_000)
    )
    has_no_zone = f"regexp_matches({name}_text, '(?i)[ T]{_CLOCK}.?([AP]M)? *$')"
    return f"CASE WHEN {has_no_zone} THEN {local} IN ({before}, {after}) END"
