"""Tells the features' effects that chance cannot explain from those that it can."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore._stats.families import Floats
from satcore.cli._contributions.traffic import Moments
from satcore.cli._contributions.weights import Weights

# What a context's feature does: nothing that shows, the same for all arms, or not the same.
Effect: TypeAlias = Literal["none", "common", "by arm"]

_RISK = 0.01  # that any of a model's features is taken for more than noise, if all are noise
# The noise's variance is widened by this factor. The draws assume that the arms were chosen without
# regard to earlier rewards, but a bandit drops an arm wherever it was unlucky.
_MARGIN = 1.5


class Chance:
    """Compares the variance of the score that a feature causes with that of the noise's draws.

    `shares` are the arms' of the traffic, and `noisiness` is how much more than the model assumes
    each arm's rewards vary, as a deviation.
    """

    def __init__(
        self, weights: Weights, moments: Moments, shares: Floats, noisiness: Floats, features: int
    ) -> None:
        self._weights, self._moments, self._shares = weights, moments, shares
        self._noisiness, self._risk = noisiness, _RISK / max(2 * features, 1)

    def of_context(self, columns: NDArray[np.intp]) -> Effect:
        covariance = self._moments.covariance[np.ix_(columns, columns)]
        own = self._weights.by_arm[:, :, columns]
        own[1:] *= self._noisiness[:, None]
        common = self._shares @ own
        gaps = own - common[:, None]
        if len(self._shares) > 1 and self._stands_out(_squares(gaps, covariance) @ self._shares):
            return "by arm"
        return "common" if self._stands_out(_squares(common, covariance)) else "none"

    def shows_in_items(self, columns: NDArray[np.intp], items: Floats) -> bool:
        gaps = items[:, columns] - self._shares @ items[:, columns]
        mean, products = self._moments.mean, self._weights.products[:, :, columns]
        weighed = (self._moments.covariance + np.outer(mean, mean)) @ products
        plain, noisy = ((gaps.T * self._shares * k) @ gaps for k in (1, self._noisiness**2))
        variances = (products @ noisy * weighed).sum(axis=(1, 2))
        variances[0] = (products[0] @ plain * weighed[0]).sum()
        return self._stands_out(variances)

    def shows_in_pairs(self, place: int) -> bool:
        variances = self._weights.pairs[:, place] ** 2
        variances[1:] *= self._shares @ self._noisiness**2
        return self._stands_out(variances)

    def _stands_out(self, variances: Floats) -> bool:
        """Test the first against the rest, which are about gamma (Satterthwaite 1946)."""
        from scipy.special import gammaincc

        seen, mean = variances[0], variances[1:].mean()
        if not (seen > 0 and mean > 0):
            return bool(seen > 0)
        shape = max(1 / (variances[1:] / mean).var(), 0.5)
        return bool(gammaincc(shape, shape * seen / (_MARGIN * mean)) < self._risk)


def _squares(weights: Floats, covariance: Floats) -> Floats:
    return np.asarray((weights @ covariance * weights).sum(axis=-1))
