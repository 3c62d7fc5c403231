"""An interval for a challenger's mean over the control's, which holds however often it is read.

Weigh each reward of either arm by the other arm's part of the two arms' traffic at that time. If
the true ratio is r, the challenger's weighted rewards less r times the control's are a martingale,
whatever the rates and the shares do. A ratio is ruled out once that strays too far, by the bound of
Delyon 2009 and a half-normal mixture (Howard, Ramdas, McAuliffe and Sekhon 2021).
"""

import math
from typing import NamedTuple

# The mixture's variance, in mean squared rewards. It makes the bound tightest for lifts near 30%.
_MIXTURE = 10.0
_WIDEST = 30.0  # the logarithm of a ratio that stands for infinity
_MOST_STEPS, _TOLERANCE = 100, 1e-6


class WeightedPair(NamedTuple):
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

    def ratio_interval(self, risk: float) -> tuple[float, float]:
        """Give bounds on the ratio of the means. The chance that they ever miss it is `risk`."""
        reverse = WeightedPair(
            self.control_gain, self.gain, self.control_gain_squares, self.gain_squares, *self[4:]
        )
        least_reverse = reverse._least_ratio(risk / 2)
        return self._least_ratio(risk / 2), 1 / least_reverse if least_reverse else math.inf

    def _least_ratio(self, risk: float) -> float:
        """Search, on the logarithm, for the ratio up to which all are ruled out as too low.

        The root of the evidence is nearly straight near that ratio, so secants soon find it.
        SciPy's `brentq` takes three times as long, and importing it would slow the command's start.
        """
        needed, low, high = math.sqrt(-math.log(risk)), -_WIDEST, _WIDEST
        if not self.mean_square > 0 or self._root_of_evidence(low) < needed:
            return 0.0
        middle = 0.0
        if self.control_gain > 0:
            high = min(math.log(self.gain / self.control_gain), high)
            error = math.sqrt(self.mean_square * (1 / self.gain + 1 / self.control_gain))
            middle = max(high - 2 * needed * error, (low + high) / 2)
        last, before = high, -needed
        for _ in range(_MOST_STEPS):
            surplus = self._root_of_evidence(middle) - needed
            if abs(surplus) < _TOLERANCE:
                return math.exp(middle)
            low, high = (middle, high) if surplus > 0 else (low, middle)
            step = surplus * (middle - last) / (surplus - before) if surplus != before else math.inf
            last, before = middle, surplus
            middle = middle - step if low < middle - step < high else (low + high) / 2
        return math.exp(low)

    def _root_of_evidence(self, log_ratio: float) -> float:
        """Give the root of the log of the mixture's martingale, against a ratio as too low."""
        gain, control_gain, squares, control_squares, products, mean_square = self
        ratio = math.exp(log_ratio)
        if (excess := gain - ratio * control_gain) <= 0:
            return 0.0
        variance = abs(squares + ratio * (ratio * control_squares + 2 * products)) / 3 / mean_square
        mixture = _MIXTURE * (1 + ratio * ratio) / 2
        z = excess / math.sqrt(mean_square * (variance + mixture))
        evidence = z * z / 2 - math.log1p(variance / mixture) / 2 + math.log(math.erfc(-z / 2**0.5))
        return math.sqrt(evidence) if evidence > 0 else 0.0
