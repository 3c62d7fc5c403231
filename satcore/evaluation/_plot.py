"""Curves with bands. Importing this imports Matplotlib."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._extras import needs_extra
from satcore._notebook import shown_once
from satcore._text import printable
from satcore.bounds import Bound
from satcore.evaluation._summary import Curve

with needs_extra("plot"):
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.legend import Legend
    from matplotlib.lines import Line2D
    from matplotlib.ticker import StrMethodFormatter

# Curves often coincide, and colours alone fail some readers.
_LINE_STYLES = ("-", "--", "-.", ":")


class Subplot(NamedTuple):
    label: str
    curves: Mapping[str, Curve]
    bounds: Sequence[Bound]
    starts_at_zero: bool = True


def draw(steps: NDArray[np.int64], panels: Sequence[Subplot], runs: int, ax: Axes | None) -> Figure:
    note = f"Mean of {runs:,} runs ± 2 standard errors" if runs > 1 else "One run"
    styles = cycle(_LINE_STYLES[::-1])
    if ax is not None:
        (panel,) = panels
        lines = _curves(ax, steps, panel) + _bounds(ax, steps, panel, styles)
        _as_text(ax.legend(lines, _labels(lines), title=note, title_fontsize="small"))
        figure = ax.get_figure(root=True)
        assert figure is not None
        return figure

    figure = pyplot.figure(figsize=(4.2 * len(panels) + 2.8, 4.2), layout="constrained")
    levels = []
    for position, panel in enumerate(panels, 1):
        ax = figure.add_subplot(1, len(panels), position)
        lines = _curves(ax, steps, panel)
        levels += _bounds(ax, steps, panel, styles)
    lines += levels
    _as_text(figure.legend(lines, _labels(lines), loc="outside right center", frameon=False))
    figure.suptitle(note, fontsize="medium")
    return shown_once(figure)


def _curves(ax: Axes, steps: NDArray[np.int64], panel: Subplot) -> list[Line2D]:
    lines = []
    for (name, (mean, error)), style in zip(panel.curves.items(), cycle(_LINE_STYLES)):
        marker = "o" if len(steps) == 1 else None
        (line,) = ax.plot(steps, mean, linestyle=style, marker=marker, label=printable(name))
        ax.fill_between(
            steps, mean - 2 * error, mean + 2 * error, color=line.get_color(), alpha=0.2, lw=0
        )
        lines.append(line)
    ax.set(xlabel="Step", ylabel=panel.label)
    if _has_early_steps(steps):
        ax.set(xscale="log", xlabel="Step (logarithmic)")
        ax.set_xlim(left=steps[0])
    else:
        ax.set_xlim(left=0)
        ax.locator_params(axis="x", nbins=5, integer=True)
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    if panel.starts_at_zero and all(curve.mean.min() >= 0 for curve in panel.curves.values()):
        ax.set_ylim(bottom=0)
    ax.grid(alpha=0.3)
    return lines


def _has_early_steps(steps: NDArray[np.int64]) -> bool:
    """Tell whether a linear axis would hide many of the steps in its first hundredth."""
    return bool(np.count_nonzero(steps <= steps[-1] / 100) >= max(len(steps) / 10, 3))


def _bounds(
    ax: Axes, steps: NDArray[np.int64], panel: Subplot, styles: Iterator[str]
) -> list[Line2D]:
    lines = []
    for bound, style in zip(panel.bounds, styles, strict=False):
        subject = f"for {bound.policy}" if bound.policy else "on a hard instance"
        label = f"{bound.kind.capitalize()} bound {subject}\n({bound.source})"
        span = ax.get_xlim()[0], min(bound.horizon or steps[-1], steps[-1])
        lines += ax.plot(span, [bound.value] * 2, "k", linestyle=style, lw=1, label=label)
    top = ax.get_ylim()[1]
    highest = max((bound.value for bound in panel.bounds), default=0)
    ax.set_ylim(top=max(top, 1.05 * highest))
    if highest > 3 * top:  # a loose bound would flatten the curves
        make_logarithmic(ax)
    return lines


def make_logarithmic(ax: Axes) -> None:
    if ax.get_yscale() == "linear":
        bottom, top = ax.get_ylim()
        ax.set_yscale("symlog", linthresh=1)
        ax.set(ylim=(bottom, 2 * top), ylabel=f"{ax.get_ylabel()} (logarithmic above 1)")


def _labels(lines: Sequence[Line2D]) -> list[str]:
    """Give the lines' labels. A legend that found them itself would drop any starting with _."""
    return [str(line.get_label()) for line in lines]


def _as_text(legend: Legend) -> None:
    for text in legend.get_texts():
        text.set_parse_math(False)
        text.set_usetex(False)
