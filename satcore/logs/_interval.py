"""An interval for a weighted mean of rewards, which holds when they are rare and weights uneven.

Fay and Feuer 1997 bound a weighted sum of rare events by a gamma distribution, after adding one
event of the largest weight. Here each end adds one row, with the worst or the best reward, and
takes the skew from the rows themselves, which serves common and continuous rewards too. For
amounts, the worst and the best reward are extrapolated in `_amounts`.
"""

import math
from statistics import NormalDist
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

UserIds: TypeAlias = NDArray[np.int32] | None  # as a log has them

FEW_EVENTS = 10
_TAIL = 0.01  # at which Student's t is compared with the normal


class Spread(NamedTuple):
    """Of each row's share in an estimate's error. `repeats` rows count as one independent row."""

    squares: float
    cubes: float
    repeats: float

    @classmethod
    def of(cls, errors: NDArray[np.float64], scale: float, users: UserIds) -> "Spread":
        squares, cubes = _squares(errors), float(np.einsum("i,i,i", *[errors] * 3))
        repeats = design_effect(errors, users)
        return cls(repeats * squares / scale**2, repeats**2 * cubes / scale**3, repeats)


def design_effect(errors: NDArray[np.float64], users: UserIds) -> float:
    """Give the factor by which returning users multiply the variance of the errors' sum.

    A spread that rests on few users is uncertain, so it is widened as Student's t is, but not past
    the factor that applies if each user's rows are all alike. A row of no known user stands alone.
    """
    if users is None or not (plain := _squares(errors)):
        return 1.0
    from scipy.special import ndtri, stdtrit

    is_known = users >= 0
    sums, sizes = (np.bincount(users[is_known], each) for each in (errors[is_known], None))
    alone = errors[~is_known]
    found = (_squares(sums) + _squares(alone)) / plain
    most = (_squares(sizes) + len(alone)) / len(errors)
    freedom = max(len(errors) / most - 1, 0.5)
    widening = (1 + 1 / freedom) * float(stdtrit(freedom, _TAIL) / ndtri(_TAIL)) ** 2
    return min(max(found, 1) * widening, max(most, found))


def bound(value: float, spread: Spread, added: float, level: float) -> float:
    """Give the estimate's quantile at `level`, after one more row that moves it by `added`."""
    added *= spread.repeats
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
    squares = _squares(weights)
    return float(weights.sum()) ** 2 / squares if squares else 0.0


def _squares(values: NDArray[np.float64] | NDArray[np.intp]) -> float:
    return float(np.einsum("i,i", values, values))
