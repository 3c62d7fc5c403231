"""An experiment's figure. Importing this imports Matplotlib."""

import textwrap
from collections.abc import Mapping

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from satcore._papers._experiment import Experiment, Race
from satcore.bandits import Bandit
from satcore.evaluation import Results
from satcore.evaluation._plot import make_logarithmic
from satcore.evaluation._results import Recorded
from satcore.evaluation._summary import title

_MEANINGS = {
    "regret": "reward lost against the best possible",
    "satisficing_regret": "reward lost against the threshold",
    "sufficient_regret": "reward lost against the worst arm above the threshold",
    "unsatisfying_steps": "steps spent sampling, or on a policy that pays below the threshold",
    "window_shortfall": "how far each 100 steps' average reward is below the threshold, summed",
}


def first_pulls(results: Results[Recorded]) -> dict[str, NDArray[np.int64]]:
    return {name: vars(result)["pulls"][0] for name, result in results.items()}


def draw(experiment: Experiment, outcomes: Mapping[str, Results[Recorded]]) -> Figure:
    rows, columns = len(experiment.panels), len(experiment.panels[0])
    figure = pyplot.figure(figsize=(5.8 * columns, 5.2 * rows + 0.8), layout="constrained")
    panels = [panel for row in experiment.panels for panel in row]
    for position, panel in enumerate(panels, 1):
        ax, race = figure.add_subplot(rows, columns, position), experiment.races[panel.race]
        if panel.measure == "pulls":
            _pulls(ax, race, outcomes[panel.race])
        else:
            outcomes[panel.race].plot(panel.measure, ax=ax, bounds=panel.bounds)
        if panel.logarithmic:
            make_logarithmic(ax)
        _move_legend_below(ax)
        ax.set_title(f"{race.title}; threshold {race.threshold:g}", fontsize="medium")
    figure.suptitle(experiment.title)
    drawn = dict.fromkeys(panel.measure for panel in panels if panel.measure != "pulls")
    key = " ".join(f"{title(measure)}: {_MEANINGS[measure]}." for measure in drawn)
    figure.supxlabel(textwrap.fill(f"{key} Lower is better.", 75 * columns), fontsize="medium")
    return figure


def _pulls(ax: Axes, race: Race, results: Results[Recorded]) -> None:
    assert isinstance(race.env, Bandit)
    means = race.env.means
    width = np.diff(means).min() / (len(results) + 1)
    for position, (name, pulls) in enumerate(first_pulls(results).items()):
        ax.bar(means + (position - (len(results) - 1) / 2) * width, pulls, width, label=name)
    ax.axvline(race.threshold, color="black", linestyle=":", label="Threshold", zorder=0)
    ax.set(xlabel="The arm's mean reward", ylabel="Pulls in one run (logarithmic)", yscale="log")


def _move_legend_below(ax: Axes) -> None:
    """Move the legend below the axes, where it can hide no curve."""
    old = ax.get_legend()
    ax.legend(
        title=old.get_title().get_text() if old else None,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.14),
        ncols=2,
        fontsize="small",
        frameon=False,
    )
