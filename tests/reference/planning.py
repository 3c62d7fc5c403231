"""Cycles, gains and optimal gains, by brute force and by linear programming."""

from fractions import Fraction

import numpy as np
from scipy.optimize import linprog


def best_cycle_mean(sources, targets, weights):
    """Over every simple cycle, exactly; None if there is none."""
    arcs = list(zip(sources, targets, map(Fraction, weights), strict=True))

    def means(path, total):
        for source, target, weight in arcs:
            if source == path[-1] and target == path[0]:
                yield (total + weight) / len(path)
            elif source == path[-1] and target > path[0] and target not in path:
                yield from means([*path, target], total + weight)

    return max((mean for start in set(sources) for mean in means([start], 0)), default=None)


def policy_gain(transitions, rewards, policy):
    """By squaring the lazy chain, which has the same limit and no period."""
    states = np.arange(len(policy))
    limit = (np.eye(len(policy)) + transitions[states, policy]) / 2
    for _ in range(80):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    return limit @ rewards[states, policy]


def optimal_gain(transitions, rewards):
    """The least g with g >= P g and g + h >= r + P h (Puterman 1994, section 9.3)."""
    states, actions = rewards.shape
    own = np.repeat(np.eye(states), actions, axis=0)
    rise = transitions.reshape(-1, states) - own
    answer = linprog(
        np.repeat([1, 0], states),
        np.block([[rise, 0 * rise], [-own, rise]]),
        np.concatenate([np.zeros(rewards.size), -rewards.ravel()]),
        bounds=(None, None),
    )
    assert answer.success, answer.message
    return answer.x[:states]
