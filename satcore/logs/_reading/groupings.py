"""Chooses the ways in which a table's rows are grouped: by period, by user and by test."""

import re
from typing import Literal, NamedTuple

from satcore.bandits._breakdown import EACH_ROW
from satcore.logs._reading import users
from satcore.logs._reading.blank_periods import filled_down, refusal_of_blanks
from satcore.logs._reading.notes import Note, listed
from satcore.logs._reading.periods import (
    find_partly_blank,
    find_periods,
    names_a_period,
    period_key,
)
from satcore.logs._reading.request import AUTO, Request
from satcore.logs._reading.samples import Column, Sample
from satcore.logs._reading.table import Table
from satcore.logs._reading.uncounted_rows import refusal_of_unnamed_count

_MOST_ARMS = 100  # of a table longer than the sample, since each has every period and bucket
_MOST_CANDIDATES = 4
_BUCKETS_OF_A_LOG = 1 << 20  # Users who share one count as one, which biases no variance.
_TEST = re.compile(rf"(.+ )?(test|experiment|exp) ?{users.ID}|(ab )?test|experiment")


class Grouping(NamedTuple):
    """A way to group a table's rows."""

    kind: Literal["period", "user", "test"]
    column: str
    key: str  # SQL for a row's group
    step: int = 0  # the seconds in a period, or 0 if its key is a label


class Found(NamedTuple):
    groupings: list[Grouping]
    parameters: dict[str, object]  # of their keys
    first_arms: list[str | None]  # the sample's cells of arms, in the order in which they come
    refusal: str  # why a verdict needs more than these groupings, or ""


def find_groupings(table: Table, request: Request) -> Found:
    """Give the groupings that the request names, and elsewhere those that could be meant."""
    is_searched = (request.period, request.user) != (None, None)
    sample = Sample.of(table, table.others if is_searched else {})
    named = _named_positions(table, request, sample)
    first_arms = list(dict.fromkeys(sample.arms))
    if not sample.arms:
        return Found([], {}, [], "")
    free = {i: column for i, column in sample.columns.items() if i not in named.values()}
    periods: list[Column] = []
    of_blanks = ""
    if request.period is not None:
        own = None if request.period == AUTO else sample.columns[named[request.period]]
        periods, of_blanks = _find_periods(table, free, own, sample)
    people = _find_users(table, free, periods, sample) if request.user == AUTO else []

    refusal, is_wide = "", not sample.is_whole and len(first_arms) > _MOST_ARMS
    guesses = (periods if request.period == AUTO else []) + people
    if (is_wide and guesses) or max(len(periods), len(people)) > _MOST_CANDIDATES:
        refusal = (
            f"the columns {listed([each.name for each in guesses])} could be periods or "
            f"users, and there are too many {'arms' if is_wide else 'such columns'} to try each: "
            "set the period and user options"
        )
        periods, people = [each for each in periods if each not in guesses], []
    people += [sample.columns[named[request.user]]] if request.user in named else []
    refusal = refusal or of_blanks
    if request.period is not None and not (people or request.arm_columns):
        refusal = refusal_of_unnamed_count(list(free.values()), sample) or refusal
    groupings = [Grouping("period", c.name, *period_key(c, sample.is_whole)) for c in periods]
    parameters: dict[str, object] = {}
    for i, column in enumerate(people):
        key, parameters[f"no_one{i}"] = users.user_key(column, sample, f"no_one{i}")
        groupings.append(Grouping("user", column.name, key))
    if (
        request.user == AUTO
        and not (people or is_wide)
        and users.rows_may_be_users(periods, sample)
    ):
        groupings.append(Grouping("user", EACH_ROW, users.bucket_of("number")))
    groupings += [
        Grouping("test", column.name, column.cell.text)
        for column in (() if "test" in table.cells else free.values())
        if _TEST.fullmatch(column.words) and 0 < len(column.distinct) < 0.9 * len(sample.arms)
    ]
    return Found(groupings, parameters, first_arms, refusal)


def user_of_each_row(table: Table, request: Request) -> tuple[str, dict[str, object]] | None:
    """Give SQL for a number for each row's user, with its parameters, if the table tells them.

    A column holds users if it is named for them, or else if its values keep their arm. Of several
    such columns, the one with the largest units is the safe choice.
    """
    named = set(map(table.header.position, request.grouping_columns))
    cells = {i: cell for i, cell in table.others.items() if i in named or request.user == AUTO}
    if not (cells or named):
        return None
    sample = Sample.of(table, cells)
    free = list(sample.columns.values())
    columns = [sample.columns[i] for i in _named_positions(table, request, sample).values()]
    columns = columns or users.named_users(free, sample)
    if not columns and (columns := users.keeping_their_arm(free, sample)):
        periods = find_periods(columns, sample)  # An arm is also kept for the length of a batch.
        columns = [each for each in columns if each not in periods]
    if not columns:
        return None
    full = [each for each in columns if each.is_full]
    fullest = max(columns, key=lambda each: len(each.filled))
    column = min(full, key=lambda each: len(each.distinct), default=fullest)
    key, placeholders = users.user_key(column, sample, "no_one", _BUCKETS_OF_A_LOG)
    return key, {"no_one": placeholders}


def _named_positions(table: Table, request: Request, sample: Sample) -> dict[str, int]:
    """Find the columns that were named as the period or the user, and check that they can be."""
    named = {name: table.header.position(name) for name in request.grouping_columns}
    for name, position in named.items():
        if position not in sample.columns:
            raise ValueError(
                f"the column {name!r} is in use, so it cannot be the period or the user"
            )
        if sample.arms and sample.is_whole and not sample.columns[position].distinct:
            raise ValueError(
                f"the column {name!r} is blank, so it cannot be the period or the user"
            )
    return named


def _find_periods(
    table: Table, free: dict[int, Column], named: Column | None, sample: Sample
) -> tuple[list[Column], str]:
    """Give the periods, and why a verdict is refused if blank cells hide them."""
    cells = {each.cell for each in sample.columns.values()}
    columns = [filled_down(each, sample) for each in ([named] if named else free.values())]
    if named:
        periods, unfit = columns, [each for each in columns if not each.is_full]
    else:
        periods = find_periods(columns, sample)
        if any(each.cell in cells and len(each.distinct) > 1 for each in periods):
            periods = [each for each in periods if each.cell in cells or names_a_period(each.name)]
        has_varied = any(len(each.distinct) > 1 for each in periods)
        unfit = [] if has_varied else find_partly_blank(columns, sample)
    table.notes.extend(
        Note(f"took each blank in {each.name!r} for the period above it")
        for each in periods
        if each.cell not in cells
    )
    return periods, refusal_of_blanks(unfit[0], sample) if unfit else ""


def _find_users(
    table: Table, free: dict[int, Column], periods: list[Column], sample: Sample
) -> list[Column]:
    """Find the users. If the sample has one arm only, it cannot tell which values stick to arms."""
    columns = list(free.values())
    names = {each.name for each in periods}  # a period whose blanks were filled is a copy
    periods = [each for each in columns if each.name in names]
    has_one_arm = sample.arms.count(sample.arms[-1]) > 0.99 * len(sample.arms)
    if sample.is_whole or not has_one_arm or users.named_users(columns, sample):
        return users.find_users(columns, periods, sample)
    varied = users.with_many_values([each for each in columns if each not in periods], sample)
    cells = {i: column.cell for i, column in free.items() if column in varied}
    if not cells:
        return []
    wider = Sample.of(table, cells, of_two_arms=True)
    found = users.find_users(list(wider.columns.values()), [], wider)
    return [free[i] for i, column in wider.columns.items() if column in found]
