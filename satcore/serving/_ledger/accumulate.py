"""The ledger's third step: turn observations into changes of each arm's figures.

This is the only step that knows what is learned from an observation. comparison.py adds to it for
tests, watch.py for rules that detect changes, and learn.py for contextual models.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.stats import OPEN_COLUMN, Layout
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.journal import Changes
from satcore.serving._ledger.rows import Records
from satcore.serving._stores.protocol import NEVER

Floats: TypeAlias = NDArray[np.float64]

# What one observation adds to each figure. A deployment's settings name the figures that it keeps.
# Tests have others after those, which comparison.py computes.
ACCUMULATORS: Mapping[str, Callable[[Floats, Floats], Floats | float]] = {
    "count": lambda rewards, exposures: 1.0,
    "seen": lambda rewards, exposures: exposures,
    "sum": lambda rewards, exposures: rewards,
    "nonzero": lambda rewards, exposures: np.abs(np.sign(rewards)),
    "squares": lambda rewards, exposures: rewards**2,
}


def accumulate(
    layout: Layout,
    figures: Sequence[str],
    now: int,
    opened: Records,
    closed: Records,
    exposures: NDArray[np.float64],
    others: Sequence[Changes],
) -> Changes:
    """Add up the opened decisions, the closed ones and other changes, by segment and arm.

    `exposures` has the weight of each closed decision's slot.
    """
    # Each observation gets a row, so those have only the figures that are computed here.
    own = list(takewhile(ACCUMULATORS.__contains__, figures))
    narrow = Layout(len(own), round(layout.half_life) or None)
    added = np.zeros((len(closed), len(own)))
    for column, name in enumerate(own):
        added[:, column] = ACCUMULATORS[name](closed["reward"], exposures) * closed["weight"]
    closing = as_rows(narrow, added, np.minimum(closed["time"], now))
    closing[:, OPEN_COLUMN], closing[:, narrow.shown] = -closed["weight"], closed["weight"]
    opening = as_rows(narrow, np.zeros((len(opened), len(own))), NEVER)
    opening[:, OPEN_COLUMN] = 1
    served = _add_up(
        narrow,
        Changes(opened["segment"], opened["arm"], opening),
        Changes(closed["segment"], closed["arm"], closing),
    )
    if len(own) < len(figures):
        ends = [narrow.shown, narrow.time] if layout.half_life else [narrow.shown]
        gaps = np.repeat(ends, len(figures) - len(own))
        served = served._replace(figures=np.insert(served.figures, gaps, 0, axis=1))
    served = served._replace(figures=layout.widened(served.figures))
    listed = served.ids != ALL_ARMS
    by_arm = Changes(served.segments[listed], served.ids[listed], served.figures[listed])
    totals = served._replace(ids=np.full_like(served.ids, ALL_ARMS))
    return _add_up(layout, by_arm, totals, *others)


def as_rows(
    layout: Layout, added: NDArray[np.float64], times: NDArray[np.int64] | int
) -> NDArray[np.float64]:
    """Lay out what is added to the figures. With a half-life, it decays from those times."""
    laid_out = np.zeros((len(added), layout.width))
    laid_out[:, 1 : layout.shown] = added
    if layout.half_life:
        laid_out[:, layout.recent : layout.time], laid_out[:, layout.time] = added, times
    return laid_out


def decay_to(layout: Layout, figures: Floats, now: float) -> None:
    """Decay rows in place, each from its own time until `now`, if there is a half-life."""
    if layout.half_life:
        layout.decay(figures, np.maximum(now - figures[:, layout.time], 0))


def _add_up(layout: Layout, *parts: Changes) -> Changes:
    """One row for each segment and arm, in order. It has decayed to the latest of its times."""
    segments, ids, figures = (np.concatenate(column) for column in zip(*parts, strict=True))
    if not len(ids):
        return Changes(segments, ids, figures)
    cells = ids.astype(np.int64)
    if (segments != segments[0]).any():
        cells |= np.unique(segments, return_inverse=True)[1] << 32
    order = cells.argsort(kind="stable")  # which is the fastest for long runs of one arm
    cells, figures = cells[order], figures.take(order, axis=0)
    starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))
    if layout.half_life:
        latest = np.maximum.reduceat(figures[:, layout.time], starts)
        ages = np.repeat(latest, np.diff(starts, append=len(cells))) - figures[:, layout.time]
        layout.decay(figures, ages)
    sums = np.add.reduceat(figures, starts)
    if layout.half_life:
        sums[:, layout.time] = latest
    return Changes(segments[order[starts]], ids[order[starts]], sums)
