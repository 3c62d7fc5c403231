"""An interval for a weighted mean of rewards, which holds when they are rare and weights uneven.

Fay and Feuer 1997 bound a weighted sum of rare events by a gamma distribution, after adding one
event of the largest weight. Here each end adds one row, with the worst or the best reward, and
takes the skew from the rows themselves, which serves common and continuous rewards too. For
amounts, the worst and the best reward are extrapolated in `_amounts`.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FEW_EVENTS = 10


class Spread(NamedTuple):
    """Of each row's share in an estimate's error."""

    squares: float
    cubes: float

    @classmethod
    def of(cls, errors: NDArray[np.float64], scale: float) -> "Spread":
        squares, cubes = np.einsum("i,i", errors, errors), np.einsum("i,i,i", *[errors] * 3)
        return cls(float(squares) / scale**2, float(cubes) / scale**3)


def bound(value: float, spread: Spread, added: float, level: float) -> float:
    """Give the estimate's quantile at `level`, after one more row that moves it by `added`."""
    deviation = math.sqrt(spread.squares + added**2)
    if deviation < 1e-100:
        return value
    # Wilson and Hilferty 1931, multiplied out so that a skew of 0 needs no case of its own.
    sixth = (spread.cubes + added**3) / deviation**3 / 3
    shift = NormalDist().inv_cdf(level) - sixth
    return value + added + deviation * shift * (1 + sixth * shift + (sixth * shift) ** 2 / 3)


def allow_for_luck(end: float, limit: float, events: float, few: int) -> float:
    """Moves an interval's end towards the limit, and all the way at `few` events or fewer.

    A log with just enough events to escape a warning is often a lucky one. Without this, the
    intervals that come with no warning would cover less often than the rest.
    """
    return limit + (end - limit) * (1 - (few / max(events, few)) ** 4)


def effective_size(weights: NDArray[np.float64]) -> float:
    """Kish 1965: the number of equal weights that would give the same variance."""
    squares = float(np.einsum("i,i", weights, weights))
    return float(weights.sum()) ** 2 / squares if squares else 0.0
