"""Arms with costs, as `compare` and `advise` read them, and their cheapest mixes."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._stats.families import Floats
from satcore.bandits import BernoulliBandit
from satcore.cli import _options
from satcore.cli._compare_features import as_rates, features_of, read_columns, stray_text
from satcore.cli._counts import patterns
from satcore.contextual import ContextualBandit, Features
from satcore.logs._reading.header import Header
from satcore.logs._reading.notes import counted, listed
from satcore.logs._reading.request import Options


class Priced(NamedTuple):
    """`means` and `costs` are each arm's, over all the rows. `rows` is 0 without a file."""

    env: BernoulliBandit | ContextualBandit
    arms: list[str]
    means: Floats
    costs: Floats
    features: Features | None
    rows: int
    notes: list[str]

    @property
    def stated(self) -> dict[int, float]:
        """The costs that a policy is given, by the arms' positions."""
        return dict(enumerate(self.costs.tolist()))

    @property
    def frontier(self) -> list[int]:
        """The arms that some cheapest mix has, from the cheapest to the best.

        Between two neighbours, the cheapest mix has only those two.
        """
        found: list[int] = []
        for arm in np.lexsort((-self.means, self.costs)).tolist():
            if found and self.means[arm] <= self.means[found[-1]]:
                continue
            while len(found) > 1 and self.price(*found[-2:]) >= self.price(found[-1], arm):
                found.pop()
            found.append(arm)
        return found

    def price(self, arm: int, better: int) -> float:
        """Give what a unit of mean reward costs by moving traffic from one arm to a better one."""
        return float(
            (self.costs[better] - self.costs[arm]) / (self.means[better] - self.means[arm])
        )

    def least_cost(self, level: float) -> float:
        """Give the cost of the cheapest mix that ignores the contexts, or NaN if none will do."""
        arms = self.frontier
        return float(np.interp(level, self.means[arms], self.costs[arms], right=np.nan))

    def describe(self) -> str:
        features = (
            "" if self.features is None else f"{counted(len(self.features.names), 'feature')} and "
        )
        arms = f"the scores and costs of {counted(len(self.arms), 'arm')}"
        return f"Read {self.rows:,} rows, with {features}{arms}." if self.rows else ""

    def document(self) -> dict[str, object]:
        rows = zip(self.arms, self.means.tolist(), self.costs.tolist(), strict=True)
        return {
            "arms": [{"arm": arm, "mean": mean, "cost": cost} for arm, mean, cost in rows],
            "rows": self.rows,
            "features": () if self.features is None else self.features.names,
            "notes": self.notes,
        }


def read_priced(
    file: Path | None,
    means: str | None,
    columns: list[str] | None,
    costs: list[str],
    features: list[str] | None,
    categorical: list[str] | None,
    options: Options,
) -> Priced:
    numbers = _as_numbers(costs)
    if means is not None and file is None and numbers is not None and not (columns or features):
        rates = check.reals("--means", _options.numbers("--means", means), 1, 0, 1)
        stated, names = _one_each(numbers, len(rates)), [f"arm {i}" for i in range(len(rates))]
        return Priced(BernoulliBandit(rates, costs=stated), names, rates, stated, None, 0, [])
    if file is None or means is not None or not columns:
        raise ValueError(
            "--costs needs a file with a column for each arm, named by --columns; or numbers, "
            "with --means"
        )
    wanted = {"--columns": columns, "--costs": [] if numbers else costs}
    wanted["--features"] = features or []
    (scores, bills, contexts), notes = read_columns(file, wanted, categorical or [], options)
    scores = _in_order(scores, columns)
    rates = as_rates(file, scores, "--costs")
    if numbers is None:
        table = _paired(file, list(scores), columns, bills, costs)
    else:
        table = np.tile(_one_each(numbers, len(scores)), (len(rates), 1))
    env = ContextualBandit(contexts or np.zeros((len(rates), 0)), rates, noise=0, costs=table)
    names = _short_names(list(scores), columns)
    described = features_of(contexts, categorical or []) if contexts else None
    return Priced(env, names, rates.mean(axis=0), table.mean(axis=0), described, len(rates), notes)


def _as_numbers(costs: list[str]) -> list[float] | None:
    try:
        return _options.numbers("--costs", ",".join(costs))
    except ValueError:
        return None


def _one_each(numbers: list[float], arms: int) -> Floats:
    if len(numbers) != arms:
        raise ValueError(f"there are {counted(arms, 'arm')}, but --costs has {len(numbers):,}")
    return check.reals("--costs", numbers, 1, 0, 1e100)


def _in_order(found: Mapping[str, NDArray[Any]], given: list[str]) -> dict[str, NDArray[Any]]:
    """Put columns in the order in which they were named, and a pattern's in that of the file."""
    names, header = list(found), Header(list(found))
    places = (i for e in patterns(given) for i in header.matches_pattern(e) or [header.position(e)])
    return {names[i]: found[names[i]] for i in places}


def _paired(
    file: Path,
    arms: list[str],
    columns: list[str],
    bills: Mapping[str, NDArray[Any]],
    costs: list[str],
) -> Floats:
    """Give the arms' costs by row.

    Columns belong together if their names differ only by what all the arms' share and all the
    costs' share. Failing that, they must have been named one by one, and go in that order.
    """
    bills = _in_order(bills, costs)
    if len(bills) != len(arms):
        raise ValueError(
            f"--columns names {counted(len(arms), 'column')}, but --costs names {len(bills):,}"
        )
    stems, by_stem = _stems(arms), dict(zip(_stems(list(bills)), bills, strict=True))
    if sorted(by_stem) == sorted(stems):
        order = [by_stem[stem] for stem in stems]
    elif len(patterns(columns)) == len(patterns(costs)) == len(arms):
        order = list(bills)
    else:
        raise ValueError(
            f"the costs {listed(list(bills))} cannot be matched to the arms {listed(arms)} by "
            "their names: list both one by one, in the same order"
        )
    for name in order:
        if (column := bills[name]).dtype == object:
            raise ValueError(
                f"{file}: the column {name!r} must hold only costs of 0 or more{stray_text(column)}"
            )
        if not (is_cost := column >= 0).all():
            row = is_cost.argmin()
            value = "a blank" if np.isnan(column[row]) else f"{column[row]:g}"
            raise ValueError(
                f"{file}: row {row + 1} has {value} in {name!r}, but every arm needs a cost of 0 "
                "or more in every row"
            )
    return np.column_stack([bills[name] for name in order])


def _stems(names: list[str]) -> list[tuple[str, ...]]:
    """Give each name's words, without those that all begin with and those that all end with."""
    words = [tuple(re.findall(r"[^\W_]+", name.casefold())) for name in names]
    for end, rest in ((0, slice(1, None)), (-1, slice(-1))):
        while min(map(len, words)) > 1 and len({each[end] for each in words}) == 1:
            words = [each[rest] for each in words]
    return words


def _short_names(arms: list[str], columns: list[str]) -> list[str]:
    """Name the arms by what the star of a pattern such as "r_*" stands for, if there is one."""
    before, star, after = columns[0].partition("*")
    if len(patterns(columns)) > 1 or not star:
        return arms
    pattern = re.compile(f"{re.escape(before)}(.+){re.escape(after)}", re.IGNORECASE | re.DOTALL)
    return [found[1] if (found := pattern.fullmatch(arm)) else arm for arm in arms]
