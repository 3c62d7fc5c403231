"""The regret measures of a bandit: each sums a gap of the arms played."""

import numpy as np
from numpy.typing import NDArray

MEASURES = ("regret", "satisficing_regret", "sufficient_regret")


def gaps(means: NDArray[np.float64], threshold: float) -> NDArray[np.float64]:
    """A row for each arm, with its gap under each of MEASURES."""
    best = means.max()
    least_sufficient = means.min(where=means > threshold, initial=best)
    levels: NDArray[np.float64] = np.array([best, threshold, least_sufficient])
    return (levels - means[:, None]).clip(min=0)
