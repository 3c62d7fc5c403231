"""A source's rows added up by arm, and the checks that only whole arms can pass or fail."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np

from satcore.bandits._totals import Totals
from satcore.logs._reading.connection import connected
from satcore.logs._reading.names import merge_spellings
from satcore.logs._reading.notes import Note, counted
from satcore.logs._reading.parse import Scan, parse, refuse_mixed_units
from satcore.logs._reading.parser import SKIPPED, Parser
from satcore.logs._reading.request import Request
from satcore.logs._reading.sources import read_each
from satcore.logs._reading.table import Table
from satcore.logs._source import title

_NAME_OF_A_RATE = re.compile(r"(?i)(\b|_)(rate|ratio|ctr|cvr|per|avg|average|mean)(\b|_)")
_NAME_OF_A_COST = re.compile(r"(?i)(\b|_)(costs?|spend|spent|loss)(\b|_)")


class Sums(NamedTuple):
    totals: Totals[int | str]
    empty_rows: int  # those with a count of 0
    notes: list[Note]
    first_arm: int | str | None  # that of the source's first row, if it was asked for


class _Arm(NamedTuple):
    """The rows of one table that spell an arm in the same way."""

    cell: str
    rows: int
    trials: float
    total: float
    largest: float  # of the rewards
    has_fractions: bool
    empty_rows: int
    uncounted_rows: int  # those with a reward and a count of 0
    excess_rows: int  # those with a count, and a reward above it
    nonzero: float | None  # None, like the squares, if the table does not tell
    squares: float | None


class _Part(NamedTuple):
    names: list[int | str]
    arms: list[_Arm]
    unit: str
    first_arm: int | str | None


def add_up(source: object, request: Request, successes: bool, find_first_arm: bool) -> Sums:
    """Each arm's count and total. With `successes`, a total must lie between 0 and the count.

    One row may have a reward beyond its count, since a click or a sale is often booked a day after
    its view. So only an arm's totals over all the files are refused for that.
    """
    notes: list[Note] = []
    faults: dict[int | str, str] = {}
    with connected() as connection:
        read = partial(_read_part, request, successes, find_first_arm, faults)
        parts = read_each(connection, source, request, read, notes)
    refuse_mixed_units([part.unit for part in parts])
    arms = [arm for part in parts for arm in part.arms]
    if not arms:
        raise ValueError(f"{title(source)}: {'there are no rows' if parts else 'it is empty'}")
    spellings = [name for part in parts for name in part.names]
    names, places = merge_spellings(spellings)
    counts = np.bincount(places, [arm.trials for arm in arms])
    sums = np.bincount(places, [arm.total for arm in arms])
    unsound = sums > counts * (1 + 1e-12) if successes else (counts == 0) & (sums != 0)
    for spelling, place in zip(spellings, places, strict=True):
        if unsound[place] and spelling in faults:
            raise ValueError(f"{title(source)}: {faults[spelling]}")
    if successes:
        sums = np.minimum(sums, counts)  # 100% of a count may be rounded to just above it
    nonzero, squares = (
        None if None in column else np.bincount(places, np.array(column, float))
        for column in ([arm.nonzero for arm in arms], [arm.squares for arm in arms])
    )
    first = next(part.first_arm for part in parts if part.arms)
    return Sums(
        Totals(names, counts, sums, nonzero, squares),
        sum(arm.empty_rows for arm in arms),
        notes,
        None if first is None else names[places[spellings.index(first)]],
    )


def _read_part(
    request: Request,
    successes: bool,
    find_first_arm: bool,
    faults: dict[int | str, str],
    table: Table,
) -> _Part:
    """Read one table, and add to `faults` a row to blame for each arm that it makes unsound."""
    arms, parser, unit = parse(table, request, _group)
    if successes and unit not in ("", "%"):
        raise ValueError(
            f"its rewards are amounts of money ({unit}), not numbers of successes: advise and "
            "verdict take them with --family revenue"
        )
    if successes and _NAME_OF_A_COST.search(column := table.columns.get("reward", "")):
        text = f"{column!r} sounds like a cost, but it is taken as a reward: higher is better"
        table.notes.append(Note(text))
    names = [request.options.arm_type(table.name(arm.cell)) for arm in arms]
    if "count" in table.cells and arms:
        _check_rates(parser, arms, unit)
        clicks_like = not unit and all(a.total <= a.trials and not a.has_fractions for a in arms)
        _note_late_rewards(parser, arms, successes or clicks_like)
        faults |= _rows_to_blame(parser, arms, successes)
    elif request.arm_columns and arms:
        _doubt_a_row_of_sums(table, arms)
    first = parser.first_row("NOT skipped") if find_first_arm else None
    first_arm = None if first is None else request.options.arm_type(first.texts["arm"])
    return _Part(names, arms, unit, first_arm)


def _group(parser: Parser) -> Scan[list[_Arm]]:
    table = parser.table
    largest = "max(reward)" if parser.request.arm_columns else "0"
    cap = parser.request.reward_cap
    reward = "reward" if cap is None else f"least(reward, {cap!r}::DOUBLE)"
    figures = f"""count(*), sum({reward}), {largest}, false, 0, 0, 0,
        count_if(reward <> 0), sum({reward} * {reward})"""
    if "count" in table.cells:
        figures = """sum(count), sum(reward), max(reward), bool_or(reward <> floor(reward)),
            count(*) FILTER (count = 0), count(*) FILTER (count = 0 AND reward <> 0),
            count(*) FILTER (count > 0 AND reward > count)"""
        for role in ("nonzero", "squares"):
            figures += f", sum({role})" if role in table.cells else ", NULL"
    groups = table.execute(
        f"""SELECT flags, arm, count(*), {figures} FROM {parser.relation}
            GROUP BY arm, flags ORDER BY arm, flags"""
    )
    arms = [_Arm(*figures) for flags, *figures in groups if flags != SKIPPED]
    flags = int(np.bitwise_or.reduce([0, *(group[0] for group in groups)]))
    return Scan(arms, sum(arm.rows for arm in arms), {"arm": [arm.cell for arm in arms]}, flags)


def _check_rates(parser: Parser, arms: list[_Arm], unit: str) -> None:
    """Report rewards that were read as rates, and doubt those that were not but look like it.

    A workbook shows 4% for a cell that holds 0.04, and its parser does not tell. So there, such a
    column is refused.
    """
    table = parser.table
    column = table.columns["reward"]
    if table.format == "workbook" and unit != "%":
        ((look_like_rates,),) = table.execute(
            f"""SELECT max(count) > 1 AND bool_or(reward_value <> floor(reward_value))
                    AND (max(reward_value) <= 1 OR $named_so)
                FROM {parser.values()} WHERE NOT skipped""",
            named_so=not parser.names_per_cent and bool(_NAME_OF_A_RATE.search(column)),
        )
        if look_like_rates:
            raise ValueError(
                f"the column {column!r} seems to hold rates, and a workbook does not tell whether "
                "they are percentages: name a column of totals, or save the sheet as CSV"
            )
    if unit == "%" or parser.names_per_cent:
        text = f"took the percentages in {column!r} for rates, and multiplied each by its count"
        table.notes.append(Note(text))
    elif (
        any(arm.has_fractions for arm in arms)
        and any(arm.trials > arm.rows for arm in arms)
        and (max(arm.largest for arm in arms) <= 1 or _NAME_OF_A_RATE.search(column))
    ):
        text = f"added up {column!r} as totals, but it seems to hold rates: name a column of totals"
        table.notes.append(Note(text))


def _note_late_rewards(parser: Parser, arms: list[_Arm], are_successes: bool) -> None:
    rows, condition = sum(arm.uncounted_rows for arm in arms), "count = 0 AND reward <> 0"
    if are_successes:
        rows, condition = rows + sum(arm.excess_rows for arm in arms), "reward > count"
    if rows and (first := parser.first_row(f"NOT skipped AND ({condition})")):
        text = f"kept {counted(rows, 'row')} with a reward above the count, first in {first}"
        parser.table.notes.append(Note(text.rstrip(",")))


def _rows_to_blame(parser: Parser, arms: list[_Arm], successes: bool) -> dict[int | str, str]:
    """For each arm with a row whose reward its count cannot explain, what to say of the first."""
    if not any(arm.uncounted_rows or (successes and arm.excess_rows) for arm in arms):
        return {}
    condition, problem = "count = 0 AND reward <> 0", "has a reward of {reward} but a count of 0"
    if successes:
        condition, problem = "reward > count", "has more successes ({reward}) than trials ({count})"
    convert = parser.request.options.arm_type
    return {
        convert(row.texts["arm"]): row.sentence(f"{problem}, and so has its arm over all its rows")
        for row in parser.first_rows_by_arm(f"NOT skipped AND {condition}")
    }


def _doubt_a_row_of_sums(table: Table, arms: list[_Arm]) -> None:
    """Note a row that, with no label, holds half of every column's total."""
    if all(2 * arm.largest == arm.total for arm in arms) and any(
        arm.rows > 2 and arm.largest > 1 for arm in arms
    ):
        text = "each column's largest cell is the sum of its others: remove any row of totals"
        table.notes.append(Note(text))
