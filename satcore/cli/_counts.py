"""Reads the totals that `compare`, `advise` and `verdict` start from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast, get_args

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._stats.families import FAMILIES, TestFamily
from satcore.bandits._thresholds import is_called_control
from satcore.bandits._totals import Totals, control_of_totals
from satcore.bandits._verdict.inputs import sounds_like_a_harm
from satcore.cli import _output
from satcore.logs._reading.names import merge_spellings
from satcore.logs._reading.notes import counted, listed
from satcore.logs._reading.request import Options
from satcore.logs._totals import ColumnNames, read_sums

if TYPE_CHECKING:
    from satcore.logs._reading.totals import Sums

# Makes the reader's options from a command's. Those are any text, and Options checks the choices.
options: Callable[..., Options] = Options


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
    options: Options,
    *,
    columns: list[str] | None,
    family: TestFamily | None = "bernoulli",
    reward_cap: float | None = None,
    said: set[str] | None = None,
) -> "Sums":
    """Add up the files by arm, and print what was left out or filled in, unless it was `said`."""
    if columns and (names.arm or names.count or names.reward or names.nonzero or names.squares):
        raise ValueError("--columns takes the place of --arm, --count and --reward")
    if FAMILIES[family].is_rate and (names.nonzero or names.squares or reward_cap is not None):
        raise ValueError("--nonzero, --squares and --reward-cap are for --family revenue")
    if FAMILIES[family].has_amounts and names.count and not (names.nonzero and names.squares):
        raise ValueError(
            "totals of revenue do not tell how much the sales vary: export a row for each view or "
            "user; or use a column that counts successes, such as orders, with the same --count "
            "and no --family; or add columns with each row's number of sales and the sum of their "
            "squared amounts, and name them with --nonzero and --squares"
        )
    with _output.reading():
        sums = read_sums(
            files, names, patterns(columns) or None, options, reward_cap=reward_cap, family=family
        )
    said = set() if said is None else said
    for note in sums.notes:
        _note_once(note.text, said)
    return sums


def patterns(given: list[str] | None) -> list[str]:
    """Give the columns that a repeatable option names, each time with commas between them."""
    return ",".join(given).split(",") if given else []


def _note_once(text: str, said: set[str]) -> None:
    if text not in said:
        _output.note(text)
        said.add(text)


def _as_spelled(totals: Totals[int | str], name: str) -> int | str:
    """Give the arm that a name stands for, however its accents are spelled, or else that name."""
    *places, own = merge_spellings([*totals.arms, name])[1].tolist()
    return totals.arms[places.index(own)] if own in places else name


def control_in(totals: Totals[int | str], named: str | None) -> int | str:
    return control_of_totals(totals, None if named is None else _as_spelled(totals, named))


def note_controls(controls: Sequence[int | str], said: set[str]) -> None:
    """Report the controls that were taken for their place or for a name that only hints at it."""
    if guesses := [each for each in dict.fromkeys(controls) if not is_called_control(each)]:
        _note_once(f"took {listed(guesses, 3)} for the control: see --control", said)


def note_a_harm(column: str | None) -> None:
    if column is not None and sounds_like_a_harm(column):
        _output.note(f"{column!r} sounds like a cost, but a policy takes higher for better")


def split_in(totals: Totals[int | str], shares: Mapping[str, float]) -> dict[int | str, float]:
    """Give the shares that --split names, under the names that the totals have."""
    return {_as_spelled(totals, name): share for name, share in shares.items()}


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


def describe(sums: "Sums", family: str = "bernoulli") -> str:
    """Give a sentence with the grand totals, which the user can check against the file."""
    tests = sums.tests.values()
    trials, earned = _grand_totals(sums)
    what = f"{earned:,.10g} successes"
    if FAMILIES[family].has_amounts:
        sales = sum(each.nonzero.sum() for each in tests if each.nonzero is not None)
        what = f"a total of {earned:,.10g} from {sales:,.0f} amounts above 0"
    arms = counted(sum(len(each.arms) for each in tests), "arm")
    within = f" in {counted(len(tests), 'test')}" if len(tests) > 1 else ""
    return f"Read {what} in {trials:,.0f} trials of {arms}{within}."


def document(sums: "Sums", family: str = "bernoulli") -> dict[str, object]:
    """Give the grand totals and the notes, for JSON."""
    trials, earned = _grand_totals(sums)
    return {
        "trials": trials,
        "revenue" if FAMILIES[family].has_amounts else "successes": earned,
        "notes": [note.text for note in sums.notes],
    }


def _grand_totals(sums: "Sums") -> tuple[float, float]:
    tests = sums.tests.values()
    return sum(each.counts.sum() for each in tests), sum(each.sums.sum() for each in tests)
