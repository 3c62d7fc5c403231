"""The part of `satcore compare` that reads a file with features, and races contextual policies."""

import re
from collections.abc import Mapping
from itertools import chain, combinations
from pathlib import Path
from reprlib import repr as brief
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._stats.families import Floats
from satcore.cli import _output
from satcore.cli._counts import patterns
from satcore.contextual import ContextualBandit, Features
from satcore.logs._read import read_feature_table
from satcore.logs._reading.header import Header
from satcore.logs._reading.notes import listed
from satcore.logs._reading.request import Options

_NUMBER = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?%?", re.ASCII | re.IGNORECASE)


class Table(NamedTuple):
    """A file with a row for each context, and a column for each arm."""

    env: ContextualBandit
    arms: list[str]
    features: Features
    notes: list[str]

    def describe(self) -> str:
        means = self.env.means
        return (
            f"Read {len(means):,} rows, with {len(self.features.names):,} features and the rates "
            f"of {len(self.arms):,} arms.\nThe best fixed arm earns "
            f"{means.mean(axis=0).max():.4g}, and each row's best arm "
            f"{means.max(axis=1).mean():.4g}."
        )

    def document(self) -> dict[str, object]:
        """Give the figures of `describe` and the notes, for JSON."""
        means = self.env.means
        return {
            "rows": len(means),
            "features": self.features.names,
            "mean_of_best_arms": means.max(axis=1).mean(),
            "notes": self.notes,
        }


def read_table(
    file: Path,
    columns: list[str],
    features: list[str],
    categorical: list[str],
    options: Options,
) -> Table:
    """Read the file, and print what was left out."""
    wanted = {"--columns": columns, "--features": features}
    (rates, contexts), notes = read_columns(file, wanted, categorical, options)
    env = ContextualBandit(contexts, as_rates(file, rates, "--features"))
    return Table(env, list(rates), features_of(contexts, categorical), notes)


def read_columns(
    file: Path, wanted: Mapping[str, list[str]], categorical: list[str], options: Options
) -> tuple[list[dict[str, NDArray[Any]]], list[str]]:
    """Read the columns that each option names. Give them with the notes, which it prints too."""
    named = {option: patterns(texts) for option, texts in wanted.items()}
    with _output.reading():
        found, notes = read_feature_table(
            file, [*chain(*named.values())], patterns(categorical), options
        )
    for note in notes:
        _output.note(note.text)
    groups = {option: _matching(list(found), own) for option, own in named.items()}
    for (first, names), (second, others) in combinations(groups.items(), 2):
        if both := [name for name in names if name in others]:
            raise ValueError(f"{first} and {second} both name {listed(both)}")
    columns = [{name: found[name] for name in names} for names in groups.values()]
    return columns, [note.text for note in notes]


def as_rates(file: Path, columns: Mapping[str, NDArray[Any]], option: str) -> Floats:
    """Check the arms' columns, all of whose cells that option needs, and put them side by side."""
    for arm, column in columns.items():
        if column.dtype == object:
            raise ValueError(
                f"{file}: the arm's column {arm!r} must hold only rates from 0 to 1"
                f"{stray_text(column)}"
            )
        if not (is_rate := (column >= 0) & (column <= 1)).all():
            row = is_rate.argmin()
            value = "a blank" if np.isnan(column[row]) else f"{column[row]:g}"
            raise ValueError(
                f"{file}: row {row + 1} has {value} for the arm {arm!r}, but {option} needs "
                "every arm's rate, from 0 to 1, in every row"
            )
    return np.column_stack(list(columns.values()))


def stray_text(column: NDArray[Any]) -> str:
    """Give the end of a sentence that names the first cell that is no plain number, if any."""
    for row, cell in enumerate(column.tolist(), 1):
        if cell is not None and not _NUMBER.fullmatch(cell):
            return f", but row {row:,} has {brief(cell)}"
    return ""


def features_of(contexts: Mapping[str, NDArray[Any]], categorical: list[str]) -> Features:
    marked = _matching(list(contexts), patterns(categorical))
    return Features.from_sample(contexts, categorical=marked)


def _matching(names: list[str], wanted: list[str]) -> list[str]:
    header = Header(names)
    places = {i for each in wanted for i in header.matches_pattern(each) or [header.position(each)]}
    return [names[i] for i in sorted(places)]
