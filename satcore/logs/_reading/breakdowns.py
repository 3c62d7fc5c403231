"""Joins the tables' groups of rows into the cells that a verdict takes, if it can."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._stats.families import Floats
from satcore.bandits._breakdown import NO_USER, Cells, Places
from satcore.logs._reading.cell import Cell, with_steps
from satcore.logs._reading.connection import Connection
from satcore.logs._reading.groupings import Grouping
from satcore.logs._reading.header import fold
from satcore.logs._reading.times import time_steps

_CUT_ISO, _MIDNIGHT = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:]{2,7}"), "0000-00-00 00:00:00"
_NEARLY_ALL = 0.95


class Groups(NamedTuple):
    """One table's figures for each arm in each group of one grouping."""

    grouping: Grouping
    keys: NDArray[Any]  # each cell's group, as text
    arms: Places  # each cell's arm, as a place in the table's list
    figures: Floats  # a row of the count, the sum and the squares for each cell


class Grouped(NamedTuple):
    """One table's groups under each of its groupings."""

    groups: list[Groups]
    places: Places  # of its arms, among those of the whole source
    figures: Floats  # of its arms


def joined_cells(connection: Connection, tables: Sequence[Grouped], kind: str) -> list[Cells]:
    """Give the cells of each column of that kind. A table without it is one group of unknowns."""
    owns = [
        {fold(each.grouping.column): each for each in table.groups if each.grouping.kind == kind}
        for table in tables
    ]
    joined = []
    for column, first in {name: each for own in owns for name, each in own.items()}.items():
        keys: list[str] = []
        arms, figures, step = [], [], 0
        for table, own in zip(tables, owns, strict=True):
            if groups := own.get(column):
                step = max(step, groups.grouping.step)
            keys += groups.keys.tolist() if groups else [""] * len(table.places)
            arms.append(table.places[groups.arms] if groups else table.places)
            figures.append((groups or table).figures)
        places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
        if kind == "user":
            numbers, is_ordered = np.array([int(key or NO_USER) for key in places]), False
        else:
            numbers, is_ordered = _in_order(connection, list(places), step)
        numbers = numbers[[places[key] for key in keys]]
        counts, sums, squares = np.concatenate(figures).T
        name = first.grouping.column
        cells = Cells(name, numbers, np.concatenate(arms), counts, sums, squares, is_ordered)
        joined.append(cells.regrouped(numbers))
    return joined


def by_table(tables: Sequence[Grouped]) -> list[Cells]:
    """Give the files as the periods, if there are several and each has several arms."""
    if len(tables) < 2 or any(len(table.places) < 2 for table in tables):
        return []
    groups = np.repeat(np.arange(len(tables)), [len(table.places) for table in tables])
    arms = np.concatenate([table.places for table in tables])
    counts, sums, squares = np.concatenate([table.figures for table in tables]).T
    return [Cells("file", groups, arms, counts, sums, squares, is_ordered=True).regrouped(groups)]


def _in_order(connection: Connection, keys: list[str], step: int) -> tuple[Places, bool]:
    """Number some periods in order of time, and tell whether they have such an order.

    Only their order matters. So the day and the month go in whichever way reads more of the keys,
    or else puts them closer together. Tables may have cut their times to different steps.
    """
    texts = [key + _MIDNIGHT[len(key) :] if _CUT_ISO.fullmatch(key) else key for key in keys]
    connection.register("periods", {"key": np.array(texts, object)})
    orders = {"month_first": False, "day_first": True}
    steps: dict[str, str] = {}
    for name, dayfirst in orders.items():
        steps |= time_steps(name, Cell("key"), dayfirst, None)
    values = ", ".join(f"coalesce({name}_value / 1e6, 'NaN')" for name in orders)
    found = connection.execute(f"SELECT {values} FROM {with_steps('periods', steps)}").fetchall()

    def doubt(times: Floats) -> tuple[int, float]:
        known = times[~np.isnan(times)]
        return -len(known), float(np.ptp(known)) if len(known) else 0.0

    times = min(np.array(found, np.float64).T, key=doubt)
    if np.isnan(times).sum() > 1 + (1 - _NEARLY_ALL) * len(keys) or np.isnan(times).all():
        return np.arange(len(keys)), False
    return np.unique(times // step if step else times, return_inverse=True)[1], True


def varies(cells: Cells) -> bool:
    return bool(np.ptp(cells.groups))


def refusal_of_running_totals(periods: Cells) -> str:
    """Say why rows cannot be added up, if every arm's figures rise as running totals do."""
    for arm in np.unique(periods.arms):
        counts, sums = (each[periods.arms == arm] for each in (periods.counts, periods.sums))
        rises = (np.diff(counts) > 0).all() and (np.diff(sums) >= 0).all()
        if not (rises and len(counts) > 3 and counts[-1] >= max(len(counts) / 2, 3) * counts[0]):
            return ""
    return (
        f"every arm's figures rise with each {periods.column!r}, as running totals do: keep only "
        "the last row of each arm or, if each row has only its own views, name that column as the "
        "period"
    )


def by_test(cells: Cells, edges: Places) -> list[Cells]:
    """Part some cells by test, and number the arms within each."""
    order = np.argsort(cells.arms, kind="stable")
    bounds, parts = np.searchsorted(cells.arms[order], edges), []
    for first, start, end in zip(edges, bounds, bounds[1:], strict=False):
        own = order[start:end]
        figures = cells.counts[own], cells.sums[own], cells.squares[own]
        arms = cells.arms[own] - first
        parts.append(Cells(cells.column, cells.groups[own], arms, *figures, cells.is_ordered))
    return parts


def refusal_to_pool(cells: Cells) -> str:
    """Say why rows cannot be judged as one test, if a column names several with several arms."""
    if (tests := np.count_nonzero(np.bincount(cells.groups) > 1)) < 2:
        return ""
    return (
        f"the column {cells.column!r} names {tests:,} tests, which must not be pooled: judge each "
        "with the command's --by, or name that column as the period if they are rounds of one test"
    )
