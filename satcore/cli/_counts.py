"""Reads the trials and successes that `compare` and `advise` start from."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from satcore.cli import _output
from satcore.logs._reading.request import Decimal, Options
from satcore.logs._totals import read_sums

if TYPE_CHECKING:
    from satcore.logs._reading.sums import Sums


def read_counts(
    files: Sequence[Path],
    *,
    arm: str | None,
    count: str | None,
    reward: str | None,
    columns: list[str] | None,
    sheet: str | None,
    encoding: str,
    decimal: str | None,
) -> "Sums":
    """Add up the files by arm, and print what was left out or filled in."""
    if columns and (arm or count or reward):
        raise ValueError("--columns takes the place of --arm, --count and --reward")
    patterns = ",".join(columns).split(",") if columns else None
    options = Options(encoding=encoding, decimal=cast("Decimal | None", decimal), sheet=sheet)
    sums = read_sums(files, arm, count, reward, patterns, options, successes=True)
    for note in sums.notes:
        _output.note(note.text)
    return sums


def describe(sums: "Sums") -> str:
    """One sentence with the grand totals, which the user can check against the file."""
    totals = sums.totals
    return (
        f"Read {totals.sums.sum():,.10g} successes in {totals.counts.sum():,.0f} trials of "
        f"{len(totals.arms):,} {'arm' if len(totals.arms) == 1 else 'arms'}."
    )


def document(sums: "Sums") -> dict[str, object]:
    """The same for JSON, with the notes."""
    return {
        "trials": sums.totals.counts.sum(),
        "successes": sums.totals.sums.sum(),
        "notes": [note.text for note in sums.notes],
    }
