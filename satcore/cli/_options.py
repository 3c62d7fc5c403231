"""Options that several commands take."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_FOUND = "By default it is found; 'none' says that there is none."

CountFiles = Annotated[list[Path], Argument(help="Counts or a log, in one file or several.")]
Arm = Annotated[str, Option(help="The column that names the arm.")]
Period = Annotated[str, Option(help=f"The column of dates or periods. {_FOUND}")]
User = Annotated[str, Option(help=f"The column that tells users apart. {_FOUND}")]
Encoding = Annotated[str, Option(help="The file's encoding.")]
DecimalMark = Annotated[str | None, Option(help="The file's decimal mark, if in doubt.")]
Sheet = Annotated[str | None, Option(help="The workbook's sheet, if several have the columns.")]
ArmColumns = Annotated[
    list[str] | None,
    Option(help="For a file with a column for each arm: a pattern such as 'Ad *', or names: A,B."),
]
Costs = Annotated[
    list[str] | None,
    Option(
        help="Each arm's cost: a pattern such as 'c_*', which is paired with that of --columns; "
        "names of columns, in the same order; or numbers."
    ),
]
FeatureColumns = Annotated[
    list[str] | None,
    Option(help="With --columns, the columns of each row's context: a pattern, or names."),
]
Categorical = Annotated[list[str] | None, Option(help="The features whose numbers are categories.")]
Trials = Annotated[str | None, Option(help="The column of trials. Without it, a row is one trial.")]
Control = Annotated[
    str | None,
    Option(help="By default the arm with a name such as control, old or A; or else the first."),
]
MissingCells = Annotated[
    str | None,
    Option(help="For rewards that are blank or NA: ignore or zero. Both drop rows without an arm."),
]
SummaryRows = Annotated[
    str | None, Option(help="For a row that may be a total: drop or keep. With none, all are data.")
]
RewardUnit = Annotated[
    str | None, Option(help="With --count, whether a reward is a total, a rate or in percent.")
]
Family = Annotated[str, Option(help="bernoulli for successes, such as clicks; or revenue.")]
Sales = Annotated[str | None, Option(help="For revenue with --count: the column of sales.")]
Squares = Annotated[
    str | None, Option(help="For revenue with --count: the column of the sales' summed squares.")
]
RewardCap = Annotated[float | None, Option(help="The most that one row's revenue counts for.")]
ClickDelay = Annotated[float, Option(help="The mean seconds from a decision to its click.")]
Workers = Annotated[int, Option(help="The number of workers that serve the site.")]
Top = Annotated[int, Option(help="The most arms in a table. 0 is all.")]
StoreURL = Annotated[str, Argument(help="The store's URL.", envvar="SATCORE_STORE")]
DeploymentName = Annotated[str, Option(help="The deployment's name.")]
Yes = Annotated[bool, Option("--yes", help="Do not ask.")]
Segments = Annotated[
    list[str] | None, Option(help="A segment or test. Repeatable; by default all.")
]
RandomSeed = Annotated[int, Option(help="The same seed gives the same results.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]


def numbers(option: str, text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} takes numbers such as 0.1,0.2, not {text!r}") from None


def agrees(verb: str, question: str) -> bool:
    """Ask at the terminal whether to do what that verb names."""
    if sys.stdin is None or not sys.stdin.isatty():
        raise ValueError(f"there is no terminal to ask at: to {verb} without asking, give --yes")
    with suppress(EOFError):
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    return False


def column_or_none(name: str) -> str | None:
    return None if name.strip().casefold() == "none" else name
