"""The checks of a table whose rows each have a count, which only whole arms can pass or fail."""

import re

from satcore._text import words_in
from satcore.logs._reading.notes import Note, counted
from satcore.logs._reading.parser import Parser
from satcore.logs._reading.sums import Arm

_NAME_OF_A_RATE = re.compile(r"\b(rate|ratio|ctr|cvr|avg|average|mean)\b")
_FEW_SUCCESSES, _SMALL_SHARE = 5, 0.01  # that blank cells could hide, and not matter


def check_rates(parser: Parser, arms: list[Arm], unit: str) -> bool:
    """Tell whether the rewards were read as rates, and refuse totals that look like rates."""
    table, stated = parser.table, parser.request.options.reward_unit
    column = table.columns["reward"]
    if stated is not None:
        return stated != "total" or unit == "%"
    words, has_fractions = words_in(column), any(arm.has_fractions for arm in arms)
    are_small = has_fractions and max(arm.largest for arm in arms) <= 1
    if parser.names_per_cent and unit != "%" and table.format == "workbook":
        # A workbook shows 4% for a cell that holds 0.04, and its parser does not tell.
        ((is_in_doubt,),) = table.execute(
            f"""SELECT max(reward_value) > 0 AND max(reward_value) <= 1
                FROM {parser.values()} WHERE NOT skipped"""
        )
    elif unit == "%" or parser.names_per_cent:
        is_in_doubt = False
    else:
        is_named_so = _NAME_OF_A_RATE.search(words) or (has_fractions and "per" in words.split())
        is_in_doubt = (are_small or is_named_so) and any(arm.trials > arm.rows for arm in arms)
    if is_in_doubt:
        raise ValueError(
            f"the column {column!r} seems to hold rates: set the reward_unit option to 'rate' if "
            "0.04 means 4%, to 'percent' if 4 does, or to 'total' if these are totals"
        )
    if are_rates := unit == "%" or parser.names_per_cent:
        text = f"took the percentages in {column!r} for rates, and multiplied each by its count"
        table.notes.append(Note(text))
    return are_rates


def check_blanks(parser: Parser, arms: list[Arm]) -> None:
    """Refuse blank rewards, unless they are so few that 0 cannot be far wrong.

    Many exports leave a 0 blank, but a blank may also be a figure that was not measured. In a
    workbook it may be an error such as #N/A, which its parser gives as a blank.
    """
    trials, blank = sum(arm.trials for arm in arms), sum(arm.blank_trials for arm in arms)
    if not blank or parser.request.options.missing is not None:
        return
    pooled = sum(arm.total for arm in arms) / max(trials - blank, 1)
    could_matter = any(
        arm.blank_trials * max(pooled, arm.total / max(arm.trials - arm.blank_trials, 1))
        > max(_FEW_SUCCESSES, _SMALL_SHARE * arm.total)
        for arm in arms
    )
    is_workbook = parser.table.format == "workbook"
    if (could_matter or is_workbook) and (
        row := parser.first_row("NOT skipped AND reward_blank AND count > 0")
    ):
        cause = " or an error such as #N/A" if is_workbook else ""
        raise ValueError(row.sentence(f"has a blank reward{cause}: {parser.MISSING_REWARD}"))


def note_late_rewards(parser: Parser, arms: list[Arm], are_successes: bool) -> None:
    rows, condition = sum(arm.uncounted_rows for arm in arms), "count = 0 AND reward <> 0"
    if are_successes:
        rows, condition = rows + sum(arm.excess_rows for arm in arms), "reward > count"
    if rows and (first := parser.first_row(f"NOT skipped AND ({condition})")):
        text = f"kept {counted(rows, 'row')} with a reward above the count, first in {first}"
        parser.table.notes.append(Note(text.rstrip(",")))


def rows_to_blame(parser: Parser, arms: list[Arm], successes: bool) -> dict[int | str, str]:
    """Describe each arm's first row whose reward is more than its count allows."""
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
