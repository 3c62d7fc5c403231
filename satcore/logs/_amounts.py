"""What an interval must allow for when rewards are amounts, such as revenue.

Much of a heavy-tailed mean comes from amounts so rare that most logs show none of them. Such a log
has both too low a mean and too small a spread, so its own rows cannot give a wide enough interval.
A log-normal tail, fitted to its largest amounts, says how large a missing one could be.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore.logs._interval import effective_size

FEW_AMOUNTS = 20  # below which a tail cannot be fitted
_LARGEST_SIGMA = 2.0  # the assumption that the manual states
# Chosen by simulation. The `coverage` benchmark measures the coverage that they give.
_TAIL_SIZE = 4  # times the square root of the number of amounts
_EXCEEDANCES = 0.25  # the mean number of amounts in a log that pass the extrapolated one
_WEIGHTED_MARGIN = 1.5  # for a fit that rests on the few rows of the largest weights


class Amounts(NamedTuple):
    """The rewards of the rows that have any weight, as distances from their median.

    In a log of rare sales the median is 0, so these are the sales and the refunds.
    """

    lowest: float  # the lowest reward that one more row could have...
    highest: float  # ...and the highest
    rows: int  # those whose reward is not the median...
    effective_rows: float  # ...and their effective number
    largest_share: float  # one row's largest part in the sum of the weighted distances


def has_amounts(scaled: NDArray[np.float64], low: float, high: float) -> bool:
    """Tell whether rewards, scaled from `low` and `high` to [0, 1], take more than two values.

    A single reward that is not 1, among zeros, is taken for the first of such amounts.
    """
    above = np.count_nonzero(scaled > 0)
    is_lone = (above == 1 and high != 1) or (above == len(scaled) - 1 and low < 0)
    return bool(is_lone or above > np.count_nonzero(scaled == 1))


def summarise_amounts(weights: NDArray[np.float64], rewards: NDArray[np.float64]) -> Amounts:
    """Measure the amounts, and extrapolate both of their tails."""
    played = weights > 0
    median = float(np.median(rewards[played], overwrite_input=True))
    differs = played & (rewards != median)
    shares, distances = weights[differs] / weights.max(), rewards[differs] - median
    below, above = distances < 0, distances > 0
    lowest = median - _extreme(shares[below], -distances[below])
    highest = median + _extreme(shares[above], distances[above])
    parts = shares * np.abs(distances)
    total = float(parts.sum())
    largest_share = float(parts.max()) / total if total else 0.0
    return Amounts(lowest, highest, len(shares), effective_size(shares), largest_share)


def _extreme(shares: NDArray[np.float64], amounts: NDArray[np.float64]) -> float:
    """Give the largest amount to allow for in a row of the largest weight.

    `shares` are the weights over the largest. Fitting the amounts alone overstates it if most rows
    weigh little, and fitting the weighted amounts takes uneven weights for a heavy tail. So this is
    the smaller of the two, with a margin on the second.
    """
    weighted = shares * amounts
    return min(_extrapolate(amounts), _WEIGHTED_MARGIN * _extrapolate(weighted[weighted > 0]))


def _extrapolate(amounts: NDArray[np.float64]) -> float:
    """An amount that about one log in four would pass, under a log-normal tail.

    Sigma comes from how far the largest amounts exceed the next one, so the shape of the small ones
    does not matter. It is raised by about a standard error, since the logs that lack large amounts
    also understate it. With too few amounts to fit, this is the largest of them, or 0.
    """
    count = len(amounts)
    if count < FEW_AMOUNTS / 2:
        return float(amounts.max(initial=0))
    tail_size = min(count // 2, int(_TAIL_SIZE * math.sqrt(count)))
    largest = np.log(np.partition(amounts, -tail_size - 1)[-tail_size - 1 :])
    log_threshold, mean_excess = float(largest[0]), float(largest[1:].mean() - largest[0])

    normal, tail_share = NormalDist(), (tail_size + 1) / (count + 1)
    z_threshold = normal.inv_cdf(1 - tail_share)
    z_extreme = normal.inv_cdf(1 - _EXCEEDANCES / count)
    normal_mean_excess = normal.pdf(z_threshold) / tail_share - z_threshold
    sigma = mean_excess / normal_mean_excess * (1 + 1 / math.sqrt(tail_size))
    return math.exp(log_threshold + min(sigma, _LARGEST_SIGMA) * (z_extreme - z_threshold))
