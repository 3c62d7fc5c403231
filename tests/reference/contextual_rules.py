"""The contextual rules in NumPy, from each arm's mean score and its deviation."""

import numpy as np
from scipy.special import expit, log_expit

from reference.contextual import win_chances

LIFT, SPREAD = 1.75, 0.4


def times_values(means, deviations, values):
    """The logarithm of a chance times a value, to first order."""
    return log_expit(means) + np.log(values), deviations * expit(-means)


def times_amounts(means, deviations, sizes, size_deviations):
    means, deviations = times_values(means, deviations, sizes)
    return means, np.hypot(deviations, np.log1p(size_deviations / sizes))


def chances(means, deviations, settles):
    if settles:
        return np.eye(len(means))[means.argmax()]
    return win_chances(means + LIFT * deviations, SPREAD * deviations)


def room_of_leader(
    means, deviations, reward_of, successes, more=0, *, slack=0, margin=0, control=None
):
    """By how much the leader's lower bound exceeds the threshold. Below 0 it does not settle."""
    z, leader = more + 0.375 * np.log(max(successes / 21, 1)), means.argmax()
    if leader == control:
        return -np.inf
    highs = reward_of(means + z * deviations)
    level = np.delete(highs, leader).max() if control is None else highs[control]
    return reward_of(means - z * deviations)[leader] - level - (margin - slack) * abs(level)


def propensities(chances, untried, explore, trial):
    trial *= untried.any()
    spread = explore / len(chances) + trial * untried / max(untried.sum(), 1)
    return (1 - explore - trial) * chances + spread
