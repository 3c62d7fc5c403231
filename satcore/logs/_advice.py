"""Advice on a threshold, as a table, a plot and a CSV file."""

import csv
import textwrap
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from satcore import _notebook
from satcore._state import FilePath
from satcore._text import table
from satcore.bandits._totals import Totals
from satcore.evaluation._summary import with_error

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

LIKELY = 0.8


@dataclass(frozen=True)
class Candidate:
    """What to expect of `SatThompson` with one threshold.

    Attributes:
        threshold: The threshold.
        chance: The probability that some arm's true rate reaches the threshold. If there is a
            window, the rate counts only the rewards that come within it.
        traffic: If an arm reaches the threshold, the median number of decisions after which no arm
            below the threshold is played again. It is infinite if most runs were still playing
            such arms near the horizon, and NaN if no run had an arm that reaches the threshold. It
            is rough where `chance` is low, because few runs then count.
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
        threshold: The one recommended. It is a high one that some arm is likely to reach, unless
            another with a chance of 80% or more clearly earns more. Failing those, the likeliest.
        candidates: In ascending order.
        totals: What the advice rests on.
        rates: Each arm's shrunk rate, in the order of `totals.arms`.
        horizon: The decisions in a simulated run.
        runs: The runs of each candidate.
        thompson_reward: Thompson sampling's mean total reward by the horizon.
        window: The window in seconds, as given or as advised; or None without traffic.
        seen: The share of the clicks that come within it. The thresholds allow for the rest.
        tied: The other likely thresholds, where the runs do not show them to earn less.
    """

    threshold: float
    candidates: tuple[Candidate, ...]
    totals: Totals[int | str]
    rates: NDArray[np.float64]
    horizon: int
    runs: int
    thompson_reward: float
    window: float | None = None
    seen: float = 1.0
    tied: tuple[float, ...] = ()

    def __repr__(self) -> str:
        rows = [["", "Threshold", "Chance of reaching it", "Traffic to settle", "Reward given up"]]
        rows += [
            [
                "*" if each.threshold == self.threshold else "=" * (each.threshold in self.tied),
                f"{each.threshold:g}",
                _percent(each.chance),
                "no such run" if np.isnan(each.traffic) else _traffic(each.traffic),
                with_error(each.given_up, each.given_up_error),
            ]
            for each in self.candidates
        ]
        best, totals = int(self.rates.argmax()), self.totals
        return (
            f"Of {len(totals.arms):,} arms, {totals.arms[best]!r} looks best: "
            f"{totals.sums[best]:,.10g} of {totals.counts[best]:,.10g}, "
            f"shrunk to {self.rates[best]:.3g}. "
            f"The overall mean is {totals.sums.sum() / totals.counts.sum():.3g}.\n\n"
            f"{table(rows)}\n\n"
            f"{self._in_words()}\n"
            f"Reward is given up against the {self.thompson_reward:,.0f} that Thompson sampling "
            f"earns in {self.horizon:,} decisions;\nbelow 0, satisficing earns more. "
            f"Mean ± standard error of {self.runs:,} runs."
        )

    def _in_words(self) -> str:
        lines = [f"* Recommended: {self.threshold:g}"]
        if self.window is not None:
            lines[0] += f", with a window of {self.window:,.15g} s"
        if max(each.chance for each in self.candidates) < LIKELY:
            lines[0] += ", though no candidate is likely to be reached."
        else:
            lines[0] += (
                f". Some arm reaches it with a chance of {LIKELY:.0%} or more, and no such "
                "threshold clearly earns more."
            )
        if self.tied:
            lines.append("= Tied with it: the runs cannot tell which of these earns most.")
        if self.seen < 1:
            lines.append(
                f"That window sees {self.seen:.1%} of the clicks, so the thresholds are for rates "
                "that are lower by the rest."
            )
        return "\n".join(textwrap.fill(line, 100) for line in lines)

    def plot(self) -> "Figure":
        """Draw the three figures against the threshold, with pyplot. Needs `satcore[plot]`."""
        from satcore.logs._advice_plot import draw

        figures = np.array([astuple(each) for each in self.candidates])
        return draw(figures, self.threshold, LIKELY, self.window)

    def to_frame(self) -> "DataFrame":
        """Give a pandas frame with a row for each candidate. Needs pandas."""
        return _notebook.frame(self._columns())

    def to_csv(self, path: FilePath) -> None:
        """Write a row for each candidate. A traffic that is not finite is left empty."""
        columns = self._columns()
        with Path(path).open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(columns)
            for row in zip(*columns.values(), strict=True):
                writer.writerow([value if np.isfinite(value) else "" for value in row])

    def _columns(self) -> dict[str, list[float]]:
        columns = {
            field.name: [getattr(each, field.name) for each in self.candidates]
            for field in fields(Candidate)
        }
        return columns | {
            "recommended": [each == self.threshold for each in columns["threshold"]],
            "tied": [each in self.tied for each in columns["threshold"]],
        }


def _percent(chance: float) -> str:
    return "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"{chance:.0%}"


def _traffic(decisions: float) -> str:
    return f"{decisions:,.0f}" if np.isfinite(decisions) else "not in time"
