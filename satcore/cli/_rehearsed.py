"""The outcome of `satcore rehearse`, as a table, a plot and JSON."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from satcore._text import table
from satcore.cli._output import paragraph
from satcore.evaluation import Result, Results, Traffic
from satcore.evaluation._summary import summarise, with_error
from satcore.evaluation._traffic import share_within

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TITLES = "Threshold", "Window", "Half-life", "Explore", "Detect changes"
_MOST_PLOTTED = 8


class Setting(NamedTuple):
    """Lengths of time are in seconds."""

    threshold: float
    window: float
    half_life: float | None
    explore: float
    detect_changes: bool

    def cells(self) -> list[str]:
        half_life = "none" if self.half_life is None else f"{self.half_life:,.15g} s"
        numbers = (
            f"{self.threshold:.15g}",
            f"{self.window:,.15g} s",
            half_life,
            f"{self.explore:.15g}",
        )
        return [*numbers, "yes" if self.detect_changes else "no"]

    @staticmethod
    def names(settings: Sequence["Setting"]) -> list[str]:
        """Name each setting by what sets it apart from the others."""
        rows = [each.cells() for each in settings]
        varied = [i for i in range(len(_TITLES)) if len({row[i] for row in rows}) > 1] or [1]
        return [", ".join(f"{_TITLES[i].lower()} {row[i]}" for i in varied) for row in rows]


class Rehearsed:
    """The settings in order of their reward.

    `most` is what the best arm at each step would earn, and `best_rate` the highest of the rates.
    """

    def __init__(
        self,
        settings: Sequence[Setting],
        results: Results[Result],
        most: float,
        traffic: Traffic,
        best_rate: float,
    ) -> None:
        from scipy.special import stdtrit

        self._settings, self._results, self._most = settings, results, most
        self._seen, self._best_rate = [share_within(traffic, s.window) for s in settings], best_rate
        regrets = np.array([result.regret[:, -1] for result in results.values()]).T
        self._runs, self._horizon = len(regrets), int(next(iter(results.values())).steps[-1])
        self._lost, self._errors = summarise(regrets)
        self._order = self._lost.argsort(kind="stable").tolist()
        self._best = self._order[0]
        behind, error = summarise(regrets - regrets[:, [self._best]])
        errors_allowed = stdtrit(self._runs - 1, 0.975)
        self._level = [i for i in self._order if behind[i] <= errors_allowed * error[i]]
        self._seconds = self._horizon / traffic.per_second
        self._learns = any(each.window < self._seconds for each in settings)
        self._has_winner = self._learns and len(self._level) == 1

    def _is_in_reach(self, i: int) -> bool:
        return self._settings[i].threshold <= self._best_rate * self._seen[i]

    def __str__(self) -> str:
        rows = [["", *_TITLES, "Clicks seen", "Reward", "Of the most"]]
        for i in self._order:
            mark = ("*" if self._has_winner else "=") * (self._learns and i in self._level)
            earned = self._most - self._lost[i]
            share = f"{earned / self._most:.1%}" if self._most else ""
            reward = with_error(earned, self._errors[i])
            rows.append([mark, *self._settings[i].cells(), f"{self._seen[i]:.1%}", reward, share])
        heading = (
            f"{self._horizon:,} decisions take {self._seconds:,.0f} s. The best arm at each step "
            f"would earn {self._most:,.0f}.\nMean ± standard error of {self._runs:,} runs:"
        )
        words = "\n".join(map(paragraph, [self._advice(), *self._out_of_reach()]))
        return f"{heading}\n\n{table(rows)}\n\n{words}"

    def _advice(self) -> str:
        if not self._learns:
            return "No window closes, so no setting is recommended: give a longer --horizon."
        if not self._has_winner:
            return (
                f"= These {len(self._level)} settings tie: the runs cannot tell which earns most. "
                "More --runs may part them."
            )
        best = self._settings[self._best]
        words = ", ".join(f"{name}={value!r}" for name, value in best._asdict().items())
        return f"* Recommended, as it earns most: {words}."

    def _out_of_reach(self) -> list[str]:
        """Say for each window which thresholds no arm reaches with the clicks that it sees."""
        lowest: dict[float, int] = {}
        for i in sorted(self._order, key=lambda i: self._settings[i].threshold):
            if not self._is_in_reach(i):
                lowest.setdefault(self._settings[i].window, i)
        return [
            f"A threshold of {self._settings[i].threshold:.15g} or more is out of reach in a "
            f"window of {window:,.15g} s, where the best arm's rate is "
            f"{self._best_rate * self._seen[i]:.4g}: the policy would never settle."
            for window, i in sorted(lowest.items())
        ]

    def document(self) -> dict[str, object]:
        rows = [
            {
                **self._settings[i]._asdict(),
                "reward": self._most - self._lost[i],
                "standard_error": self._errors[i],
                "level_with_best": i in self._level,
                "seen": self._seen[i],
                "in_reach": self._is_in_reach(i),
            }
            for i in self._order
        ]
        return {
            "recommended": self._settings[self._best]._asdict() if self._has_winner else None,
            "horizon": self._horizon,
            "seconds": self._seconds,
            "runs": self._runs,
            "best_reward": self._most,
            "settings": rows,
        }

    def plot(self) -> "Figure":
        """Draw the reward lost over time: of the best settings, and of the worst for comparison."""
        names = list(self._results)
        shown = [names[i] for i in (*self._order[: _MOST_PLOTTED - 1], self._order[-1])]
        figure = Results({name: self._results[name] for name in shown}, ["regret"]).plot()
        figure.axes[0].set(xlabel="Decisions", ylabel="Reward lost against the best arm")
        figure.set_figwidth(6 + 0.085 * max(map(len, shown)))
        return figure
