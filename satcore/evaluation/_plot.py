"""Curves with bands. Importing this imports Matplotlib."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from satcore._extras import needs_extra
from satcore._text import printable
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


def draw(
    steps: NDArray[np.int64], panels: Mapping[str, Mapping[str, Curve]], runs: int, ax: Axes | None
) -> Figure:
    """`panels` maps the label of a vertical axis to its curves, by policy."""
    note = f"Mean of {runs:,} runs ± 2 standard errors" if runs > 1 else "One run"
    if ax is not None:
        ((label, curves),) = panels.items()
        _as_text(ax.legend(_panel(ax, steps, label, curves), _names(curves), title=note))
        figure = ax.get_figure(root=True)
        assert figure is not None
        return figure

    figure = pyplot.figure(figsize=(4.2 * len(panels) + 2.8, 4.2), layout="constrained")
    for position, (label, curves) in enumerate(panels.items(), 1):
        lines = _panel(figure.add_subplot(1, len(panels), position), steps, label, curves)
    _as_text(figure.legend(lines, _names(curves), loc="outside right center", frameon=False))
    figure.suptitle(note, fontsize="medium")
    return figure


def _panel(
    ax: Axes, steps: NDArray[np.int64], label: str, curves: Mapping[str, Curve]
) -> list[Line2D]:
    lines = []
    for (name, (mean, error)), style in zip(curves.items(), cycle(_LINE_STYLES)):
        marker = "o" if len(steps) == 1 else None
        (line,) = ax.plot(steps, mean, linestyle=style, marker=marker, label=printable(name))
        ax.fill_between(
            steps, mean - 2 * error, mean + 2 * error, color=line.get_color(), alpha=0.2, lw=0
        )
        lines.append(line)
    ax.set(xlabel="Step", ylabel=label)
    ax.set_xlim(left=0)
    if all(curve.mean.min() >= 0 for curve in curves.values()):
        ax.set_ylim(bottom=0)
    ax.locator_params(axis="x", nbins=5, integer=True)
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.grid(alpha=0.3)
    return lines


def _names(curves: Mapping[str, Curve]) -> list[str]:
    return [printable(name) for name in curves]


def _as_text(legend: Legend) -> None:
    for text in legend.get_texts():
        text.set_parse_math(False)
        text.set_usetex(False)
