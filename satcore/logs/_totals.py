"""Each arm's count and total reward, from a file."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, get_args, overload

import numpy as np

from satcore import _checks as check
from satcore._state import FilePath
from satcore.bandits._policy import ArmT
from satcore.bandits._totals import Totals
from satcore.logs._numbers import Decimal, casts_doubt, number

if TYPE_CHECKING:
    from satcore.logs._table import Table

_NAMES_OF_A_TOTAL = {"total", "totals", "grand total", "sum"}


@overload
def read_totals(
    source: FilePath,
    *,
    arm: str,
    count: str | None = None,
    reward: str,
    encoding: str = "utf-8",
    decimal: Decimal | None = None,
) -> Totals[str]: ...
@overload
def read_totals(
    source: FilePath,
    *,
    arm: str,
    count: str | None = None,
    reward: str,
    arm_type: type[ArmT],
    encoding: str = "utf-8",
    decimal: Decimal | None = None,
) -> Totals[ArmT]: ...
def read_totals(
    source: FilePath,
    *,
    arm: str,
    count: str | None = None,
    reward: str,
    arm_type: type = str,
    encoding: str = "utf-8",
    decimal: Decimal | None = None,
) -> Totals[int | str]:
    """Add up a delimited file's rows by arm. Needs `satcore[data]`.

    Args:
        source: The path of the file, which may be gzipped.
        arm: The column that names the arm. Names stay as typed, less any surrounding spaces.
        count: The column of each row's number of observations. Without one, a row counts once.
        reward: The column of each row's total reward.
        arm_type: `int` gives integer arms, and refuses any other name.
        encoding: The file's encoding.
        decimal: "." or ",". Needed only where the file leaves it open, as 1,234 may.
    """
    return Reading(arm, count, reward, arm_type, encoding, decimal).read(source)[0]


@dataclass(frozen=True)
class Reading:
    arm: str
    count: str | None
    reward: str
    arm_type: type = str
    encoding: str = "utf-8"
    decimal: Decimal | None = None
    successes: bool = False  # each row's reward must lie between 0 and its count

    def read(self, source: FilePath) -> tuple[Totals[int | str], int]:
        """The totals, and how many rows have a count of 0."""
        from satcore.logs._table import read_table

        if self.arm_type not in (int, str):
            raise TypeError(f"arm_type must be int or str, not {self.arm_type!r}")
        if self.decimal is not None:
            check.one_of("decimal", self.decimal, get_args(Decimal))
        columns = {"arm": self.arm, "reward": self.reward}
        if self.count is not None:
            columns["count"] = self.count
        return read_table(source, columns, self.encoding, partial(self._add_up, self.decimal))

    @property
    def _count_cell(self) -> str:
        return "'1'" if self.count is None else "count"

    def _values(self, decimal: Decimal) -> str:
        return f"""(
            SELECT *, {self._count_cell} AS count_text, {number(self._count_cell, decimal)} AS n,
                {number("reward", decimal)} AS total
            FROM cells
        )"""

    def _problems(self) -> dict[str, str]:
        """What can be wrong with a row of `_values`, in the order of checking."""
        problems = {
            "arm = ''": "has no arm",
            "count_text = ''": "has an empty count",
            "reward = ''": "has an empty reward",
            "n IS NULL OR NOT isfinite(n)": "has a count that is no number: {count!r}",
            "total IS NULL OR NOT isfinite(total)": "has a reward that is no number: {reward!r}",
            "n < 0 OR n <> floor(n)": "has a negative or fractional count: {count}",
            "n = 0 AND total <> 0": "has a reward of {reward} but a count of 0",
        }
        if self.successes:
            problems["total > n"] = "has more successes ({reward}) than trials ({count})"
            problems["total < 0"] = "has a negative number of successes ({reward})"
        if self.arm_type is int:
            problems[r"NOT regexp_full_match(arm, '[+-]?\d+')"] = "has an arm that is no integer"
        return problems

    def _problem(self) -> str:
        """The position of a row's first problem, or NULL."""
        cases = (f"WHEN {test} THEN {i}" for i, test in enumerate(self._problems()))
        return f"CASE {' '.join(cases)} END"

    def _add_up(self, decimal: Decimal | None, table: "Table") -> tuple[Totals[int | str], int]:
        doubt = " OR ".join(casts_doubt(cell, table.delimiter) for cell in ("count_text", "reward"))
        groups = table.query(
            f"""SELECT arm, sum(n), sum(total), count_if(n = 0), count({self._problem()}),
                    bool_or({doubt})
                FROM {self._values(decimal or ".")} GROUP BY arm"""
        )
        if not groups:
            raise ValueError("there are no rows below the header")
        names, counts, sums, empty_rows, problems, doubts = zip(*groups, strict=True)
        if decimal is None and any(doubts):
            return self._add_up(self._settle_decimal(table), table)
        if any(problems):
            raise ValueError(self._first_problem(table, decimal or ".")[1])

        totals = _merge_spellings([self.arm_type(name) for name in names], counts, sums)
        _refuse_a_row_of_totals(totals)
        return totals, sum(empty_rows)

    def _first_problem(self, table: "Table", decimal: Decimal) -> tuple[float, str]:
        """Its row, or infinity, and its description."""
        for row, problem, arm, count, reward in table.query(
            f"""SELECT row, {self._problem()} AS problem, arm, count_text, reward
                FROM {self._values(decimal)} WHERE problem IS NOT NULL ORDER BY row LIMIT 1""",
            numbered=True,
        ):
            description = list(self._problems().values())[problem]
            return row, f"{_name_row(row, arm)} {description.format(count=count, reward=reward)}"
        return np.inf, ""

    def _settle_decimal(self, table: "Table") -> Decimal:
        """The mark under which the file makes sense for longer."""
        point, comma = (self._first_problem(table, mark)[0] for mark in get_args(Decimal))
        if point != comma or point != np.inf:
            return "." if point >= comma else ","
        for cell in (self._count_cell, "reward"):
            for row, arm, text in table.query(
                f"""SELECT row, arm, {cell} FROM cells
                    WHERE {number(cell, ".")} <> {number(cell, ",")} ORDER BY row LIMIT 1""",
                numbered=True,
            ):
                raise ValueError(
                    f"{_name_row(row, arm)} has {text}, whose mark may set off decimals or "
                    "thousands: set the decimal option to '.' or ','"
                )
        return "."


def _merge_spellings(
    arms: Sequence[int | str], counts: Sequence[float], sums: Sequence[float]
) -> Totals[int | str]:
    """An accent may be a character of its own, and the integers 007 and 7 are one arm."""
    keys = [unicodedata.normalize("NFC", arm) if isinstance(arm, str) else arm for arm in arms]
    spellings = dict(sorted(zip(keys, arms, strict=True)))
    positions = {key: position for position, key in enumerate(spellings)}
    owners = [positions[key] for key in keys]
    added = (np.bincount(owners, column).astype(np.float64) for column in (counts, sums))
    return Totals(tuple(spellings.values()), *added)


def _name_row(row: int, arm: str) -> str:
    return f"row {row} below the header" + (f" (arm {arm[:60]!r})" if arm else "")


def _refuse_a_row_of_totals(totals: Totals[int | str]) -> None:
    everything = totals.counts.sum(), totals.sums.sum()
    for arm, count, total in zip(totals.arms, totals.counts, totals.sums, strict=True):
        named_so = str(arm).rstrip(":").casefold() in _NAMES_OF_A_TOTAL
        if named_so and count and np.allclose((2 * count, 2 * total), everything):
            raise ValueError(f"the arm {arm!r} is the sum of all the others: remove that row")
