"""Makes up contexts that have the mean and the covariance of those that a model has learned."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.model import Model
from satcore._stats.families import Floats
from satcore.cli._contributions.stored import Feature
from satcore.contextual._parts import arm_part, common_part, first_sums, shared_gram, symmetric

_JITTER = 1e-7  # on the correlations' diagonal, since a category's columns add up to 1
_LEAST_VARIANCE = 1e-12  # below which a column is constant
_FLAG_TOLERANCE = 0.05


class Moments(NamedTuple):
    """Those of a model's scaled inputs, each weighed by its site's precision.

    The pair features' variances are apart from the mean and the covariance of the context.
    """

    mean: Floats
    covariance: Floats
    pair_mean: Floats
    pair_variances: Floats


def moments_of(model: Model, busiest: NDArray[np.int32], with_removed: float) -> Moments:
    """Read them from the sums: with items from the shared ones, and else from those arms' own.

    `with_removed` is the traffic of all the arms that there have been, over the present ones'.
    """
    shape = model.shape
    size, pairs = shape["context"], np.arange(shape["products"], shape["shared"])
    if shape["item"]:
        mean, covariance = _linked(
            model, np.append(np.arange(size) * shape["item"], pairs), with_removed
        )
        return Moments(
            mean[:size], covariance[:size, :size], mean[size:], covariance.diagonal()[size:]
        )
    gram = symmetric(arm_part(model, busiest, "gram").sum(axis=0), size)
    gram /= max(gram[0, 0], 1e-100)
    pair_mean, pair_covariance = _linked(model, pairs, with_removed)
    covariance = gram - np.outer(gram[0], gram[0])
    return Moments(gram[0], covariance, pair_mean, pair_covariance.diagonal())


def _linked(model: Model, entries: NDArray[np.intp], with_removed: float) -> tuple[Floats, Floats]:
    """Give the mean and the covariance of the entries that these shared weights are for.

    The shared sums keep how the inputs varied within the arms that have been removed. So the
    covariance within arms is that of all there have been, and the rest is of the present ones.
    """
    sums = first_sums(model, len(entries))[model.arm_counts() != 0]
    sums = sums[sums[:, 0] > 1e-100]
    precisions, firsts, total = sums[:, :1], sums[:, 1:], max(sums[:, 0].sum(), 1e-100)
    between, mean = (firsts / precisions).T @ firsts, firsts.sum(axis=0) / total
    within = shared_gram(model, entries) - between
    if model.shape["item"] and within[0, 0] > 1e-6 * total:  # Removed arms left some of their mean.
        within -= np.outer(within[0], within[0]) / within[0, 0]
    return mean, (within / with_removed + between) / total - np.outer(mean, mean)


def next_guess(stored: Moments, guess: Moments, contexts: Floats, weights: Floats) -> Moments:
    """Improve a guess at the traffic's moments, given contexts that were drawn by it.

    With their weights in a model's sums, the right contexts would have the stored moments.
    """
    gaps, shares = contexts - contexts.mean(axis=0), weights / weights.sum()
    shift = shares @ gaps
    growth = (gaps.T * (shares - 1 / len(shares))) @ gaps - np.outer(shift, shift)
    mean = guess.mean + stored.mean - shares @ contexts
    # A whole step would overshoot, since the weights do more to a covariance that is larger.
    covariance = (guess.covariance + stored.covariance - growth) / 2
    return stored._replace(mean=mean, covariance=covariance)


def sample_contexts(
    model: Model, moments: Moments, features: Sequence[Feature], size: int, rng: np.random.Generator
) -> Floats:
    """Draw scaled contexts, a feature at a time, each with a mean that is linear in those before.

    A category is one of its values, and so is a flag of 0 or 1. Any other number is normal.
    """
    order = np.concatenate([each.columns for each in features] or [np.zeros(0, np.intp)])
    covariance = moments.covariance[np.ix_(order, order)]
    root, contexts = _root(covariance), np.tile(moments.mean, (size, 1))
    centres, factors = common_part(model, "centres"), common_part(model, "factors")
    normal, first = rng.standard_normal((size, len(order))), 0
    for each in features:
        own, column = slice(first, first + len(each.columns)), each.columns[0]
        expected = moments.mean[each.columns] + normal[:, :first] @ root[own, :first].T
        values = expected + normal[:, own] @ root[own, own].T
        if each.is_category:
            chances = expected.clip(min=0).cumsum(axis=1)
            picks = (chances < _even(size, rng) * chances[:, -1:]).sum(axis=1)
            values = np.equal.outer(picks, np.arange(len(each.columns))).astype(float)
        elif each.flag is not None:
            no, yes = ((level - centres[column]) * factors[column] for level in each.flag)
            most = (moments.mean[column] - no) * (yes - moments.mean[column])
            if abs(covariance[first, first] - most) < _FLAG_TOLERANCE * most:
                values = np.where(_even(size, rng) < (expected - no) / (yes - no), yes, no)
        normal[:, own] = np.linalg.solve(root[own, own], (values - expected).T).T
        contexts[:, each.columns], first = values, own.stop
    contexts[:, 0] = 1
    return contexts


def _even(size: int, rng: np.random.Generator) -> Floats:
    """Give a column of evenly spaced chances in a random order, so that shares come out right."""
    return (rng.permutation(size)[:, None] + 0.5) / size


def _root(covariance: Floats) -> Floats:
    """Give a triangular root of a covariance, which rounding may have left a little negative."""
    scales = np.sqrt(covariance.diagonal().clip(min=_LEAST_VARIANCE))
    values, axes = np.linalg.eigh(covariance / np.outer(scales, scales))
    correlations = (axes * (values.clip(min=0) + _JITTER)) @ axes.T
    return np.asarray(scales[:, None] * np.linalg.cholesky(correlations))
