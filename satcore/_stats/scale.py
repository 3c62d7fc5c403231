"""Checks the scale that a policy assumes for its noise against the rewards that it has seen."""

import math

import numpy as np

from satcore._core.statistics import Residuals, Statistics
from satcore._state import Body

_FALSE_ALARM = 0.001  # the chance that rewards of the stated scale ever seem to contradict it


def stated_scale(options: Body) -> float:
    """Give a rule's `scale`, or 1 if it has no such option."""
    return float(options.get("scale", 1.0))


def checked_scale(statistics: Statistics, options: Body) -> float:
    """Give the scale for intervals: the stated one, or a larger one if the rewards contradict it.

    The larger one is the residuals' root mean square, or half the largest if that is more. Rare
    large rewards need the second, as their variance understates how far a mean can stray.
    """
    scale, residuals = stated_scale(options), statistics.residuals
    if residuals is None:
        return scale
    if residuals.number >= 1:
        if not _contradict(residuals, scale):
            return scale
        variance = residuals.squares / residuals.number
        return max(scale, math.sqrt(variance), math.sqrt(residuals.largest_square) / 2)
    if "scale" in options:
        return scale
    # No scale was stated and no spread has been seen, so the only clue is the size of the means.
    return float(np.nanmax(np.abs(statistics.means), initial=scale))


def _contradict(residuals: Residuals, scale: float) -> bool:
    """Tell whether the sum of the squares, or the largest, is too large for sub-Gaussian noise."""
    number = residuals.number
    # The chance is shared by the two tests, and by all numbers of residuals.
    log_inverse_delta = math.log(2 * number * (number + 1) / _FALSE_ALARM)

    def most(terms: float) -> float:
        """Give a chi-squared tail bound, in a form that also holds for sub-Gaussian terms."""
        return scale**2 * (terms + 2 * math.sqrt(terms * log_inverse_delta) + 2 * log_inverse_delta)

    return residuals.squares > most(number) or residuals.largest_square > most(1)
