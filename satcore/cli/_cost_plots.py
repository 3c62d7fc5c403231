"""The figures of `compare --costs` and `advise --costs`. Importing this imports Matplotlib."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from satcore._extras import needs_extra
from satcore._text import printable
from satcore.cli._priced import Priced
from satcore.evaluation._summary import Curve

with needs_extra("plot"):
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import StrMethodFormatter

_MOST_NAMED = 12  # arms, or else only those of the cheapest mixes are named
_LONGEST_NAME = 30
_LINE_HEIGHT = 0.05  # of a name, as a share of the costs' range
_MARKERS, _LINE_STYLES = "osD^vP", ("-", "--", "-.", ":")


def draw_advice(
    priced: Priced, levels: Sequence[float], costs: Mapping[str, Sequence[float]]
) -> Figure:
    """Draw each policy's cost at each threshold, over the arms and their cheapest mixes."""
    figure, ax = pyplot.subplots(figsize=(8.5, 5.2), layout="constrained")
    _draw_arms(ax, priced, "Threshold, or an arm's mean reward")
    for (name, own), marker in zip(costs.items(), cycle(_MARKERS)):
        ax.plot(levels, own, marker=marker, markersize=5, label=name)
    ax.set_title("What each threshold costs")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


def draw_race(
    priced: Priced, level: float, steps: NDArray[np.int64], curves: Mapping[str, Sequence[Curve]]
) -> Figure:
    """Draw where each policy ends among the arms, and its cost and mean reward on the way."""
    figure = pyplot.figure(figsize=(12.5, 5.6), layout="constrained")
    panels = figure.subplot_mosaic([["end", "cost"], ["end", "reward"]], width_ratios=[1.25, 1])
    _draw_arms(panels["end"], priced, "Mean reward")
    panels["end"].axvline(level, color="k", linestyle=":", label="Threshold")
    panels["reward"].axhline(level, color="k", linestyle=":")
    for i, (name, (cost, reward)) in enumerate(curves.items()):
        colour, marker = f"C{i % 10}", _MARKERS[i % len(_MARKERS)]
        end = reward.mean[-1], cost.mean[-1]
        panels["end"].plot(*end, marker, color=colour, markersize=9, label=name)
        for ax, (mean, error) in ((panels["cost"], cost), (panels["reward"], reward)):
            ax.plot(steps, mean, color=colour, linestyle=_LINE_STYLES[i % len(_LINE_STYLES)])
            ax.fill_between(
                steps, mean - 2 * error, mean + 2 * error, color=colour, alpha=0.2, lw=0
            )
    panels["end"].set_title(f"After {steps[-1]:,} requests")
    panels["cost"].set(title="So far, ± 2 standard errors", ylabel="Cost of a request")
    panels["reward"].set(xlabel="Requests", ylabel="Mean reward")
    _scale_costs(panels["cost"], priced)
    for ax in (panels["cost"], panels["reward"]):
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        ax.set_xlim(left=0)
        ax.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=7, frameon=False)
    return figure


def _draw_arms(ax: Axes, priced: Priced, label: str) -> None:
    """Mark each arm, and draw the cheapest mixes. A name stands on the side that has room."""
    frontier, means, costs = priced.frontier, priced.means, priced.costs
    levels = np.union1d(np.linspace(means[frontier[0]], means[frontier[-1]], 400), means[frontier])
    least = np.interp(levels, means[frontier], costs[frontier])
    ax.plot(levels, least, color="0.55", lw=1.2, label="Cheapest fixed mix")
    ax.plot(means, costs, "x", color="k", label="One arm")
    middle, heights = (means.min() + means.max()) / 2, np.log(costs) if _is_wide(priced) else costs
    for arm in range(len(means)) if len(means) <= _MOST_NAMED else frontier:
        name, side = printable(priced.arms[arm]), -1 if means[arm] > middle else 1
        drops = (heights[arm] - heights) / (np.ptp(heights) or 1)
        is_crowded = ((means > means[arm]) & (drops > 0) & (drops < _LINE_HEIGHT)).any()
        ax.annotate(
            name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "...",
            (means[arm], costs[arm]),
            (6 * side, 4 if side < 0 or is_crowded else -10),
            textcoords="offset points",
            horizontalalignment="right" if side < 0 else "left",
            fontsize="small",
            parse_math=False,
            usetex=False,
        )
    ax.set(xlabel=label, ylabel="Cost of a request")
    _scale_costs(ax, priced)
    ax.margins(y=0.08)
    ax.grid(alpha=0.3)


def _is_wide(priced: Priced) -> bool:
    """Tell whether the costs call for a logarithmic scale: they lie far apart, and none is 0."""
    return bool(0 < 10 * priced.costs.min() < priced.costs.max())


def _scale_costs(ax: Axes, priced: Priced) -> None:
    if _is_wide(priced):
        ax.set_yscale("log")
        ax.set_ylabel(f"{ax.get_ylabel()} (logarithmic)")
