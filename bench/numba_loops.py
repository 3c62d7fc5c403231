"""The real rival of the simulator: a whole run, written by hand for numba."""

import math

import numba
import numpy as np
from numpy.typing import NDArray


def _ucb1_regret(means: NDArray[np.float64], horizon: int, seed: int) -> float:
    np.random.seed(seed)  # noqa: NPY002 (numba's own generator, its fastest)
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
        sums[chosen] += np.random.random() < means[chosen]  # noqa: NPY002
        averages[chosen] = sums[chosen] / counts[chosen]
        inverse_roots[chosen] = 1 / math.sqrt(counts[chosen])
        regret += best - means[chosen]
    return regret


def _thompson_regret(means: NDArray[np.float64], horizon: int, seed: int) -> float:
    np.random.seed(seed)  # noqa: NPY002
    arms, best = len(means), means.max()
    alphas, betas = np.ones(arms), np.ones(arms)
    regret = 0.0
    for _ in range(horizon):
        chosen, largest = 0, -1.0
        for arm in range(arms):
            draw = np.random.beta(alphas[arm], betas[arm])  # noqa: NPY002
            if draw > largest:
                largest, chosen = draw, arm
        reward = np.random.random() < means[chosen]  # noqa: NPY002
        alphas[chosen] += reward
        betas[chosen] += 1 - reward
        regret += best - means[chosen]
    return regret


thompson_regret = numba.njit(fastmath=True, error_model="numpy")(_thompson_regret)
ucb1_regret = numba.njit(fastmath=True, error_model="numpy")(_ucb1_regret)
