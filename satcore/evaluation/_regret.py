"""The regret measures of a bandit: each sums a gap of the arms played."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

MEASURES = ("regret", "satisficing_regret", "sufficient_regret")


def gaps(means: NDArray[np.float64], threshold: ArrayLike) -> NDArray[np.float64]:
    """A row for each arm, with its gap under each of MEASURES.

    If the means have a row for each phase, each with its threshold, the phases follow each other.
    """
    means, thresholds = np.atleast_2d(means), np.reshape(threshold, (-1, 1))
    best = means.max(axis=1, keepdims=True)
    least_sufficient = np.where(means > thresholds, means, best).min(axis=1, keepdims=True)
    levels: NDArray[np.float64] = np.stack([best, thresholds, least_sufficient], axis=2)
    return (levels - means[:, :, None]).clip(min=0).reshape(-1, len(MEASURES))


def row_levels(means: NDArray[np.float64], thresholds: ArrayLike) -> NDArray[np.float64]:
    """For each row of a contextual environment, its level under each of MEASURES.

    No level is above the row's best mean, since no policy could reach it.
    """
    best = means.max(axis=1)
    satisficing = np.minimum(best, thresholds)
    sufficient = np.where(means > satisficing[:, None], means, best[:, None]).min(axis=1)
    return np.column_stack([best, satisficing, sufficient])
