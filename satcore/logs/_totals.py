"""Each arm's count and total reward, in memory that does not grow with the rows."""

from functools import partial
from typing import NamedTuple, overload

import numpy as np

from satcore.bandits._policy import ArmT
from satcore.bandits._totals import Totals
from satcore.logs._reading.cells import Decimal
from satcore.logs._reading.names import merge_spellings, tidy
from satcore.logs._reading.parser import Options, Parser, Problems, Scan, parse
from satcore.logs._reading.table import Field
from satcore.logs._source import Source, title

_NAMES_OF_A_TOTAL = {"total", "totals", "grand total", "sum"}
_COUNT_PROBLEMS = {
    "count < 0 OR count <> floor(count)": "has a negative or fractional count: {count}",
    "count = 0 AND reward <> 0": "has a reward of {reward} but a count of 0",
}


@overload
def read_totals(
    source: Source,
    *,
    arm: str,
    count: str | None = None,
    reward: str,
    encoding: str = "utf-8",
    decimal: Decimal | None = None,
) -> Totals[str]: ...
@overload
def read_totals(
    source: Source,
    *,
    arm: str,
    count: str | None = None,
    reward: str,
    arm_type: type[ArmT],
    encoding: str = "utf-8",
    decimal: Decimal | None = None,
) -> Totals[ArmT]: ...
def read_totals(
    source: Source,
    *,
    arm: str,
    count: str | None = None,
    reward: str,
    arm_type: type = str,
    encoding: str = "utf-8",
    decimal: Decimal | None = None,
) -> Totals[int | str]:
    """Add up a source's rows by arm. Needs `satcore[data]`.

    Args:
        source: A CSV, Parquet or JSON Lines file, perhaps gzipped; a glob or a list of such files;
            or a pandas, Polars or Arrow frame.
        arm: The column that names the arm. Names stay as typed, so 007 and 7 stay apart.
        count: The column of each row's number of observations. Without one, a row counts once.
        reward: The column of each row's total reward.
        arm_type: `int` gives integer arms, and refuses any other name.
        encoding: The files' encoding.
        decimal: "." or ",". Needed only where a file leaves it open, as 1,234 may.
    """
    return add_up(source, arm, count, reward, Options(arm_type, encoding, decimal))[0]


def add_up(
    source: Source,
    arm: str,
    count: str | None,
    reward: str,
    options: Options,
    *,
    successes: bool = False,
) -> tuple[Totals[int | str], int]:
    """The totals, and how many rows have a count of 0. `successes` lie between 0 and the count."""
    from satcore.logs._reading.sources import connected, read_each

    fields = {"arm": Field(arm, "name")}
    if count is not None:
        fields["count"] = Field(count, "number")
    fields["reward"] = Field(reward, "number")
    problems: Problems = {
        "count": _COUNT_PROBLEMS,
        "reward": _success_problems(count is not None) if successes else {},
    }
    with connected() as connection:
        read = partial(parse, fields=fields, problems=problems, options=options, scan=_group)
        parts = read_each(connection, source, fields, options.encoding, read)
    groups = [group for part in parts for group in part if group.arm]
    if not groups:
        raise ValueError(f"{title(source)}: {'there are no rows' if parts else 'it is empty'}")
    names, counts, sums, empty_rows = zip(*groups, strict=True)
    arms, places = merge_spellings([options.arm_type(name) for name in names])
    totals = Totals(
        arms, *(np.bincount(places, each).astype(np.float64) for each in (counts, sums))
    )
    _refuse_a_row_of_totals(totals, title(source))
    return totals, sum(empty_rows)


def _success_problems(counted: bool) -> dict[str, str]:
    trials, shown = ("count", "{count}") if counted else ("1", "1, as no count column is named")
    return {
        f"reward > {trials}": f"has more successes ({{reward}}) than trials ({shown})",
        "reward < 0": "has a negative number of successes ({reward})",
    }


class _Group(NamedTuple):
    arm: str
    trials: float
    total: float
    empty_rows: int


def _group(parser: Parser) -> Scan[list[_Group]]:
    table = parser.table
    counts = "sum(count), count_if(count = 0)" if "count" in table.cells else "count(*), 0"
    rows = table.execute(
        f"""SELECT arm::VARCHAR, {counts}, sum(reward), bit_or(flags)
            FROM {parser.relation} GROUP BY arm"""
    )
    groups = [
        _Group(tidy(arm, table.delimiter is not None), trials, total, empty_rows)
        for arm, trials, empty_rows, total, _ in rows
    ]
    flags = int(np.bitwise_or.reduce([0, *(row[-1] for row in rows)]))
    return Scan(groups, [row[0] for row in rows], flags)


def _refuse_a_row_of_totals(totals: Totals[int | str], source: str) -> None:
    everything = totals.counts.sum(), totals.sums.sum()
    for arm, count, total in zip(totals.arms, totals.counts, totals.sums, strict=True):
        named_so = str(arm).rstrip(":").casefold() in _NAMES_OF_A_TOTAL
        if named_so and count and np.allclose((2 * count, 2 * total), everything):
            raise ValueError(
                f"{source}: the arm {arm!r} is the sum of all the others: remove that row"
            )
