"""Policies written by hand for numba: a whole run in one call, or one call a round."""

import math

import numba
import numpy as np
from numpy.typing import NDArray


def fastest_generator(seed: int) -> np.random.Generator:
    """Inside numba, this draws faster than the default PCG64 or the legacy `np.random.beta`."""
    return np.random.Generator(np.random.SFC64(seed))


def _ucb1_regret(means: NDArray[np.float64], horizon: int, rng: np.random.Generator) -> float:
    arms, best = len(means), means.max()
    counts, sums = np.zeros(arms), np.zeros(arms)
    averages, inverse_roots = np.zeros(arms), np.zeros(arms)
    regret = 0.0
    for t in range(1, horizon + 1):
        chosen = t - 1
        if t > arms:
            width, largest = math.sqrt(2 * math.log(t)), -1.0
            for arm in range(arms):
                index = averages[arm] + width * inverse_roots[arm]
                if index > largest:
                    largest, chosen = index, arm
        counts[chosen] += 1
        sums[chosen] += rng.random() < means[chosen]
        averages[chosen] = sums[chosen] / counts[chosen]
        inverse_roots[chosen] = 1 / math.sqrt(counts[chosen])
        regret += best - means[chosen]
    return regret


def _thompson_regret(means: NDArray[np.float64], horizon: int, rng: np.random.Generator) -> float:
    arms, best = len(means), means.max()
    alphas, betas = np.ones(arms), np.ones(arms)
    regret = 0.0
    for _ in range(horizon):
        chosen, largest = 0, -1.0
        for arm in range(arms):
            draw = rng.beta(alphas[arm], betas[arm])
            if draw > largest:
                largest, chosen = draw, arm
        reward = rng.random() < means[chosen]
        alphas[chosen] += reward
        betas[chosen] += 1 - reward
        regret += best - means[chosen]
    return regret


def _ucb1_round(state: NDArray[np.float64], t: int, played: int, reward: float) -> int:
    """Record the last round's reward, and select the next arm.

    The rows of `state` are the counts, sums, averages and 1/sqrt(count). One call with one array
    costs less than a select and an update with an array each.
    """
    state[0, played] += 1
    state[1, played] += reward
    state[2, played] = state[1, played] / state[0, played]
    state[3, played] = 1 / math.sqrt(state[0, played])
    width, largest, chosen = math.sqrt(2 * math.log(t)), -1.0, 0
    for arm in range(state.shape[1]):
        index = state[2, arm] + width * state[3, arm]
        if index > largest:
            largest, chosen = index, arm
    return chosen


ucb1_round = numba.njit(fastmath=True, error_model="numpy")(_ucb1_round)
thompson_regret = numba.njit(fastmath=True, error_model="numpy")(_thompson_regret)
ucb1_regret = numba.njit(fastmath=True, error_model="numpy")(_ucb1_regret)
