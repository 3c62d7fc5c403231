"""Sets each arm of some totals against the control, within periods (Mantel and Haenszel 1959)."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from satcore._core.statistics import Statistics
from satcore._stats.families import Floats
from satcore.bandits._breakdown import Cells
from satcore.bandits._verdict.intervals import dispersions, mean_limits, ratio_limits
from satcore.bandits._verdict.proof import WeightedPair


class _Side(NamedTuple):
    """One side of every pair: its figures in each period, times the other side's share w there."""

    counts: Floats
    sums: Floats
    squares: Floats
    counts_by_square: Floats  # times the square of w, as are the next
    squares_by_square: Floats


class Pairs(NamedTuple):
    """Every arm beside the control. Each array has an entry for each arm.

    Attributes:
        own: The arm's weighted figures.
        control: The control's, as weighted against that arm.
        variance: The sum of w (1 - w) times each squared reward of either.
        effects: The factor on the pair's variance, for users who return.
        statistics: The arms' plain totals.
        position: That of the control.
    """

    own: _Side
    control: _Side
    variance: Floats
    effects: Floats
    statistics: Statistics
    position: int

    @classmethod
    def of(cls, periods: Cells, statistics: Statistics, control: int, effects: Floats) -> Self:
        size, groups = len(effects), periods.groups
        figures = np.array([periods.counts, periods.sums, periods.squares])
        beside = np.zeros((3, groups.max() + 1))
        beside[:, groups[periods.arms == control]] = figures[:, periods.arms == control]
        beside = beside[:, groups]
        both = figures[0] + beside[0]
        weights = np.divide(beside[0], both, out=np.zeros(len(both)), where=both > 0)

        by_arm = partial(periods.by_arm, size=size)

        def side(plain: Floats, weight: Floats) -> _Side:
            return _Side._make(map(by_arm, (*(weight * plain), *(weight**2 * plain[::2]))))

        return cls(
            side(figures, weights),
            side(beside, (1 - weights) * (both > 0)),
            by_arm(weights * (1 - weights) * (figures[2] + beside[2])),
            np.maximum(effects, effects[control]),
            statistics,
            control,
        )

    def ratios(self) -> Floats:
        """Give each arm's mean over the control's: NaN if the two never met, or earned nothing."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = self.own.sums / self.control.sums.clip(min=0)
        return np.where(self.own.counts > 0, ratios, np.nan)

    def sequential_limits(self, risk: float) -> list[tuple[float, float]]:
        """Give bounds on each ratio that hold however often they are read."""
        own, control, amounts = self.own, self.control, self.statistics.amounts
        # The counts are given, so only the spread about the means is random.
        with np.errstate(divide="ignore", invalid="ignore"):
            steady = np.minimum(*(s.sums / s.counts * (s.sums / s.squares) for s in (own, control)))
        factors = self.effects * np.fmax(1 - np.fmax(steady, 0), 0)  # fmax passes over a NaN
        mean_squares = np.ones(len(factors))
        if amounts is not None:
            sales, squares = (amounts + amounts[self.position]).T
            mean_squares = squares / sales.clip(min=1)
        pairs = np.column_stack(
            [
                own.sums.clip(min=0),
                control.sums.clip(min=0),
                factors * own.squares_by_square,
                factors * control.squares_by_square,
                factors * self.variance,
                self.effects * mean_squares,
            ]
        )
        return [
            (1.0, 1.0) if arm == self.position else WeightedPair(*pair).ratio_interval(risk)
            for arm, pair in enumerate(pairs.tolist())
        ]

    def fixed_limits(self, risk: float) -> list[tuple[float, float]]:
        """Give bounds on each ratio for a test that is read once."""
        spreads = dispersions(self.statistics)
        sides = []
        for side, arms in ((self.own, slice(None)), (self.control, self.position)):
            with np.errstate(divide="ignore", invalid="ignore"):
                means = np.nan_to_num(side.sums / side.counts).clip(min=0)
                counts = np.nan_to_num(side.counts**2 / side.counts_by_square / self.effects)
            spread = None if spreads is None else spreads[arms]
            sides.append((means, *mean_limits(means, counts, spread, risk, is_exact=False)))
        lows, highs = ratio_limits(*sides)
        met = self.own.counts > 0
        bounds = np.where(met, lows, 0).tolist(), np.where(met, highs, np.inf).tolist()
        return list(zip(*bounds, strict=True))
