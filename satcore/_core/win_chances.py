"""Each posterior's chance of giving the largest draw, by numerical integration.

The largest draw has the distribution function G = prod F_i. Given that it falls at x, it is arm
i's with probability d ln F_i / d ln G. Summing that over cells gives chances that add up to 1 and
are equal for equal posteriors. Cells are halved until each is light or narrow in ln G.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_CELL_ERROR = 1e-4  # bounds one cell's error; the errors of neighbouring cells largely cancel
_TAIL = 1e-15
_NORMAL_TAIL = 8.0  # standard deviations beyond which lies less than _TAIL
_LOG_FLOOR = -700.0


def beta_win_chances(alphas: Floats, betas: Floats, copies: NDArray[np.intp]) -> Floats:
    """The chance of one arm of each posterior, when `copies` arms share it."""
    from scipy import special

    means = alphas / (alphas + betas)
    strongest = np.argmax(means - 3 * np.sqrt(means * (1 - means) / (alphas + betas + 1)))
    lowest = np.nan_to_num(special.betaincinv(alphas[strongest], betas[strongest], _TAIL))
    contends = special.betaincc(alphas, betas, lowest) > _TAIL
    contends[strongest] = True
    alphas, betas = alphas[contends], betas[contends]

    def log_cdf(x: float) -> Floats:
        cdf = np.maximum(special.betainc(alphas, betas, x), np.exp(_LOG_FLOOR))
        return np.log(cdf).astype(np.float64)

    return _integrate(log_cdf, 0.0, 1.0, copies, contends)


def normal_win_chances(means: Floats, deviations: Floats, copies: NDArray[np.intp]) -> Floats:
    """The chance of one arm of each posterior, when `copies` arms share it."""
    from scipy import special

    means = means - means.max()  # keeps a narrow posterior's width from rounding away
    lowest = np.max(means - _NORMAL_TAIL * deviations)
    tops = means + _NORMAL_TAIL * deviations
    contends = tops >= lowest
    means, deviations = means[contends], deviations[contends]

    def log_cdf(x: float) -> Floats:
        logs: Floats = special.log_ndtr((x - means) / deviations)
        return np.maximum(logs, _LOG_FLOOR)

    return _integrate(log_cdf, lowest, tops.max(), copies, contends)


def _integrate(
    log_cdf: Callable[[float], Floats],
    start: float,
    end: float,
    copies: NDArray[np.intp],
    contends: NDArray[np.bool_],
) -> Floats:
    weights = copies[contends].astype(np.float64)
    gathered = np.zeros(len(weights))
    cells = [(start, log_cdf(start), end, log_cdf(end))]
    while cells:
        left, at_left, right, at_right = cells.pop()
        rises = np.maximum(at_right - at_left, 0)
        rise = rises @ weights
        mass = np.exp(at_right @ weights) * -np.expm1(-rise)
        middle = (left + right) / 2
        # Near G = 0 the rise is large, and the shares are crude: such a cell must be very light.
        error = mass * rise * (1 if rise < 1 else 100)
        if error > _CELL_ERROR and left < middle < right:
            at_middle = log_cdf(middle)
            cells += [(left, at_left, middle, at_middle), (middle, at_middle, right, at_right)]
        elif mass > 0:
            gathered += mass * rises / rise
    chances = np.zeros(len(copies))
    chances[contends] = gathered / (gathered @ weights)
    return chances
