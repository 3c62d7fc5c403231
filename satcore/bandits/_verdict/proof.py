"""An interval for a challenger's mean over the control's, which holds however often it is read.

Weigh each reward of either arm by the other arm's part of the two arms' traffic at that time. If
the true ratio is r, the challenger's weighted rewards less r times the control's are a martingale,
whatever the rates and the shares do. A ratio is ruled out once that strays too far, by the bound of
Delyon 2009 and a half-normal mixture (Howard, Ramdas, McAuliffe and Sekhon 2021).
"""

import math
from typing import NamedTuple, Self

from satcore._core.statistics import Statistics

# The mixture's variance, in mean squared rewards. It makes the bound tightest for lifts near 30%.
_MIXTURE = 10.0
_WIDEST = 30.0  # the logarithm of a ratio that stands for infinity


class Comparison(NamedTuple):
    """One challenger's rewards and the control's, each times its weight w.

    Attributes:
        gain: The sum of the challenger's.
        control_gain: The sum of the control's.
        gain_squares: The sum of the squares of the challenger's.
        control_gain_squares: The same for the control's.
        variance: The sum of w (1 - w) times each squared reward of either arm.
        mean_square: That of a reward above 0, which makes the bound the same in any unit.
    """

    gain: float
    control_gain: float
    gain_squares: float
    control_gain_squares: float
    variance: float
    mean_square: float

    @classmethod
    def of_totals(cls, statistics: Statistics, arm: int, control: int) -> Self:
        """Compare two arms as if they had shared the traffic in the same way throughout."""
        counts, sums = statistics.tallies[[arm, control]].T
        if not counts.all() or not sums.any():
            return cls(0, 0, 0, 0, 0, 1)
        # The square of a reward in [0, 1] is at most that reward.
        sales, squares = sums, sums
        if statistics.amounts is not None:
            sales, squares = statistics.amounts[[arm, control]].T
        mean_square = squares.sum() / sales.sum()
        if squares.all():  # the counts are given, so only the spread about the means is random
            squares = squares * max(1 - (sums / counts * (sums / squares)).min(), 0)
        weights = counts[::-1] / counts.sum()
        figures = *(weights * sums), *(weights**2 * squares), weights.prod() * squares.sum()
        return cls._make(map(float, (*figures, mean_square)))

    def ratio_interval(self, risk: float) -> tuple[float, float]:
        """Give bounds on the ratio of the means. The chance that they ever miss it is `risk`."""
        reverse = Comparison(
            self.control_gain, self.gain, self.control_gain_squares, self.gain_squares, *self[4:]
        )
        least_reverse = reverse._least_ratio(risk / 2)
        return self._least_ratio(risk / 2), 1 / least_reverse if least_reverse else math.inf

    def _least_ratio(self, risk: float) -> float:
        """Bisect, on the logarithm, for the ratio up to which all are ruled out as too low."""
        low, high = -_WIDEST, _WIDEST
        if not self._is_too_low(math.exp(low), risk):
            return 0.0
        for _ in range(50):
            middle = (low + high) / 2
            low, high = (
                (middle, high) if self._is_too_low(math.exp(middle), risk) else (low, middle)
            )
        return math.exp(low)

    def _is_too_low(self, ratio: float, risk: float) -> bool:
        if not self.mean_square > 0:
            return False
        excess = (self.gain - ratio * self.control_gain) / math.sqrt(self.mean_square)
        seen = self.gain_squares + ratio**2 * self.control_gain_squares
        variance = max(seen + 2 * ratio * self.variance, 0) / (3 * self.mean_square)
        mixture = _MIXTURE * (1 + ratio**2) / 2
        z = excess / math.sqrt(variance + mixture)
        if z <= 0:
            return False
        evidence = z * z / 2 - math.log1p(variance / mixture) / 2 + math.log(math.erfc(-z / 2**0.5))
        return evidence >= -math.log(risk)
