"""The figure of an Advice. Importing this imports Matplotlib."""

import numpy as np
from numpy.typing import NDArray

from satcore._extras import needs_extra
from satcore._notebook import shown_once

with needs_extra("plot"):
    from matplotlib import pyplot
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter, StrMethodFormatter


def draw(
    candidates: NDArray[np.float64], recommended: float, likely: float, window: float | None
) -> Figure:
    """Draw the advice from a table that has a row of each Candidate's fields."""
    thresholds, chances, traffic, given_up, errors = candidates.T
    figure = pyplot.figure(figsize=(12, 3.9), layout="constrained")
    reach, settle, cost = figure.subplots(1, 3, sharex=True)
    reach.plot(thresholds, chances, "o-")
    reach.set(title="Chance that some arm reaches it", ylim=(-0.03, 1.03))
    reach.yaxis.set_major_formatter(PercentFormatter(1))
    settle.plot(thresholds, np.where(np.isfinite(traffic), traffic, np.nan), "o-")
    settle.set(title="Decisions to settle, if one does", ylim=(0, None))
    settle.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    if (late := thresholds[np.isinf(traffic)]).size:
        top = settle.get_xaxis_transform()
        settle.plot(late, [0.97] * len(late), "^", transform=top, label="Not within the horizon")
        settle.legend(loc="center left")
    cost.errorbar(thresholds, given_up, 2 * errors, fmt="o-", capsize=3)
    cost.axhline(0, color="k", lw=0.8)
    cost.set(title="Reward given up (± 2 s.e.)")
    for ax in (reach, settle, cost):
        ax.axvline(recommended, color="C2", linestyle="--")
        if (unlikely := thresholds[chances < likely]).size:
            ax.axvspan(unlikely[0], thresholds[-1], color="k", alpha=0.07, lw=0)
        ax.set(xlabel="Threshold")
        ax.locator_params(axis="x", nbins=5)
        ax.grid(alpha=0.3)
    within = "" if window is None else f" in a window of {window:,.15g} s"
    figure.suptitle(
        f"Recommended threshold: {recommended:g}{within} (dashed).\n"
        f"Shaded: a chance below {likely:.0%}. Reward is given up against Thompson sampling."
    )
    return shown_once(figure)
