"""A source's tables added up into the totals of each of its tests."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._stats.families import Floats
from satcore._text import words_in
from satcore.bandits._breakdown import Breakdown, Cells, Places
from satcore.bandits._totals import Totals, with_breakdown
from satcore.logs._reading import breakdowns, counted_rows
from satcore.logs._reading.breakdowns import Grouped, Groups
from satcore.logs._reading.connection import connected
from satcore.logs._reading.groupings import find_groupings
from satcore.logs._reading.names import alike_notes, merge_spellings
from satcore.logs._reading.notes import Note
from satcore.logs._reading.parse import parse, refuse_mixed_units
from satcore.logs._reading.periods import names_a_period
from satcore.logs._reading.request import AUTO, Request
from satcore.logs._reading.sources import read_each
from satcore.logs._reading.sums import Arm, add_up_arms, groups_of
from satcore.logs._reading.table import Table
from satcore.logs._reading.uncounted_rows import refusal_of_period_totals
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
    """Give each arm's count and total. With `successes`, no total may exceed its count."""
    notes: list[Note] = []
    with connected() as connection:
        parts = read_each(connection, source, request, partial(_read, request, successes), notes)
        refuse_mixed_units([part.unit for part in parts])
        if not any(part.arms for part in parts):
            raise ValueError(f"{title(source)}: {'there are no rows' if parts else 'it is empty'}")
        parts = [part for part in parts if part.arms]
        tests, test_places = merge_spellings([test for part in parts for test in part.tests])
        names, name_places = merge_spellings([name for part in parts for name in part.names])
        # From here on, an arm is a name within a test, and each test's arms lie together.
        pairs = test_places.astype(np.intp) * len(names) + name_places
        pairs, places = np.unique(pairs, return_inverse=True)
        by_part = np.split(places, np.cumsum([len(part.arms) for part in parts[:-1]], dtype=int))
        tables = [
            Grouped(
                part.groups, own, np.array([(a.trials, a.total, a.squares or 0) for a in part.arms])
            )
            for part, own in zip(parts, by_part, strict=True)
        ]
        cells = {
            kind: breakdowns.joined_cells(connection, tables, kind)
            for kind in ("period", "user", "test")
        }
    if request.period == AUTO and not any(map(breakdowns.varies, cells["period"])):
        cells["period"] = breakdowns.by_table(tables)
    figures = _figures(parts, places, successes, title(source))
    edges = np.searchsorted(pairs, np.arange(len(tests) + 1) * len(names))
    found = {}
    for test, (start, end), breakdown in zip(
        tests,
        pairwise(edges),
        _breakdowns(request, parts, name_places, pairs % len(names), cells, edges),
        strict=True,
    ):
        arms = [names[place] for place in (pairs[start:end] % len(names)).tolist()]
        counts, sums, *amounts = (each[start:end] for each in figures.values())
        totals = Totals(arms, counts, sums, **dict(zip(list(figures)[2:], amounts, strict=True)))
        found[test] = with_breakdown(totals, breakdown)
    empty_rows = sum(arm.empty_rows for part in parts for arm in part.arms)
    return Sums(found, empty_rows, notes + alike_notes(names))


def _figures(parts: list[_Part], places: Places, successes: bool, source: str) -> dict[str, Floats]:
    """Add up the counts, the sums, and whichever of the amounts every table tells.

    One row may have a reward beyond its count, since a click or a sale is often booked a day after
    its view. So only an arm's totals over all the files are refused for that.
    """
    figures = {}
    for name in ("trials", "total", "nonzero", "squares"):
        if None not in (column := [getattr(arm, name) for part in parts for arm in part.arms]):
            figures[name] = np.bincount(places, column).astype(np.float64)
    counts, sums = figures["trials"], figures["total"]
    unsound = sums > counts * (1 + 1e-12) if successes else (counts == 0) & (sums != 0)
    faults = (part.faults.get(name) for part in parts for name in part.names)
    for fault in compress(faults, unsound[places]):
        if fault is not None:
            raise ValueError(f"{source}: {fault}")
    if successes:
        np.minimum(sums, counts, out=sums)  # 100% of a count may be rounded to just above it
    return figures


def _breakdowns(
    request: Request,
    parts: list[_Part],
    spelled: NDArray[np.int32],
    names: Places,
    cells: dict[str, list[Cells]],
    edges: Places,
) -> Iterator[Breakdown]:
    """Give each test's breakdown.

    `spelled` has the name of each arm of the parts, and `names` that of each arm of the tests, as
    places. `edges` has the place of each test's first arm, and the end.
    """
    ranks = np.full(spelled.max() + 1, np.inf)
    np.minimum.at(ranks, spelled, [(i << 40) + r for i, p in enumerate(parts) for r in p.ranks])
    refusals = [*map(breakdowns.refusal_to_pool, cells["test"]), *(part.refusal for part in parts)]
    common = Breakdown(
        reward=request.fields["reward"].column,
        has_amounts=any(part.has_amounts for part in parts),
        refusal=max(refusals, key=bool),
    )
    periods, users = (
        [breakdowns.by_test(c, edges) for c in cells[kind]] for kind in ("period", "user")
    )
    for test, (start, end) in enumerate(pairwise(edges)):
        dated, refusal = [each[test] for each in periods], common.refusal
        if request.period == AUTO:
            dated = list(filter(breakdowns.varies, dated))
        if request.period == AUTO and "count" in request.fields:
            # A row may have a date of its arm's own, such as when the arm was made.
            dated = [c for c in dated if len(c.arms) > end - start or names_a_period(c.column)]
            refusal = max([refusal, *map(breakdowns.refusal_of_running_totals, dated)], key=bool)
        if "count" not in request.fields and not request.arm_columns:
            refusal = max([refusal, *map(refusal_of_period_totals, dated)], key=bool)
        yield common._replace(
            first_arm=int(ranks[names[start:end]].argmin()),
            periods=tuple(dated),
            users=tuple(each[test] for each in users),
            refusal=refusal,
        )


def _read(request: Request, successes: bool, table: Table) -> _Part:
    found = find_groupings(table, request)
    arms, parser, unit = parse(table, request, partial(add_up_arms, found))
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
        order = {cell: rank for rank, cell in enumerate(found.first_arms)}
        ranks = [order.get(arm.cell, len(order)) for arm in arms]
    return _Part(
        arms,
        [table.name(arm.test) for arm in arms],
        [request.options.arm_type(table.name(arm.cell)) for arm in arms],
        ranks,
        groups_of(table, found.groupings),
        unit,
        has_amounts,
        found.refusal,
        faults,
    )
