"""Each arm's count and total reward, in memory that does not grow with the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack, overload

from satcore import _checks as check
from satcore._stats.families import FAMILIES
from satcore.bandits._policy import ArmT
from satcore.bandits._totals import Totals
from satcore.logs._reading.notes import warn
from satcore.logs._reading.request import (
    AUTO,
    Decimal,
    Field,
    FileKeywords,
    Missing,
    Options,
    Request,
    RewardUnit,
    Summaries,
    patterns_of,
)
from satcore.logs._source import Source

if TYPE_CHECKING:
    from satcore.logs._reading.totals import Sums

_PROBLEMS = {
    "count": {"count < 0 OR count <> floor(count)": "has a negative or fractional count: {count}"},
    "nonzero": {"nonzero < 0": "has a negative number of rewards above 0: {nonzero}"},
    "squares": {"squares < 0": "has a negative sum of squares: {squares}"},
}
_NEGATIVE_SUCCESSES = {
    "reward < 0": (
        "has a negative number of successes ({reward}): for amounts with refunds, advise and "
        "verdict take --family revenue"
    )
}
_SEVERAL_SUCCESSES = {
    "reward > 1": (
        "has more successes ({reward}) than trials (1, as no count column is named); for amounts, "
        "advise and verdict take --family revenue"
    )
}


@dataclass(frozen=True)
class ColumnNames:
    """The columns that the user named, by the role that `read_totals` gives each."""

    arm: str | None
    count: str | None
    reward: str | None
    nonzero: str | None = None
    squares: str | None = None
    period: str | None = None
    user: str | None = None
    test: str | None = None


class _Keywords(FileKeywords, total=False):
    """The keywords of `read_totals` on which the type of its result does not depend."""

    arm: str | None
    count: str | None
    reward: str | None
    columns: str | Sequence[str] | None
    nonzero: str | None
    squares: str | None
    reward_cap: float | None
    period: str | None
    user: str | None
    reward_unit: RewardUnit | None


@overload
def read_totals(source: Source, **options: Unpack[_Keywords]) -> Totals[str]: ...
@overload
def read_totals(
    source: Source, *, arm_type: type[ArmT], **options: Unpack[_Keywords]
) -> Totals[ArmT]: ...
def read_totals(
    source: Source,
    *,
    arm: str | None = None,
    count: str | None = None,
    reward: str | None = None,
    arm_type: type = str,
    encoding: str = "utf-8",
    decimal: Decimal | None = None,
    columns: str | Sequence[str] | None = None,
    sheet: str | None = None,
    nonzero: str | None = None,
    squares: str | None = None,
    reward_cap: float | None = None,
    period: str | None = AUTO,
    user: str | None = AUTO,
    missing: Missing | None = None,
    summaries: Summaries | None = None,
    reward_unit: RewardUnit | None = None,
) -> Totals[int | str]:
    """Add up a source's rows by arm. Needs `satcore[data]`.

    Name either `arm` and `reward`, or `columns`. Summary rows and rows without figures are left
    out, and reported with a `LogWarning`. The totals also carry what `verdict` needs to know of the
    source's periods and users, in memory that does not grow with the rows.

    Args:
        source: A CSV, Parquet or JSON Lines file or a workbook, perhaps gzipped; a glob or a list
            of such files; or a pandas, Polars or Arrow frame.
        arm: The column that names the arm. Names stay as typed, so 007 and 7 stay apart.
        count: The column of each row's number of observations. Without one, a row counts once.
        reward: The column of each row's total reward. A percentage beside a count is a rate.
        arm_type: `int` gives integer arms, and refuses any other name.
        encoding: The files' encoding.
        decimal: "." or ",". Needed only where a file leaves it open, as 1,234 may.
        columns: For a source with a column for each arm, a pattern such as "Ad *" or a list of
            names. Each cell that is not blank is one observation of its column's arm.
        sheet: A workbook's sheet. Needed only where several have the columns.
        nonzero: Beside `count`, the column of each row's number of rewards above 0.
        squares: Beside `count`, the column of the sum of each row's squared rewards. The revenue
            family needs both. Without `count` they are worked out from the rewards.
        reward_cap: Without `count`, the most that one reward, or one refund, counts for.
        period: The column of dates, times or other periods, within which a verdict compares the
            arms. "auto" finds it, and None says that there is none.
        user: The column that tells users apart, whose rows a verdict counts as one unit. "auto"
            finds it, and None says that there is none.
        missing: What a reward that is blank or NA means: "zero", or "ignore" to leave its row out.
            Either leaves out the rows without an arm. Needed only where a source has such rows.
        summaries: Whether to "drop" or "keep" a row that may be a total. Needed only where its
            figures leave that open. With "none", no row is taken for a summary.
        reward_unit: Beside `count`, whether a reward is the row's "total", or its mean as a "rate"
            or in "percent". Needed only where the column looks like rates and has no % sign.
    """
    if columns is None and (arm is None or reward is None):
        raise TypeError("read_totals needs arm and reward, or else columns")
    if columns is not None and (arm, count, reward) != (None, None, None):
        raise TypeError("columns takes the place of arm, count and reward: give one or the other")
    options = Options(encoding, decimal, sheet, missing, summaries, reward_unit, arm_type=arm_type)
    names = ColumnNames(arm, count, reward, nonzero, squares, period, user)
    sums = read_sums(source, names, columns, options, reward_cap=reward_cap)
    warn(sums.notes)
    return sums.totals


def read_sums(
    source: Source,
    names: ColumnNames,
    columns: str | Sequence[str] | None,
    options: Options,
    *,
    reward_cap: float | None = None,
    family: str | None = None,
) -> "Sums":
    """Give the totals, with their notes instead of warnings. A family limits the rewards."""
    from satcore.logs._reading.totals import add_up

    arm, count, reward = names.arm, names.count, names.reward
    fields = {"arm": Field("" if arm is None else arm, "name")}
    if count is not None:
        fields["count"] = Field(count, "number")
    if_blank = None if count is None else 0
    fields["reward"] = Field("" if reward is None else reward, "number", if_blank=if_blank)
    for role, column in (("nonzero", names.nonzero), ("squares", names.squares)):
        if column is not None and count is None:
            raise ValueError(f"{role} is for rows with a count: without one, it is worked out")
        if column is not None:
            fields[role] = Field(column, "number", if_blank=0)
    if names.test is not None:
        fields["test"] = Field(names.test, "name")
    if options.reward_unit is not None and count is None:
        raise ValueError("reward_unit is for rows with a count, but no count is named")
    if reward_cap is not None:
        reward_cap = check.positive("reward_cap", reward_cap)
        if count is not None:
            raise ValueError("reward_cap needs a row for each observation, so it takes no count")
    problems = dict(_PROBLEMS)
    if FAMILIES[family].is_rate:
        problems["reward"] = _NEGATIVE_SUCCESSES | (_SEVERAL_SUCCESSES if count is None else {})
    patterns = patterns_of("columns", columns)
    request = Request(
        fields, options, problems, patterns, reward_cap, period=names.period, user=names.user
    )
    return add_up(source, request, FAMILIES[family].is_rate)
