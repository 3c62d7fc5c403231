"""A model's weights for its busiest arms, and what chance alone would have made of them.

The weights are linear in the sums of the rewards. So the part of them that is due to the rewards'
noise is normal, with the covariance C - C P C, where C is the posterior's and P the prior's
precision. Draws of that part show how large a feature that does nothing can seem.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.blocks import read_blocks
from satcore._core.contextual.model import Model
from satcore._stats.families import Floats
from satcore.contextual._packing import packings
from satcore.contextual._parts import arm_part, common_part, symmetric

DRAWS = 200
_MOST_ARMS = 1000
_MOST_NUMBERS = 1 << 22  # in an array by arm, unless that would leave out the slates' own arms


class Weights(NamedTuple):
    """Some arms' weights, for inputs as the model has scaled them.

    The first index of the last three is 0 for the estimate, and from 1 on for a draw of noise.

    Attributes:
        served: For each arm and column of a context, the weight by which the model chooses.
        by_arm: The same weights, with no pull towards 0 on what the arms have in common.
        products: For each column of a context and of an item, the weight that all arms share.
        pairs: That of each pair feature.
    """

    served: Floats
    by_arm: Floats
    products: Floats
    pairs: Floats


def busiest_arms(model: Model, slots: int) -> NDArray[np.int32]:
    """Give the tried arms that have the most observations, and only as many as fit in memory."""
    counts, shape = model.arm_counts(), model.shape
    most = min(_MOST_NUMBERS // max(DRAWS * shape["context"], shape["own"] ** 2), _MOST_ARMS)
    order = np.argsort(-counts, kind="stable")[: max(most, 2 * slots)]
    return order[counts[order] > 0].astype(np.int32)


def weights_of(model: Model, arms: NDArray[np.int32], rng: np.random.Generator) -> Weights:
    """Read the weights of a solved model's arms, and draw their noise."""
    shape, deviation = model.shape, 1.0 if model.logistic else _deviation(model)
    covariance = symmetric(common_part(model, "covariance"), shape["shared"])
    noise = deviation * _noise(covariance, common_part(model, "prior_variance"), rng)
    shared = np.vstack([common_part(model, "mean"), noise])
    products = shared[:, : shape["products"]].reshape(1 + DRAWS, shape["context"], shape["item"])
    pairs, own = shared[:, shape["products"] :], arm_part(model, arms, "mean")
    gains = arm_part(model, arms, "gains").reshape(len(arms), shape["own"], shape["link"])
    if shape["item"]:
        by_arm = model.items()[arms] @ products.transpose(0, 2, 1)
        linked = np.hstack([by_arm[0], np.tile(pairs[0], (len(arms), 1))])
        by_arm[0, :, 0] += own[:, 0] - (gains[:, 0] * linked).sum(axis=1)
        return Weights(by_arm[0], by_arm, products, pairs)
    served, variances = own - gains @ pairs[0], common_part(model, "own_prior_variance")
    covariances = symmetric(arm_part(model, arms, "covariance"), shape["own"])
    noise = deviation * _noise(covariances, variances, rng).transpose(1, 0, 2)
    prior_mean = common_part(model, "own_prior_mean")
    by_arm = _recentred(np.vstack([[served - prior_mean], noise]), covariances / variances)
    by_arm[0] += prior_mean
    return Weights(served, by_arm, products, pairs)


def _deviation(model: Model) -> float:
    """Give that of a linear model's noise, allowing for the weights that it has fitted.

    Each takes up to one observation's noise out of the residual, which in a wide model is most.
    """
    count, _, _, residual = common_part(model, "tallies")
    own, shared = (np.arange(1, model.shape[name] + 1).cumsum() - 1 for name in ("own", "shared"))
    tried = np.flatnonzero(model.arm_counts()).astype(np.int32)
    variances = read_blocks(model, tried, packings(model)[1].places(["covariance"])[own])[:, 1:]
    known = (1 - variances / common_part(model, "own_prior_variance")).sum()
    known += (
        1 - common_part(model, "covariance")[shared] / common_part(model, "prior_variance")
    ).sum()
    return float(np.sqrt(max(residual, 0) / max(count - known, count / 100)))


def _noise(covariance: Floats, prior_variances: Floats, rng: np.random.Generator) -> Floats:
    """Draw the noise in the mean of each Gaussian, in units of the rewards' deviation."""
    roots = np.sqrt(prior_variances)
    unknown, axes = np.linalg.eigh(covariance / np.outer(roots, roots))
    sizes = np.sqrt((unknown * (1 - unknown)).clip(min=0))
    draws = rng.standard_normal((*sizes.shape[:-1], DRAWS, len(roots))) * sizes[..., None, :]
    return np.asarray(draws @ np.swapaxes(axes, -1, -2) * roots)


def _recentred(gaps: Floats, pulls: Floats) -> Floats:
    """Give the weights that the arms would have if their prior's mean were their own mean.

    `gaps` are from the prior's mean, and `pulls` say how far each arm follows that. The model holds
    it near 0, so a weight that all arms share would seem to be less in those that it knows less.
    """
    known = (np.eye(pulls.shape[1]) - pulls).sum(axis=0)
    shifts = gaps.sum(axis=1) @ np.linalg.pinv(known, rcond=1e-8).T
    return np.asarray(gaps + (pulls @ shifts.T).transpose(2, 0, 1))
