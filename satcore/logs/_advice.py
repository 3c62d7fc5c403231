"""Advice on a threshold, as a table, a plot and a CSV file."""

import csv
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from satcore._state import FilePath
from satcore._text import table
from satcore.bandits._totals import Totals
from satcore.evaluation._summary import with_error

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LIKELY = 0.8


@dataclass(frozen=True)
class Candidate:
    """What to expect of `SatThompson` with one threshold.

    Attributes:
        threshold: The threshold.
        chance: That some arm's true rate reaches it.
        traffic: If one does, the median number of decisions after which no arm below it is played
            again. It is infinite if most runs had not settled well before the horizon, and NaN if
            no simulated run had such an arm.
        given_up: The total reward lost against Thompson sampling by the horizon. It is negative
            where satisficing earns more.
        given_up_error: Its standard error.
    """

    threshold: float
    chance: float
    traffic: float
    given_up: float
    given_up_error: float


@dataclass(frozen=True, eq=False, repr=False)
class Advice:
    """Candidate thresholds, and the one to take. Printing it gives a table.

    Attributes:
        threshold: The one recommended. Of the candidates with a chance of 80% or more, it is the
            lowest within a standard error of giving up least. Failing those, it is the likeliest.
        candidates: In ascending order.
        totals: What the advice rests on.
        rates: Each arm's shrunk rate, in the order of `totals.arms`.
        horizon: The decisions in a simulated run.
        runs: The runs of each candidate.
        thompson_reward: Thompson sampling's mean total reward by the horizon.
    """

    threshold: float
    candidates: tuple[Candidate, ...]
    totals: Totals[int | str]
    rates: NDArray[np.float64]
    horizon: int
    runs: int
    thompson_reward: float

    def __repr__(self) -> str:
        rows = [["", "Threshold", "Chance of reaching it", "Traffic to settle", "Reward given up"]]
        rows += [
            [
                "*" if each.threshold == self.threshold else "",
                f"{each.threshold:g}",
                _percent(each.chance),
                "no such run" if np.isnan(each.traffic) else _traffic(each.traffic),
                with_error(each.given_up, each.given_up_error),
            ]
            for each in self.candidates
        ]
        best, totals = int(self.rates.argmax()), self.totals
        reason = (
            ", though no candidate is likely to be reached"
            if max(each.chance for each in self.candidates) < LIKELY
            else f". Some arm reaches it with a chance of {LIKELY:.0%} or more.\nAmong such "
            "thresholds, it is the lowest that gives up about as little as any"
        )
        return (
            f"Of {len(totals.arms):,} arms, {totals.arms[best]!r} looks best: "
            f"{totals.sums[best]:,.10g} of {totals.counts[best]:,.10g}, "
            f"shrunk to {self.rates[best]:.3g}. "
            f"The overall mean is {totals.sums.sum() / totals.counts.sum():.3g}.\n\n"
            f"{table(rows)}\n\n"
            f"* Recommended: {self.threshold:g}{reason}.\n"
            f"Reward is given up against the {self.thompson_reward:,.0f} that Thompson sampling "
            f"earns in {self.horizon:,} decisions;\nbelow 0, satisficing earns more. "
            f"Mean ± standard error of {self.runs:,} runs."
        )

    def plot(self) -> "Figure":
        """Draw the three figures against the threshold, with pyplot. Needs `satcore[plot]`."""
        from satcore.logs._advice_plot import draw

        return draw(np.array([astuple(each) for each in self.candidates]), self.threshold, LIKELY)

    def to_csv(self, path: FilePath) -> None:
        """Write a row for each candidate. A traffic that is not finite is left empty."""
        with Path(path).open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow([*(field.name for field in fields(Candidate)), "recommended"])
            for each in self.candidates:
                cells = [value if np.isfinite(value) else "" for value in astuple(each)]
                writer.writerow([*cells, each.threshold == self.threshold])


def _percent(chance: float) -> str:
    return "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"{chance:.0%}"


def _traffic(decisions: float) -> str:
    return f"{decisions:,.0f}" if np.isfinite(decisions) else "not in time"
