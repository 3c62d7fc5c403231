"""Corrects a model for rewards that have come after their contexts were erased.

Late rewards are taken for a random part of their arm's rewards, so each is given the arm's mean
rewarded input. That follows from the model, if the inputs are about normal: it is the arm's mean
input, moved towards those that score higher.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual import learning, solving
from satcore._core.contextual.model import Model
from satcore._stats.families import Floats
from satcore.contextual._parts import arm_part, common_part, first_sums, shared_gram, symmetric

# One step adds at most this many clicks for each unit of precision, which is about how far it moves
# a score. The curvature of the logistic function is then nearly a straight line.
_LONGEST_STEP = 0.5
_MOST_STEPS = 24
_USUAL_EXCESS = 1.1  # of the views that sites seem to stand for, since the first ones are too sharp
_SWAMPING = 0.25  # the late clicks for each view that an arm's sites stand for
_SURE = 5  # the deviations from 0 at which an arm's mean reward is fit to divide by
_SOME_PRECISION = 4  # at which an arm's own sums begin to tell something
_LEAST_PRECISION = 1e-100
_FARTHEST = 30  # of a score, so that its exponential is finite


class _Arms(NamedTuple):
    """What a model says of some arms' past inputs, each weighed by its site's precision.

    Attributes:
        precisions: The sum of the sites' precisions.
        inputs: The mean input, as the model has scaled it.
        tilts: The covariance of the input with the score.
        scores: The mean score.
        variances: That of the score, over the inputs.
    """

    precisions: Floats
    inputs: Floats
    tilts: Floats
    scores: Floats
    variances: Floats


def arms_moved_by(model: Model, arms: NDArray[np.int32]) -> NDArray[np.int32]:
    """Give the arms whose sums may change by late rewards for these.

    Shared weights move every arm's score, and a logistic site's precision depends on its score.
    """
    if model.logistic and model.shape["shared"]:
        return np.flatnonzero(model.arm_counts()).astype(np.int32)
    return np.unique(arms)


def add_late_rewards(
    model: Model, arms: NDArray[np.int32], changes: Floats, exposures: Floats
) -> None:
    """Change the rewards of decisions that were learned, and leave the model solved.

    A reward for an arm of which the model has learned nothing is ignored.
    """
    if not arms.shape == changes.shape == exposures.shape:
        raise ValueError("each late reward needs an arm, a change and an exposure")
    if not (np.isfinite(changes).all() and np.isfinite(exposures).all()):
        raise ValueError("a late reward's change and exposure must be finite")
    if not ((arms >= 0) & (arms < model.size)).all():
        raise ValueError("a late reward is for an arm that the model lacks")
    is_tried = first_sums(model, 0)[:, 0] > _LEAST_PRECISION
    counted = is_tried[arms] & (changes != 0) & (exposures > 0)
    arms, changes, exposures = arms[counted], changes[counted], exposures[counted]
    if len(arms):
        moved = arms_moved_by(model, arms)
        moved, correct = moved[is_tried[moved]], _add_clicks if model.logistic else _add_amounts
        correct(model, moved, moved.searchsorted(arms), changes, exposures)
    solving.solve(model)


def add_late_sales(
    model: Model,
    arms: NDArray[np.int32],
    amounts: Floats,
    displaced: Floats,
    weights: Floats,
    exposures: Floats,
) -> None:
    """Do the same for revenue: a sale is a click, and has its size at its arm's mean input."""
    assert model.amounts is not None
    sales = weights * (np.sign(amounts) - np.sign(displaced))
    counted = (first_sums(model, 0)[arms, 0] > _LEAST_PRECISION) & (sales >= 0)
    if counted.any():
        own, (distinct, owners) = arms[counted], np.unique(arms[counted], return_inverse=True)
        inputs = _describe(model, distinct).inputs[owners]
        inputs = inputs / common_part(model, "factors") + common_part(model, "centres")
        sums = (weights * (amounts**power - displaced**power) for power in (1, 2))
        sites = np.column_stack([sales, next(sums), sales, next(sums)])
        learning.add_sites(model.amounts, own, inputs, sites[counted])
    add_late_rewards(model, arms, sales, exposures)


def _add_amounts(
    model: Model, arms: NDArray[np.int32], owners: NDArray[np.intp], changes: Floats, seen: Floats
) -> None:
    """Correct a linear model, whose moments are the sums of the rewards times the inputs.

    The slopes grow by the late rewards' share of all. That is told by their sum where the arm's
    mean is clearly not 0, and else by their squares.
    """
    past = _describe(model, arms)
    sums, squares, seen_squares = (
        np.bincount(owners, each, len(arms)).astype(float)
        for each in (seen * changes, changes**2, (seen * changes) ** 2)
    )
    count, _, all_squares, _ = common_part(model, "tallies")
    mean_square = max((all_squares or squares.sum()) / max(count, 1), 1e-200)
    doubts = _SURE**2 * mean_square / past.precisions
    views = sums * past.scores + _SURE**2 * seen_squares / past.precisions
    views /= past.scores**2 + doubts
    _add(model, arms, past.inputs, moments=sums, squares=squares)
    _add(model, arms, past.tilts, moments=views)


def _add_clicks(
    model: Model, arms: NDArray[np.int32], owners: NDArray[np.intp], changes: Floats, seen: Floats
) -> None:
    """Correct a logistic model, in steps.

    A miss that becomes a click adds its input to the moments. But the sites took the logistic
    function for a straight line at the old scores, so that alone would overshoot. Each arm also
    gets the precision that it would have had at its new score.
    """
    past = _describe(model, arms)
    rates, seen = _logistic(past.scores)[owners], np.minimum(seen, 1)
    left = np.bincount(owners, changes * (1 - rates) / (1 - seen * rates), len(arms))
    # Sites from a time without clicks can stand for far fewer views than there were. Clicks that
    # would swamp them count in that proportion.
    views = _implied_views(past)
    left = np.minimum(left, views * np.maximum(left / model.arm_counts()[arms], _SWAMPING))
    for _ in range(_MOST_STEPS):
        most = _LONGEST_STEP * past.precisions + 1 / common_part(model, "own_prior_variance")[0]
        clicks = left.clip(-most, most)
        clicks /= max(abs(clicks.sum()) / (_LONGEST_STEP * past.precisions.sum() + 1), 1)
        left -= clicks
        lag = _lag(model, arms, past)
        halfway = past.scores + lag + clicks / (past.precisions + _SOME_PRECISION) / 2
        tilts = _logistic(halfway + past.variances / 2)[:, None] * past.tilts
        _add(model, arms, past.inputs + tilts, moments=clicks)
        after = _describe(model, arms)
        moves = after.scores - past.scores
        moves -= moves.clip(0, lag)
        middles = after.scores - moves / 2
        rates = _mean_rates(middles, past.variances)
        precisions = past.precisions * ((1 - 2 * rates) * moves).clip(-0.5, 2)
        # The tilts are divided by the precision, so it must not dwindle away.
        precisions[(precisions < 0) & (past.precisions < _SOME_PRECISION)] = 0
        _add(model, arms, past.inputs, precisions=precisions, moments=precisions * middles)
        if not left.any():
            return
        past = _describe(model, arms)


def _lag(model: Model, arms: NDArray[np.int32], past: _Arms) -> Floats:
    """Tell how far the scores have sunk below those at which their sites were worked out.

    They sink while clicks stay away, and up to there the sites have precision enough. It shows in
    sites whose precision would take more views, at today's scores, than there have been. An arm of
    which little is known goes by all the arms.
    """
    views, counts = _implied_views(past), _USUAL_EXCESS * model.arm_counts()[arms]
    trust = past.precisions / (past.precisions + _SOME_PRECISION)
    lags = trust * np.log(views / counts) + (1 - trust) * np.log(views.sum() / counts.sum())
    return np.asarray(lags.clip(min=0))


def _implied_views(past: _Arms) -> Floats:
    """Tell how many views would give each arm's precision, at today's scores."""
    exponents = np.stack([past.scores, -past.scores]) + past.variances / 2
    return np.asarray(past.precisions * (2 + np.exp(exponents.clip(max=_FARTHEST)).sum(axis=0)))


def _describe(model: Model, arms: NDArray[np.int32]) -> _Arms:
    """Describe tried arms. All take the same covariance for the entries with shared weights."""
    solving.solve(model)
    shape = model.shape
    own, link, context = shape["own"], shape["link"], shape["context"]
    mean, gains, gram, cross = (
        arm_part(model, arms, name) for name in ("mean", "gains", "gram", "cross")
    )
    gains, cross = (each.reshape(len(arms), own, link) for each in (gains, cross))
    gram, precisions = symmetric(gram, own), gram[:, 0]
    shared, pairs = common_part(model, "mean"), np.arange(shape["products"], shape["shared"])
    linked = np.tile(shared[pairs], (len(arms), 1))
    if shape["item"]:
        products = shared[: shape["products"]].reshape(context, -1)
        linked = np.hstack([np.einsum("ai,ci->ac", model.items()[arms], products), linked])
    weights = mean - np.einsum("aol,al->ao", gains, linked)
    if shape["item"]:
        linked[:, :1] += weights
        inputs, weights = cross[:, 0] / precisions[:, None], linked
        entries = np.append(np.arange(context) * shape["item"], pairs)
        tilts = np.einsum("al,lk->ak", weights, _pooled_covariance(model, entries))
        tilts[:, 0] = 0
        if model.logistic:
            tilts *= _narrowing(inputs, weights, tilts)
    else:
        inputs = np.hstack([gram[:, 0], cross[:, 0]]) / precisions[:, None]
        links = inputs[:, own:]
        to_own = np.einsum("aop,ap->ao", gram, weights) + np.einsum("aol,al->ao", cross, linked)
        to_links = np.einsum("aol,ao->al", cross, weights)
        weights = np.hstack([weights, linked])
        tilts = np.hstack([to_own, to_links]) / precisions[:, None]
        tilts -= inputs * (inputs * weights).sum(axis=1, keepdims=True)
        tilts[:, own:] += links * (links * linked).sum(axis=1, keepdims=True)
        tilts[:, own:] += np.einsum("al,lk->ak", linked, _pooled_covariance(model, pairs))
    scores, variances = (inputs * weights).sum(axis=1), (tilts * weights).sum(axis=1)
    return _Arms(precisions, inputs, tilts, scores, variances.clip(min=0))


def _narrowing(inputs: Floats, weights: Floats, tilts: Floats) -> Floats:
    """Give the share of each arm's pooled tilt that is left among its own logistic sites.

    Those weigh the scores near 0 most, which narrows an arm's inputs along its own weights. The
    pooled covariance has that already, but spread over all the features.
    """
    variances = (tilts * weights).sum(axis=1).clip(min=0)
    rates = _mean_rates((inputs * weights).sum(axis=1), variances)
    narrowing, features = 2 * rates * (1 - rates) * variances, max(inputs.shape[1] - 1, 1)
    return np.asarray((1 + narrowing / features) / (1 + narrowing))[:, None]


def _pooled_covariance(model: Model, entries: NDArray[np.intp]) -> Floats:
    """Give the linking entries' covariance within an arm. `entries` are their shared weights."""
    if not len(entries):
        return np.zeros((0, 0))
    sums = first_sums(model, len(entries))
    sums = sums[sums[:, 0] > _LEAST_PRECISION]
    precisions, firsts = sums[:, :1], sums[:, 1:]
    squares = shared_gram(model, entries)
    squares -= np.einsum("al,ak->lk", firsts / precisions, firsts)
    # The shared sums also have the sites of the arms that have been removed.
    with_removed = max(common_part(model, "tallies")[0] / model.arm_counts().sum(), 1)
    return np.asarray(squares / (precisions.sum() * with_removed))


def _add(
    model: Model,
    arms: NDArray[np.int32],
    inputs: Floats,
    precisions: Floats | float = 0,
    moments: Floats | float = 0,
    squares: Floats | float = 0,
) -> None:
    """Add sites at scaled inputs. They stand for no further rewards."""
    inputs = inputs / common_part(model, "factors") + inputs[:, :1] * common_part(model, "centres")
    sites = np.zeros((len(arms), 4))
    sites[:, 0], sites[:, 1], sites[:, 3] = precisions, moments, squares
    learning.add_sites(model, arms, inputs, sites)


def _mean_rates(scores: Floats, variances: Floats) -> Floats:
    return _logistic(scores / np.sqrt(1 + np.pi / 8 * variances))


def _logistic(scores: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-scores.clip(-_FARTHEST, _FARTHEST))))
