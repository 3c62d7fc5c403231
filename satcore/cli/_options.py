"""Options that several commands take."""

from typing import Annotated

from typer import Option

Encoding = Annotated[str, Option(help="The file's encoding.")]
DecimalMark = Annotated[str | None, Option(help="The file's decimal mark, if in doubt.")]
Sheet = Annotated[str | None, Option(help="The workbook's sheet, if several have the columns.")]
ArmColumns = Annotated[
    list[str] | None,
    Option(help="For a file with a column for each arm: a pattern such as 'Ad *', or names: A,B."),
]
Trials = Annotated[str | None, Option(help="The column of trials. Without it, a row is one trial.")]
RandomSeed = Annotated[int, Option(help="The same seed gives the same results.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]


def numbers(option: str, text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} takes rates such as 0.1,0.2, not {text!r}") from None
