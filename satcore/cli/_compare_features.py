"""The part of `satcore compare` that reads a file with features, and races contextual policies."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from satcore.cli import _output
from satcore.cli._counts import patterns
from satcore.contextual import ContextualBandit, Features
from satcore.logs._read import read_feature_table
from satcore.logs._reading.header import Header
from satcore.logs._reading.notes import listed
from satcore.logs._reading.request import Options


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
    arm_patterns, feature_patterns = patterns(columns), patterns(features)
    with _output.reading():
        found, notes = read_feature_table(
            file, [*arm_patterns, *feature_patterns], patterns(categorical), options
        )
    for note in notes:
        _output.note(note.text)
    arms, names = _matching(list(found), arm_patterns), _matching(list(found), feature_patterns)
    if both := [name for name in arms if name in names]:
        raise ValueError(f"--columns and --features both name {listed(both)}")
    for arm in arms:
        if found[arm].dtype == object:
            raise ValueError(f"{file}: the arm's column {arm!r} must hold only rates from 0 to 1")
        if not (is_rate := (found[arm] >= 0) & (found[arm] <= 1)).all():
            row = is_rate.argmin()
            value = "a blank" if np.isnan(found[arm][row]) else f"{found[arm][row]:g}"
            raise ValueError(
                f"{file}: row {row + 1} has {value} for the arm {arm!r}, but --features needs "
                "every arm's rate, from 0 to 1, in every row"
            )
    contexts = {name: found[name] for name in names}
    marked = _matching(names, patterns(categorical))
    env = ContextualBandit(contexts, np.column_stack([found[arm] for arm in arms]))
    described = Features.from_sample(contexts, categorical=marked)
    return Table(env, arms, described, [note.text for note in notes])


def _matching(names: list[str], wanted: list[str]) -> list[str]:
    header = Header(names)
    places = {i for each in wanted for i in header.matches_pattern(each) or [header.position(each)]}
    return [names[i] for i in sorted(places)]
