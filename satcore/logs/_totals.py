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

    **Sources.** The files of a glob or a folder are read in the order of their names, each with its
    own header and format. A folder's files whose names start with `_` or `.` are left out, and a
    file that is named twice counts once. The file's suffix decides its format:

    - `.parquet` and `.pq` are Parquet, which is also recognised in a file without a suffix. A
      folder such as `arm=red/` adds that column if the file lacks it. Spark's INT96 times are UTC.
    - `.jsonl`, `.ndjson` and `.json` are JSON Lines. The columns are the keys of the first 10,000
      objects.
    - `.xlsx`, `.xlsm`, `.xlsb`, `.xls` and `.ods` are workbooks. Without `sheet`, exactly one
      visible sheet must have the columns.
    - Any other file is text, delimited by commas, semicolons, tabs or bars. It must be UTF-8, or
      UTF-16 with a byte order mark, unless `encoding` is given.
    - A further `.gz` means that the file is gzipped. A wrong checksum is an error.

    The header must be within the first 100 lines, and its names match regardless of case and
    spaces. A file that is gzipped, has a title above its header or is not UTF-8 is first copied to
    the temporary folder, which needs room for it.

    **Names of arms.** Two Unicode spellings of an accented letter give one arm. In text files and
    workbooks, surrounding spaces are dropped, and a no-break space counts as a space. Names that
    differ only in case or character width stay separate arms, with a warning. An id that a
    spreadsheet has rounded, such as `1.20211E+17`, is refused.

    **Numbers.** A number may have a decimal comma, thousands separators or a currency, but rewards
    in two currencies are refused. `true`, `Yes` and `Y` mean 1, and `false`, `No` and `N` mean 0.
    A reward may also be such a word in another common language, such as `Ja` or `FAUX`.
    `25%` means 0.25. Beside `count`, a percentage is a rate, and is multiplied by the count. The
    same holds for a column with a name such as `CTR (%)`. A negative reward is a refund: it lowers
    its arm's sum, and does not count as a sale.

    **Odd rows.** Clicks and sales are often booked a day late, so a row may have more clicks than
    views, or a sale without a click. Such a row is kept with a warning, as long as its arm's totals
    are possible. An unreadable cell, a negative or fractional count, and a line with the wrong
    number of fields are refused. A row with figures but no arm needs `missing`, and so does a
    reward that is blank, a dash or a word such as `NA`. The exception is a few blank rewards beside
    small counts, outside a workbook, which are read as 0.

    **Size limits.** A source is refused as soon as it passes one of these limits:

    - 2,000,000 bytes in a row of text, or 16 MiB in a JSON object;
    - 131,072 characters in the name of a column, an arm or a segment;
    - 16,384 columns in a text file or a sheet, or 50,000,000 cells in a sheet;
    - an unpacked size above both 1 GiB and 100 times the file's size, for a gzipped file, a
      workbook or a Parquet column chunk.

    Args:
        source: A CSV, Parquet or JSON Lines file or a workbook, perhaps gzipped; a folder, a glob
            or a list of such files; or a pandas, Polars or Arrow frame.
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
        reward_cap: Without `count`, the most that one reward, or one refund, counts for. A warning
            says how many were capped.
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
