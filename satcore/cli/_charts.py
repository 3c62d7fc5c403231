"""The geometry of a report's small charts, which its template draws in SVG."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._text import utc_text
from satcore.cli._ticks import Scale, Tick, scale_for, time_ticks
from satcore.serving._accumulators.history import Period

WIDTH, HEIGHT = 300, 100  # of a chart's own coordinates


class Charts(NamedTuple):
    """A segment's history. Each path is a step for each period, from the left.

    Attributes:
        mean: The path of the mean reward.
        mean_scale: That chart's axis.
        threshold: The height of the threshold from the top, or None.
        shares: For each arm, the path that encloses its share and those of the arms before it.
        share_scale: That chart's axis, which goes only as high as those arms do.
        times: The ticks along both charts.
    """

    mean: str
    mean_scale: Scale
    threshold: int | None
    shares: list[str]
    share_scale: Scale
    times: list[Tick]


def draw(
    start: int,
    periods: Sequence[Period],
    arms: Sequence[int],
    level: float | None,
    *,
    is_rate: bool,
) -> Charts:
    """Chart the periods for the arms with these ids. `level` is a fixed threshold, if any."""
    ends = np.maximum.accumulate([period.end - start for period in periods], dtype=np.float64)
    if ends[-1] <= 0:  # all its decisions were made at once
        ends = np.cumsum([period.decisions for period in periods])
        times = [Tick(50, utc_text(start / 1e6)[11:19])]
    else:
        times = time_ticks(start / 1e6, (start + ends[-1]) / 1e6)
    xs = WIDTH * ends.clip(min=0) / ends[-1]
    means = np.array([period.sum / period.decisions for period in periods])
    shown = [0, *means, *([] if level is None else [level])]
    scale = scale_for(min(shown), 1.02 * max(shown), is_rate=is_rate)
    low, high = scale.low, scale.high
    shares = np.array([[period.shares.get(arm, 0) for period in periods] for arm in arms])
    tops = shares.reshape(len(arms), len(periods)).cumsum(axis=0)
    share_scale = scale_for(0, tops.max(initial=0), is_rate=True)
    areas = [f"M0 {HEIGHT}V{_steps(xs, top / share_scale.high)}V{HEIGHT}z" for top in tops]
    line = f"M0 {_steps(xs, (means - low) / (high - low))}"
    threshold = None if level is None else round(HEIGHT * (high - level) / (high - low))
    return Charts(line, scale, threshold, areas, share_scale, times)


def _steps(xs: NDArray[np.float64], heights: NDArray[np.float64]) -> str:
    """Give the steps from the first height on, of which those that would not show are joined."""
    rights = xs.round().astype(int).tolist()
    ys = (HEIGHT * (1 - heights.clip(0, 1))).round().astype(int).tolist()
    pairs = zip(rights, ys, [*ys[1:], None], strict=True)
    return "V".join(f"{y}H{x}" for x, y, following in pairs if y != following)
