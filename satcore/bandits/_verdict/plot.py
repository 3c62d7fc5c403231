"""The figure of a Verdict. Importing this imports Matplotlib."""

import textwrap

from satcore._extras import needs_extra
from satcore._notebook import shown_once
from satcore._text import printable
from satcore.bandits._verdict.record import Verdict, rounded_chance

with needs_extra("plot"):
    from matplotlib import pyplot
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

_MOST_ARMS, _LONGEST_NAME, _LINE = 20, 60, 115


def draw(verdict: Verdict[int | str]) -> Figure:
    """Draw the control, and the arms that are likeliest to be best."""
    ranked = sorted(verdict.chance_best, key=lambda arm: -verdict.chance_best[arm])
    arms = list(dict.fromkeys([verdict.control, *ranked[:_MOST_ARMS]]))
    heading = textwrap.fill(str(verdict), _LINE, max_lines=5)
    figure = pyplot.figure(figsize=(11, 2.3 + 0.42 * len(arms)), layout="constrained")
    means, chances = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    for row, arm in enumerate(arms):
        colour = "C2" if arm == verdict.leader else "0.4" if arm == verdict.control else "C0"
        if verdict.counts[arm] and verdict.leader is not None:
            means.plot(verdict.intervals[arm], [row, row], color=colour, lw=2)
            means.plot(verdict.means[arm], row, "o", color=colour)
        bar = chances.barh(row, verdict.chance_best[arm], 0.6, color=colour)
        chances.bar_label(bar, [rounded_chance(verdict.chance_best[arm])], padding=3)
    names = [_label(arm) + (" (control)" if arm == verdict.control else "") for arm in arms]
    means.set_yticks(range(len(arms)), names, parse_math=False, usetex=False)
    means.set_ylim(len(arms) - 0.5, -0.5)
    measure = "Revenue a view" if verdict.family == "revenue" else "Rate"
    means.set_xlabel(f"{measure}, with its {100 * verdict.confidence:g}% credible interval")
    if verdict.family != "revenue":
        means.xaxis.set_major_formatter(PercentFormatter(1))
    means.locator_params(axis="x", nbins=6)
    means.grid(axis="x", alpha=0.3)
    hidden = len(ranked) - len(arms)
    more = f" ({hidden:,} more arms are not shown)" if hidden else ""
    chances.set(xlabel=f"Chance of being best{more}", xlim=(0, 1.16), xticks=[0, 0.5, 1])
    chances.xaxis.set_major_formatter(PercentFormatter(1))
    figure.suptitle(heading, x=0.01, ha="left", fontsize=11, parse_math=False, usetex=False)
    return shown_once(figure)


def _label(arm: int | str) -> str:
    name = printable(str(arm))
    name = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..."
    return textwrap.fill(name, 36)
