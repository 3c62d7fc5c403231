"""The figure of a Verdict. Importing this imports Matplotlib."""

import math
import textwrap

from satcore._extras import needs_extra
from satcore._notebook import shown_once
from satcore._stats.families import FAMILIES
from satcore._text import printable
from satcore.bandits._verdict import words
from satcore.bandits._verdict.findings import AnyVerdict, Comparison

with needs_extra("plot"):
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, PercentFormatter

_MOST_ARMS, _LONGEST_NAME, _LINE, _MOST_LINES = 21, 60, 150, 4
_COLOURS = {"better": "#1a7f37", "worse": "#c62828", "unproven": "#3b6ea8", "control": "0.4"}
_WIDE = 8  # times the narrowest interval: a wider one does not set the scale, and runs off the axis


def draw(verdict: AnyVerdict) -> Figure:
    """Draw the control, the arms that are proven better, and those likeliest to be best."""
    arms = words.ranked(verdict)[:_MOST_ARMS]
    lines = [
        line
        for paragraph in words.paragraphs(verdict)
        for line in textwrap.wrap(paragraph, _LINE, max_lines=_MOST_LINES)
    ]
    height = 1.3 + 0.19 * len(lines) + 0.5 * len(arms)
    figure = pyplot.figure(figsize=(12, height), layout="constrained")
    means, lifts, chances = figure.subplots(1, 3, sharey=True, width_ratios=[3, 4, 2])
    against = [verdict.comparisons.get(arm) for arm in arms]
    colours = [_COLOURS[each.outcome if each else "control"] for each in against]
    _draw_means(means, verdict, arms, colours)
    _draw_lifts(lifts, verdict, against, colours)

    likelihoods = [verdict.chance_best[arm] for arm in arms]
    bars = chances.barh(range(len(arms)), likelihoods, 0.6, color=colours)
    chances.bar_label(bars, list(map(words.rounded_chance, likelihoods)), padding=3)
    hidden = len(verdict.counts) - len(arms)
    more = f"\n({hidden:,} more arms are not shown)" if hidden else ""
    chances.set(xlabel=f"Chance of being best{more}", xlim=(0, 1.3), xticks=[0, 0.5, 1])
    chances.xaxis.set_major_formatter(PercentFormatter(1))

    names = list(map(_label, arms))
    names[0] += "" if names[0].casefold() == "control" else " (control)"
    means.set_yticks(range(len(arms)), names, parse_math=False, usetex=False)
    means.set_ylim(len(arms) - 0.5, -0.6)
    heading = "\n".join(lines)
    figure.suptitle(heading, x=0.01, ha="left", fontsize=10, parse_math=False, usetex=False)
    return shown_once(figure)


def _draw_means(axes: Axes, verdict: AnyVerdict, arms: list[int | str], colours: list[str]) -> None:
    rows = [i for i, arm in enumerate(arms) if verdict.counts[arm] and verdict.leader is not None]
    spans = {i: (verdict.means[arms[i]], *verdict.intervals[arms[i]]) for i in rows}
    _draw_intervals(axes, spans, colours, [])
    measure = "Rate" if FAMILIES[verdict.family].is_rate else "Mean a view"
    axes.set_xlabel(f"{measure}, with its {100 * verdict.confidence:g}% interval")
    if FAMILIES[verdict.family].is_rate:
        axes.xaxis.set_major_formatter(FuncFormatter(lambda rate, _: f"{100 * rate:.4g}%"))


def _draw_lifts(
    axes: Axes, verdict: AnyVerdict, against: list[Comparison | None], colours: list[str]
) -> None:
    spans = {row: (each.lift, *each.interval) for row, each in enumerate(against) if each}
    _draw_intervals(axes, spans, colours, [0.0])
    axes.axvline(0, color="0.3", lw=1)
    for row, each in enumerate(against):
        if each is not None:
            lift, span = words.lift_texts(each)
            text = f"{each.outcome}: {lift} ({span})" if lift and span else each.outcome
            place = axes.get_yaxis_transform()
            ground = {"color": "white", "pad": 1, "alpha": 0.8}
            axes.text(0.02, row - 0.2, text, transform=place, c=colours[row], size=9, bbox=ground)
    direction = "\n(lower is better)" if verdict.lower_is_better else ""
    confidence = f"{100 * verdict.confidence:g}%"
    axes.set_xlabel(f"Lift over the control, with its {confidence} interval{direction}")
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda lift, _: f"{100 * lift:+.4g}%" if lift else "0")
    )


def _draw_intervals(
    axes: Axes, spans: dict[int, tuple[float, float, float]], colours: list[str], shown: list[float]
) -> None:
    """Draw each row's value between its bounds, on a scale that also has the values `shown`."""
    narrowest = min((high - low for _, low, high in spans.values()), default=0)
    for value, low, high in spans.values():
        is_narrow = high - low <= _WIDE * narrowest or narrowest == math.inf
        if is_narrow or high - low < abs(value):
            shown = shown + [each for each in (value, low, high) if math.isfinite(each)]
    least, most = min(shown, default=0), max(shown, default=1)
    margin = 0.08 * (most - least) or 0.1
    left, right = least - margin, most + margin
    for row, (value, low, high) in spans.items():
        ends = [min(max(bound, left), right) for bound in (low, high)]
        axes.plot(ends, [row, row], color=colours[row], lw=2)
        for place, mark, is_drawn in (
            (value, "o", left <= value <= right),
            (left, "<", low < left),
            (right, ">", high > right),
        ):
            if is_drawn:
                axes.plot(place, row, mark, color=colours[row], clip_on=False)
    axes.set_xlim(left, right)
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="x", alpha=0.3)


def _label(arm: int | str) -> str:
    name = printable(str(arm))
    name = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..."
    return textwrap.fill(name, 36)
