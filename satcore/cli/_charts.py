"""The geometry of a report's small charts, which its template draws in SVG."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore.serving._accumulators.history import Period

WIDTH, HEIGHT = 300, 100  # of a chart's own coordinates


class Charts(NamedTuple):
    """A segment's history. Each path is a step for each period, from the left.

    Attributes:
        mean: The path of the mean reward.
        low: The reward at the foot of that chart.
        high: That at its top.
        threshold: The height of the threshold from the top, or None.
        shares: For each arm, the path that encloses its share and those of the arms before it.
    """

    mean: str
    low: float
    high: float
    threshold: int | None
    shares: list[str]


def draw(start: int, periods: Sequence[Period], arms: Sequence[int], level: float | None) -> Charts:
    """Chart the periods for the arms with these ids. `level` is a fixed threshold, if any."""
    ends = np.maximum.accumulate([period.end - start for period in periods], dtype=np.float64)
    if ends[-1] <= 0:  # all its decisions were made at once
        ends = np.cumsum([period.decisions for period in periods])
    xs = WIDTH * ends.clip(min=0) / ends[-1]
    means = np.array([period.sum / period.decisions for period in periods])
    shown = [0, *means, *([] if level is None else [level])]
    low, high = min(shown), max(shown)
    high += 0.1 * (high - low) or 1
    shares = np.array([[period.shares.get(arm, 0) for period in periods] for arm in arms])
    areas = [f"M0 {HEIGHT}V{_steps(xs, top)}V{HEIGHT}z" for top in shares.cumsum(axis=0)]
    line = f"M0 {_steps(xs, (means - low) / (high - low))}"
    threshold = None if level is None else round(HEIGHT * (high - level) / (high - low))
    return Charts(line, low, high, threshold, areas)


def _steps(xs: NDArray[np.float64], heights: NDArray[np.float64]) -> str:
    """Give the steps from the first height on, of which those that would not show are joined."""
    rights = xs.round().astype(int).tolist()
    ys = (HEIGHT * (1 - heights.clip(0, 1))).round().astype(int).tolist()
    pairs = zip(rights, ys, [*ys[1:], None], strict=True)
    return "V".join(f"{y}H{x}" for x, y, following in pairs if y != following)
