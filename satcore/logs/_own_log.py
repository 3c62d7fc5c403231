"""Refuses a policy that has learned from the log on which it is judged.

Such a policy prefers the arms that were lucky in that log, which then flatters it. Two independent
samples differ by chance, so figures that agree better than chance allows must share their rows.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from satcore._stats.families import Floats
from satcore.bandits._policy import Policy
from satcore.contextual._cheapest import ContextualCheapest
from satcore.contextual._policy import ContextualPolicy
from satcore.logs._contextual import is_fit_of
from satcore.logs._interval import FEW_EVENTS
from satcore.logs._log import Log

_FALSE_ALARMS = 1e-4  # the share of independent policies that are refused
_CLOSE = 0.7  # of the disagreement that chance gives: above it, few rows are shared
_SAME_FIT, _SIMILAR_FIT = 1e-3, 0.1  # the second allows for rows learned in another order
_ROUNDED = 1 / 12  # the variance that rounding to whole numbers hides


def refuse_own_log(log: Log[int | str], target: object) -> None:
    """Refuse a target, in any of its forms, whose policies have seen the log's rewards."""
    if isinstance(target, ContextualCheapest):
        has_seen = _have_seen(log, [target._router], None)
    elif isinstance(target, ContextualPolicy):
        has_seen = _contextual_has_seen(log, target)
    elif isinstance(target, Mapping):
        by_segment = [target.get(name) for name in log.segments]
        policies = {id(each): each for each in by_segment if isinstance(each, Policy)}
        has_seen = bool(policies) and (
            _have_seen(log, by_segment, log.segment_indices)
            or (len(policies) == 1 and _have_seen(log, [*policies.values()], None))
        )
    else:
        has_seen = isinstance(target, Policy) and _have_seen(log, [target], None)
    if has_seen:
        raise ValueError(
            "the policy has learned from this log's rows, so its luckiest arms would flatter it: "
            "train it on one part of the log, and judge it on the rest"
        )


def _by_arm(log: Log[int | str], arms: Sequence[int | str], figures: Floats) -> Floats:
    """Put a policy's figures in the order of the log's arms, with 0 for those that it lacks."""
    own = dict(zip(arms, figures.tolist(), strict=True))
    return np.array([own.get(arm, 0.0) for arm in log.arms])


def _have_seen(
    log: Log[int | str], policies: Sequence[object], groups: NDArray[np.int32] | None
) -> bool:
    """Tell whether the policies' means, one policy a group of rows, are too close to the log's."""
    learned = np.zeros((2, len(policies), len(log.arms)))
    for i, each in enumerate(policies):
        if isinstance(each, Policy):
            learned[:, i] = [_by_arm(log, each.arms, x) for x in (each.counts, each.means)]
    own_counts, own_means = learned.reshape(2, -1)
    if not own_counts.any():
        return False
    cells: NDArray[np.integer] = log.arm_indices
    if groups is not None:
        cells = groups.astype(np.intp) * len(log.arms) + cells
    counts = np.bincount(cells, minlength=len(own_counts))
    means = np.bincount(cells, log.rewards, len(counts)) / counts.clip(min=1)
    shared = (counts > 0) & (own_counts >= 1)
    errors = (log.rewards - means[cells]) ** 2
    squares, fourths = (np.bincount(cells, x, len(counts))[shared] for x in (errors, errors**2))
    counts, means = counts[shared], means[shared]
    own_counts, own_means = own_counts[shared], own_means[shared]
    events = squares**2 / fourths.clip(min=1e-300)  # the rows that make up each variance
    if len(counts) < 2 or events.sum() < FEW_EVENTS:
        return False
    if np.allclose(own_means, means, rtol=1e-9, atol=0):
        return True
    if ((log.rewards == 0) | (log.rewards == 1)).all():
        pooled = (counts * means + own_counts * own_means) / (counts + own_counts)
        size = counts * own_counts / (counts + own_counts)
        return _too_close(size * (means - own_means), size * pooled * (1 - pooled), _ROUNDED)
    usable = events * np.minimum(own_counts / counts, 1) >= FEW_EVENTS
    variances = (squares / counts * (1 / counts + 1 / own_counts))[usable]
    return _too_close((means - own_means)[usable] / np.sqrt(variances), np.ones(len(variances)), 0)


def _contextual_has_seen(log: Log[int | str], policy: ContextualPolicy[Any]) -> bool:
    """Tell it from the arms' counts, since a contextual policy keeps no means."""
    counts = np.bincount(log.arm_indices, minlength=len(log.arms))
    own = _by_arm(log, policy.arms, policy.counts)
    counts, own = counts[own > 0], own[own > 0]
    if len(own) < 2 or not counts.any():
        return False
    in_turn = np.ptp(counts) <= 1  # such counts agree by design, so they prove nothing
    if np.array_equal(counts, own):
        return is_fit_of(log, policy, _SAME_FIT if in_turn else _SIMILAR_FIT)
    if in_turn:
        return False
    share, both = counts.sum() / (counts.sum() + own.sum()), counts + own
    variances = both * share * (1 - share) * (1 - both / both.sum())
    free = np.argsort(both)[:-1]  # the last follows from the others
    return _too_close((counts - share * both)[free], variances[free], _ROUNDED)


def _too_close(differences: Floats, variances: Floats, rounding: float) -> bool:
    """Tell whether the differences lie far in the lower tail of their chi-squared distribution."""
    from scipy.special import chdtr

    terms = ((differences**2 + rounding) / (variances + rounding))[variances > 3 * rounding]
    total, freedom = terms.sum(), len(terms)
    return bool(total < _CLOSE * freedom and chdtr(freedom, total) < _FALSE_ALARMS)
