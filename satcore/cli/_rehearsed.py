"""The outcome of `satcore rehearse`, as a table, a plot and JSON."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from satcore._text import table
from satcore.cli._output import paragraph
from satcore.evaluation import Result, Results
from satcore.evaluation._summary import summarise, with_error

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
    """`most` is what the best arm at each step would earn, and `seconds` the length of a run."""

    def __init__(
        self, settings: Sequence[Setting], results: Results[Result], most: float, seconds: float
    ) -> None:
        self._settings, self._results, self._most, self._seconds = settings, results, most, seconds
        regrets = np.array([result.regret[:, -1] for result in results.values()]).T
        self._runs, self._horizon = len(regrets), int(next(iter(results.values())).steps[-1])
        self._lost, self._errors = summarise(regrets)
        self._order = self._lost.argsort(kind="stable").tolist()
        self._best = self._order[0]
        behind, error = summarise(regrets - regrets[:, [self._best]])
        self._level = [i for i in self._order[1:] if behind[i] <= 2 * error[i]]
        self._learns = any(each.window < seconds for each in settings)

    def __str__(self) -> str:
        rows = [["", *_TITLES, "Reward", "Of the most"]]
        for i in self._order:
            mark = "*" if i == self._best else "=" if i in self._level else ""
            earned = self._most - self._lost[i]
            share = f"{earned / self._most:.1%}" if self._most else ""
            reward = with_error(earned, self._errors[i])
            rows.append([mark * self._learns, *self._settings[i].cells(), reward, share])
        heading = (
            f"{self._horizon:,} decisions take {self._seconds:,.0f} s. The best arm at each step "
            f"would earn {self._most:,.0f}.\nMean ± standard error of {self._runs:,} runs:"
        )
        return f"{heading}\n\n{table(rows)}\n\n{paragraph(self._advice())}"

    def _advice(self) -> str:
        if not self._learns:
            return "No window closes, so no setting is recommended: give a longer --horizon."
        best = self._settings[self._best]
        words = ", ".join(f"{name}={value!r}" for name, value in best._asdict().items())
        level = " Those marked = are level with it, within two standard errors of the difference."
        return f"* Recommended, as it earns most: {words}.{level * bool(self._level)}"

    def document(self) -> dict[str, object]:
        rows = [
            {
                **self._settings[i]._asdict(),
                "reward": self._most - self._lost[i],
                "standard_error": self._errors[i],
                "level_with_best": i == self._best or i in self._level,
            }
            for i in self._order
        ]
        return {
            "recommended": self._settings[self._best]._asdict() if self._learns else None,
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
