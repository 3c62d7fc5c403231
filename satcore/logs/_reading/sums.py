"""Adds up one table's rows by arm, and by period and bucket of users, in a single scan."""

from typing import NamedTuple

import numpy as np

from satcore.logs._reading.breakdowns import Groups
from satcore.logs._reading.groupings import Found, Grouping
from satcore.logs._reading.parse import Scan
from satcore.logs._reading.parser import SKIPPED, Parser
from satcore.logs._reading.table import Table


class Arm(NamedTuple):
    """The rows of one table that spell an arm, and their test, in the same way."""

    test: str
    cell: str
    rows: int
    trials: float
    total: float
    squares: float | None  # None, like `nonzero`, if the table does not tell
    nonzero: float | None
    largest: float  # of the rewards; without a count, only a bound on it
    first_row: int  # 0 unless the table has several tests
    has_fractions: bool
    empty_rows: int  # those with a count of 0
    uncounted_rows: int  # those with a reward and a count of 0
    excess_rows: int  # those with a count, and a reward above it
    blank_trials: float  # the count of the rows whose reward is blank


def _figures(parser: Parser) -> dict[str, str]:
    """Give SQL for each figure of an `Arm` that the table has, over a group of rows."""
    cells, most = parser.table.cells, parser.request.reward_cap
    cap = None if most is None else f"{most!r}::DOUBLE"  # it holds for a sale's refund too
    figures = {"rows": "count(*)", "largest": "max(reward)"}
    if "test" in cells:
        figures["first_row"] = "min(number)"
    if "count" not in cells:
        reward = "reward" if cap is None else f"greatest(least(reward, {cap}), -{cap})"
        if cap is None:  # the squares bound the largest reward, and cost the scan nothing more
            figures["largest"] = (
                "if(sum(reward * reward) > sum(reward), sqrt(sum(reward * reward)), 1)"
            )
        return figures | {
            "trials": "count(*)",
            "total": f"sum({reward})",
            "squares": f"sum({reward} * {reward})",
            "nonzero": "count_if(reward > 0)",
        }
    return figures | {
        "trials": "sum(count)",
        "total": "sum(reward)",
        **{role: f"sum({role})" for role in ("squares", "nonzero") if role in cells},
        "has_fractions": "max(reward <> floor(reward))",
        "empty_rows": "count(*) FILTER (count = 0)",
        "uncounted_rows": "count(*) FILTER (count = 0 AND reward <> 0)",
        "excess_rows": "count(*) FILTER (count > 0 AND reward > count)",
        "blank_trials": "coalesce(sum(count) FILTER (is_blank), 0)",
    }


def add_up_arms(found: Found, parser: Parser) -> Scan[list[Arm]]:
    """Scan a table into the temporary table `cells`, and give the arms that those add up to."""
    table, figures, groupings = parser.table, _figures(parser), found.groupings
    keys = {f"key{i}": each.key for i, each in enumerate(groupings)}
    further, test, arm_keys = keys | {"is_blank": "reward_blank"}, "''", "arm, flags"
    if "test" in table.cells:
        further["number"], test, arm_keys = "number", "test", "test, arm, flags"
    sets, group = f"({arm_keys})", "0 AS which"
    if keys:
        sets = ", ".join(f"({arm_keys}, {key})" for key in keys)
        which = " ".join(f"WHEN grouping({key}) = 0 THEN {i}" for i, key in enumerate(keys))
        texts = ", ".join(f"{key}::TEXT" for key in keys)
        group = f"CASE {which} END AS which, coalesce({texts}, '') AS key"
    table.execute(
        f"""CREATE OR REPLACE TEMP TABLE cells AS
            SELECT {test} AS test, arm, flags, {group},
                {", ".join(f'{sql} AS "{name}"' for name, sql in figures.items())}
            FROM {parser.relation_with(further)} GROUP BY GROUPING SETS ({sets})""",
        **found.parameters,
    )
    joins = {"largest": "max", "has_fractions": "max", "first_row": "min"}
    absent = {"squares": "NULL", "nonzero": "NULL"}
    columns = ", ".join(
        f'coalesce({joins.get(name, "sum")}("{name}"), 0)'
        if name in figures
        else absent.get(name, "0")
        for name in Arm._fields[2:]
    )
    ((flags,),) = table.execute("SELECT coalesce(bit_or(flags), 0) FROM cells")
    rows_of_arms = table.execute(
        f"""SELECT test, arm, {columns} FROM cells WHERE which = 0 AND flags <> {SKIPPED}
            GROUP BY test, arm ORDER BY test, arm"""
    )
    arms = list(map(Arm._make, rows_of_arms))
    tallies: dict[str, tuple[float, float, float]] = {}
    for arm in arms:
        rows, trials, total = tallies.get(arm.cell, (0, 0, 0))
        tallies[arm.cell] = rows + arm.rows, trials + arm.trials, total + arm.total
    names = {"arm": list(tallies), "test": [arm.test for arm in arms]}
    return Scan(arms, names, flags, tallies, max((arm.largest for arm in arms), default=0))


def groups_of(table: Table, groupings: list[Grouping]) -> list[Groups]:
    """Fetch the cells of the last scan. Their arms are places in the list that it gave."""
    squares = "squares" if "squares" in table.cells or "count" not in table.cells else "0"
    groups = []
    for which, grouping in enumerate(groupings):
        found = table.fetch(
            f"""SELECT key, dense_rank() OVER (ORDER BY test, arm) - 1 AS place,
                    trials::DOUBLE AS trials, total, {squares}::DOUBLE AS squares
                FROM cells WHERE which = {which} AND flags <> {SKIPPED} ORDER BY key, place"""
        )
        figures = np.column_stack([found[name] for name in ("trials", "total", "squares")])
        groups.append(Groups(grouping, found["key"], found["place"].astype(np.intp), figures))
    return groups
