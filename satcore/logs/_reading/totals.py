"""A source's tables added up into the totals of each of its tests."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np

from satcore._text import words_in
from satcore.bandits._breakdown import Breakdown, Cells, Floats, Places
from satcore.bandits._totals import Totals, with_breakdown
from satcore.logs._reading import counted_rows
from satcore.logs._reading.breakdowns import Grouped, Groups, joined_cells
from satcore.logs._reading.connection import connected
from satcore.logs._reading.groupings import find_groupings
from satcore.logs._reading.names import alike_notes, merge_spellings
from satcore.logs._reading.notes import Note
from satcore.logs._reading.parse import parse, refuse_mixed_units
from satcore.logs._reading.request import AUTO, Request
from satcore.logs._reading.sources import read_each
from satcore.logs._reading.sums import Arm, add_up_arms, groups_of
from satcore.logs._reading.table import Table
from satcore.logs._source import title

_NAME_OF_MONEY = re.compile(r"\b(revenue|gmv|amount|value|spend|spent|costs?|profit|income)\b")


class Sums(NamedTuple):
    """What a source adds up to."""

    tests: dict[str, Totals[int | str]]  # without a column of tests, there is one, named ""
    empty_rows: int  # those with a count of 0
    notes: list[Note]

    @property
    def totals(self) -> Totals[int | str]:
        return self.tests[""]


class _Part(NamedTuple):
    """One table's arms. The lists have an entry for each."""

    arms: list[Arm]
    tests: list[str]
    names: list[int | str]
    ranks: list[int]  # in the order in which the arms first come
    groups: list[Groups]
    unit: str
    has_amounts: bool
    refusal: str
    faults: dict[int | str, str]  # a row to blame for each arm that this table may make unsound


def add_up(source: object, request: Request, successes: bool) -> Sums:
    """Give each arm's count and total. With `successes`, a total must lie between 0 and the count.

    One row may have a reward beyond its count, since a click or a sale is often booked a day after
    its view. So only an arm's totals over all the files are refused for that.
    """
    notes: list[Note] = []
    with connected() as connection:
        parts = read_each(connection, source, request, partial(_read, request, successes), notes)
        refuse_mixed_units([part.unit for part in parts])
        arms = [arm for part in parts for arm in part.arms]
        if not arms:
            raise ValueError(f"{title(source)}: {'there are no rows' if parts else 'it is empty'}")
        tests, test_places = merge_spellings([test for part in parts for test in part.tests])
        names, name_places = merge_spellings([name for part in parts for name in part.names])
        # From here on, an arm is a name within a test, and each test's arms lie together.
        pairs = test_places.astype(np.intp) * len(names) + name_places
        pairs, places = np.unique(pairs, return_inverse=True)
        figures = np.array([(arm.trials, arm.total, arm.squares or 0) for arm in arms], float)
        ends = np.cumsum([len(part.arms) for part in parts])
        split = zip(parts, np.split(places, ends), np.split(figures, ends), strict=False)
        tables = [Grouped(part.groups, own, rows) for part, own, rows in split if part.arms]
        periods, users, pooled = (
            joined_cells(connection, tables, kind) for kind in ("period", "user", "test")
        )
    notes += alike_notes(names)
    counts, sums = (np.bincount(places, column).astype(float) for column in figures.T[:2])
    unsound = sums > counts * (1 + 1e-12) if successes else (counts == 0) & (sums != 0)
    for part, own in zip(parts, np.split(places, ends), strict=False):
        for name, place in zip(part.names, own, strict=True) if part.faults else ():
            if unsound[place] and name in part.faults:
                raise ValueError(f"{title(source)}: {part.faults[name]}")
    if successes:
        sums = np.minimum(sums, counts)  # 100% of a count may be rounded to just above it
    nonzero, squares = (
        None if None in column else np.bincount(places, np.array(column, float))
        for column in ([arm.nonzero for arm in arms], [arm.squares for arm in arms])
    )
    ranks = np.full(len(pairs), np.inf)
    in_parts = [(i << 40) + rank for i, part in enumerate(parts) for rank in part.ranks]
    np.minimum.at(ranks, places, in_parts)
    common = Breakdown(
        reward=request.fields["reward"].column,
        has_amounts=any(part.has_amounts for part in parts),
        refusal=max([*map(_refusal_to_pool, pooled), *(part.refusal for part in parts)], key=bool),
    )
    edges = np.searchsorted(pairs, np.arange(len(tests) + 1) * len(names))
    # A count's row may have a date of its arm's own, such as when the arm was made.
    skips_lone_dates = request.period == AUTO and "count" in request.fields
    periods_by_test, users_by_test = (
        [_by_test(c, edges) for c in each] for each in (periods, users)
    )
    found = {}
    for i, test in enumerate(tests):
        own = slice(edges[i], edges[i + 1])
        amounts = (None if each is None else each[own] for each in (nonzero, squares))
        own_names = [names[place] for place in (pairs[own] % len(names)).tolist()]
        dated = [each[i] for each in periods_by_test]
        breakdown = common._replace(
            first_arm=int(ranks[own].argmin()),
            periods=tuple(c for c in dated if len(c.arms) > len(own_names) * skips_lone_dates),
            users=tuple(each[i] for each in users_by_test),
        )
        found[test] = with_breakdown(Totals(own_names, counts[own], sums[own], *amounts), breakdown)
    return Sums(found, sum(arm.empty_rows for arm in arms), notes)


def _by_test(cells: Cells, edges: Places) -> list[Cells]:
    """Part some cells by test. `edges` has the place of each test's first arm, and the end."""
    order = np.argsort(cells.arms, kind="stable")
    bounds, parts = np.searchsorted(cells.arms[order], edges), []
    for first, start, end in zip(edges, bounds, bounds[1:], strict=False):
        own = order[start:end]
        figures: list[Floats] = [each[own] for each in (cells.counts, cells.sums, cells.squares)]
        arms = cells.arms[own] - first
        parts.append(Cells(cells.column, cells.groups[own], arms, *figures, cells.is_ordered))
    return parts


def _refusal_to_pool(cells: Cells) -> str:
    """Say why rows cannot be judged as one test, if a column names several with several arms."""
    if (tests := np.count_nonzero(np.bincount(cells.groups) > 1)) < 2:
        return ""
    return (
        f"the column {cells.column!r} names {tests:,} tests, which must not be pooled: judge each "
        "with the command's --by, or name that column as the period if they are rounds of one test"
    )


def _read(request: Request, successes: bool, table: Table) -> _Part:
    groupings, first_cells, refusal = find_groupings(table, request)
    arms, parser, unit = parse(table, request, partial(add_up_arms, groupings))
    is_money = unit not in ("", "%")
    if successes and is_money:
        raise ValueError(
            f"its rewards are amounts of money ({unit}), not numbers of successes: advise and "
            "verdict take them with --family revenue"
        )
    has_amounts, faults = is_money, {}
    if "count" in table.cells and arms:
        are_rates = counted_rows.check_rates(parser, arms, unit)
        counted_rows.check_blanks(parser, arms)
        has_amounts |= bool(
            any(arm.total > arm.trials or (arm.has_fractions and not are_rates) for arm in arms)
            or _NAME_OF_MONEY.search(words_in(table.columns["reward"]))
        )
        counted_rows.note_late_rewards(parser, arms, successes or not has_amounts)
        faults = counted_rows.rows_to_blame(parser, arms, successes)
    ranks = [arm.first_row for arm in arms]
    if "test" not in table.cells:
        order = {cell: rank for rank, cell in enumerate(first_cells)}
        ranks = [order.get(arm.cell, len(order)) for arm in arms]
    return _Part(
        arms,
        [table.name(arm.test) for arm in arms],
        [request.options.arm_type(table.name(arm.cell)) for arm in arms],
        ranks,
        groups_of(table, groupings),
        unit,
        has_amounts,
        refusal,
        faults,
    )
