"""Reads the totals that `compare`, `advise` and `verdict` start from."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast, get_args

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore.bandits._thresholds import control_position
from satcore.bandits._verdict.judge import TestFamily
from satcore.cli import _output
from satcore.logs._reading.names import merge_spellings
from satcore.logs._reading.notes import listed
from satcore.logs._reading.request import Decimal, Options
from satcore.logs._totals import ColumnNames, read_sums

if TYPE_CHECKING:
    from satcore.logs._reading.sums import Sums


def checked_family(family: str) -> TestFamily:
    return cast("TestFamily", check.one_of("--family", family, get_args(TestFamily)))


def without_defaults(names: ColumnNames, columns: list[str] | None) -> ColumnNames:
    """Drop the default names "arm" and "reward" if --columns takes their place."""
    if columns and names.arm == "arm":
        names = replace(names, arm=None)
    return replace(names, reward=None) if columns and names.reward == "reward" else names


def read_counts(
    files: Sequence[Path],
    names: ColumnNames,
    *,
    columns: list[str] | None,
    sheet: str | None,
    encoding: str,
    decimal: str | None,
    family: TestFamily = "bernoulli",
    reward_cap: float | None = None,
    find_first_arm: bool = False,
) -> "Sums":
    """Add up the files by arm, and print what was left out or filled in."""
    if columns and any(astuple(names)):
        raise ValueError("--columns takes the place of --arm, --count and --reward")
    if family != "revenue" and (names.nonzero or names.squares or reward_cap is not None):
        raise ValueError("--nonzero, --squares and --reward-cap are for --family revenue")
    if family == "revenue" and names.count and not (names.nonzero and names.squares):
        raise ValueError(
            "totals of revenue do not tell how much the sales vary: give a file with a row for "
            "each view, or name the columns of sales and of their squares with --nonzero and "
            "--squares"
        )
    patterns = ",".join(columns).split(",") if columns else None
    options = Options(encoding=encoding, decimal=cast("Decimal | None", decimal), sheet=sheet)
    sums = read_sums(
        files,
        names,
        patterns,
        options,
        reward_cap=reward_cap,
        family=family,
        find_first_arm=find_first_arm,
    )
    for note in sums.notes:
        _output.note(note.text)
    return sums


def control_in(sums: "Sums", named: str | None) -> int | str:
    """Find the arm that --control names, in any spelling; by default that of the first row."""
    arms = sums.totals.arms
    if named is None:
        assert sums.first_arm is not None
        _output.note(f"took the first arm, {sums.first_arm!r}, for the control: see --control")
        return sums.first_arm
    *places, own = merge_spellings([*arms, named])[1].tolist()
    return arms[places.index(own) if own in places else control_position(named, arms)]


def rates(file: Path, sums: "Sums") -> NDArray[np.float64]:
    """Give the rates of the arms that have trials, and print which have none."""
    totals, empty_rows = sums.totals, sums.empty_rows
    tried = totals.counts > 0
    if not tried.any():
        raise ValueError(f"{file}: every row has a count of 0")
    if empty_rows:
        message = f"{empty_rows:,} {'row has' if empty_rows == 1 else 'rows have'} a count of 0"
        if left_out := [totals.arms[i] for i in np.flatnonzero(~tried)]:
            message += f"; left out for lack of trials: {listed(left_out)}"
        _output.note(message)
    return totals.sums[tried] / totals.counts[tried]


def describe(sums: "Sums", family: TestFamily = "bernoulli") -> str:
    """One sentence with the grand totals, which the user can check against the file."""
    totals = sums.totals
    earned = f"{totals.sums.sum():,.10g} successes"
    if family == "revenue" and totals.nonzero is not None:
        earned = f"a revenue of {totals.sums.sum():,.10g} from {totals.nonzero.sum():,.0f} sales"
    return (
        f"Read {earned} in {totals.counts.sum():,.0f} trials of "
        f"{len(totals.arms):,} {'arm' if len(totals.arms) == 1 else 'arms'}."
    )


def document(sums: "Sums", family: TestFamily = "bernoulli") -> dict[str, object]:
    """The same for JSON, with the notes."""
    return {
        "trials": sums.totals.counts.sum(),
        "revenue" if family == "revenue" else "successes": sums.totals.sums.sum(),
        "notes": [note.text for note in sums.notes],
    }
