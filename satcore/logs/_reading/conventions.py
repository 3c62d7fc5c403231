"""Settles what a table's own cells must tell: its decimal mark, its dates' order and its units.

Each function asks all the cells, and refuses the table if they leave the answer open.
"""

from dataclasses import replace
from typing import NamedTuple

from satcore.logs._reading.cell import with_steps
from satcore.logs._reading.numbers import CURRENCY_SIGNS
from satcore.logs._reading.parser import Parser
from satcore.logs._reading.request import FEATURE, Decimal

_WHOLE_NUMBERS = ("count", "position")
_OPEN_CELLS_FOR_EACH_SURE_ONE = 10

_MONTH_AND_DAY = r"(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_DIGITS_OF_A_DATE = (
    rf"((19|20)?\d\d{_MONTH_AND_DAY}|20\d\d{_MONTH_AND_DAY}(\d\d|\d{{4}}|\d{{6}}(\d{{3}})?)"
    rf"|19\d\d{_MONTH_AND_DAY}\d{{6}}|[0-3]?\d[0-3]\d(19|20)\d\d)(\.0)?"
)
_SHORT_DATE = r"^\s*(\d\d)([./-])(\d\d?)[./-](\d\d?)(?:$|[^\d])"
_SPREADSHEET_DAYS = (36_000, 55_000)  # the years 1998 to 2050
_OWN_CLOCK = 3e8  # fewer seconds than this, ten years, count from a start of the log's own


class _Evidence(NamedTuple):
    """How many cells make sense under only one of two readings, and how many differ under both."""

    only_first: int
    only_second: int
    open: int


def _steps(parser: Parser, role: str, name: str) -> dict[str, str]:
    """Steps that give the role's value as `name`, which is NULL where it makes no sense."""
    value = f"{name}_value"
    if role in _WHOLE_NUMBERS:
        value = f"if({value} = floor({value}), {value}, NULL)"
    if role == "count" and parser.table.header.delimiter == parser.decimal == ",":
        value = rf"if(regexp_matches({name}_text, '\.\d{{3}}$'), NULL, {value})"  # "12,000"
    return parser.steps(role, name) | {name: value}


def _both_readings(first: Parser, second: Parser, role: str) -> dict[str, str]:
    return _steps(first, role, "one") | _steps(second, role, "other")


def _weigh(first: Parser, second: Parser, roles: list[str]) -> _Evidence:
    counts = [
        first.table.execute(
            f"""SELECT count(*) FILTER (one IS NOT NULL AND other IS NULL),
                    count(*) FILTER (one IS NULL AND other IS NOT NULL),
                    count(*) FILTER (one <> other)
                FROM {with_steps(first.table.relation, _both_readings(first, second, role))}"""
        )[0]
        for role in roles
    ]
    return _Evidence(*map(sum, zip((0, 0, 0), *counts, strict=True)))


def _refuse_open_cell(
    first: Parser, second: Parser, roles: list[str], doubt: str, mark: str = ""
) -> None:
    """Refuse the first cell that holds the mark and differs between the two readings."""
    for role in roles:
        condition = f"one <> other AND contains({first.table.cells[role].text}, '{mark}')"
        if row := first.first_row(condition, _both_readings(first, second, role)):
            if role.startswith(FEATURE):
                name = first.table.columns[role]
                raise ValueError(f"{row} has a number in the feature {name!r}, {doubt}")
            raise ValueError(row.sentence(f"has {{{role}}}, {doubt}"))


def settle_decimal(parser: Parser) -> Parser:
    """The parser with the decimal mark under which more cells make sense.

    One 12,5 among many cells like 1,234 may be a slip, and does not make them all fractions.
    """
    dot, comma = replace(parser, decimal="."), replace(parser, decimal=",")
    roles = [role for role in parser.roles("number") if not parser.table.cells[role].is_numeric]
    evidence = _weigh(dot, comma, roles)
    chosen = comma if evidence.only_second > evidence.only_first else dot
    sure = max(evidence.only_first, evidence.only_second)
    if evidence.open and sure < max(2, evidence.open / _OPEN_CELLS_FOR_EACH_SURE_ONE):
        mark = _mark_of_other_columns(parser)
        if mark and not (evidence.only_second if mark == "." else evidence.only_first):
            return replace(parser, decimal=mark)
        doubt = "whose mark may set off decimals or thousands: set the decimal option to '.' or ','"
        _refuse_open_cell(dot, comma, roles, doubt, chosen.decimal if sure else "")
    return chosen


def _mark_of_other_columns(parser: Parser) -> Decimal | None:
    """Give the decimal mark that the unused columns show, in several cells such as 2.809,54.

    A cell such as 1,2 may be a list, so it proves nothing, but it speaks against the other mark.
    """
    table = parser.table
    texts = [f"if({cell.holds_text}, {cell.text}, '')" for cell in table.others.values()]
    marks: tuple[Decimal, ...] = (".", ",") if texts else ()
    for mark in marks:
        other = "," if mark == "." else "."
        proof = rf"\D{{0,4}}[1-9]\d{{0,2}}([{other}]\d{{3}})+[{mark}]\d+\D{{0,4}}"
        doubt = rf"\D{{0,4}}([\d{mark}]+[{other}](\d\d?|\d{{4,}})|0[{other}]\d+)\D{{0,4}}"
        ((proofs, doubts),) = table.execute(
            f"""SELECT count(*) FILTER (regexp_full_match(text, '{proof}')),
                    count(*) FILTER (regexp_full_match(text, '{doubt}'))
                FROM (SELECT unnest([{", ".join(texts)}]) AS text FROM {table.relation})"""
        )
        if proofs >= 2 and not doubts:
            return mark
    return None


def settle_times(parser: Parser) -> Parser:
    """The parser with the order of day and month under which more cells make sense."""
    roles = [role for role in parser.roles("time") if not parser.table.cells[role].is_dated]
    for role in roles:
        _refuse_dates_as_numbers(parser, role)
    roles = [role for role in roles if not parser.table.cells[role].is_numeric]
    if parser.request.options.dayfirst is not None:
        return parser
    month, day = replace(parser, dayfirst=False), replace(parser, dayfirst=True)
    evidence = _weigh(month, day, roles)
    chosen = day if evidence.only_second > evidence.only_first else month
    for role in roles:
        _check_short_years(chosen, role)
    if evidence.open and not (evidence.only_first or evidence.only_second):
        doubt = "whose day may come before or after its month: set the dayfirst option"
        _refuse_open_cell(month, day, roles, doubt)
    return chosen


def _refuse_dates_as_numbers(parser: Parser, role: str) -> None:
    """Refuse numbers that are more likely dates, such as 20240131, than seconds since 1970."""
    is_date = f"regexp_full_match(trim({role}_text), '{_DIGITS_OF_A_DATE}')"
    ((dates, other_small, least, most),) = parser.table.execute(
        f"""SELECT count(*) FILTER ({is_date}),
                count(*) FILTER ({role}_number < {_OWN_CLOCK} AND NOT {is_date}),
                min({role}_number), max({role}_number)
            FROM {parser.values()}"""
    )
    if dates and not other_small and (row := parser.first_row(is_date)):
        raise ValueError(
            row.sentence(
                f"has the time {{{role}}}, which may be a date or a number of seconds: set the "
                "time_format option, such as to '%Y%m%d', or to '%s' for seconds"
            )
        )
    if least is not None and _SPREADSHEET_DAYS[0] < least <= most < _SPREADSHEET_DAYS[1]:
        raise ValueError(
            "its times look like a spreadsheet's day numbers: save them as dates or, if they are "
            "seconds, set the time_format option to '%s'"
        )


def _check_short_years(parser: Parser, role: str) -> None:
    """Refuse dates such as 24-01-31 if their first number may be the year.

    With slashes or dots, the year is taken to come last if that puts the dates closer together.
    """
    steps = {
        "short": f"regexp_extract({role}_text, '{_SHORT_DATE}', ['year', 'mark', 'month', 'day'])",
        "numbers": "concat_ws(' ', short.year, short.month, short.day)",
        "year_first": "try_strptime(numbers, '%y %m %d')",
    }
    ((all_fit, dashes, span_if_first, span_if_last),) = parser.table.execute(
        f"""SELECT bool_and(year_first IS NOT NULL), bool_or(short.mark = '-'),
                epoch(max(year_first) - min(year_first)),
                epoch(max(day) - min(day))
            FROM {with_steps(parser.values(), {**steps, "day": f"{role}_date::TIMESTAMP"})}
            WHERE short.year <> ''"""
    )
    if not all_fit or (span_if_last is not None and span_if_last < span_if_first and not dashes):
        return
    row = parser.first_row("short.year <> ''", steps)
    assert row is not None
    doubt = row.sentence(
        f"has the time {{{role}}}, whose year may come first or last: set the time_format option, "
        "such as to '%y-%m-%d' or '%d/%m/%y'"
    )
    raise ValueError(doubt)


def settle_unit(parser: Parser) -> str:
    """The rewards' currency, "%", or "" if they have no unit. Rewards in two units are refused."""
    if "reward" not in parser.table.cells:
        return ""
    # A plain 0 is the same in any unit. So is a plain rate among percentages that stand alone.
    most_alike = 0 if "count" in parser.table.cells else 1
    found = parser.table.execute(
        f"""SELECT coalesce(reward_unit, ''), arg_max(reward_text, abs(reward_value))
            FROM {parser.values()}
            WHERE NOT skipped AND (reward_unit IS NOT NULL OR abs(reward_value) > {most_alike})
            GROUP BY ALL ORDER BY ALL"""
    )
    examples = {CURRENCY_SIGNS.get(unit, unit): text for unit, text in found}
    if "%" not in examples or parser.names_per_cent:
        examples.pop("", None)  # only the first amount of a column may have its sign
    if len(examples) > 1:
        first, second, *_ = examples.values()
        raise ValueError(f"its rewards are in different units, such as {first!r} and {second!r}")
    return next(iter(examples), "")
