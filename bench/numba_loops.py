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


def _entropy(mean: float) -> float:
    return -mean * math.log(mean) - (1 - mean) * math.log(1 - mean) if 0 < mean < 1 else 0.0


def _kl_bound(mean: float, entropy: float, divergence: float, guess: float) -> float:
    """Solve kl(mean, q) = divergence by Newton's method. From the last bound, one step often does.

    It stops after a step of under 1e-5, which leaves an error of about 1e-8.
    """
    if mean > 1 - 1e-9:
        return 1.0
    q = guess if mean < guess < 1 else (mean + 1) / 2
    for _ in range(50):
        excess = -entropy - mean * math.log(q) - (1 - mean) * math.log(1 - q) - divergence
        step = excess * q * (1 - q) / (q - mean)
        q = q - step if q - step < 1 else (q + 1) / 2
        if abs(step) < 1e-5:
            break
    return min(q, 1 - 1e-12)


def _kl_ucb_regret(means: NDArray[np.float64], horizon: int, rng: np.random.Generator) -> float:
    """Solve for every arm's bound at every step."""
    arms, best = len(means), means.max()
    counts, sums, bounds = np.zeros(arms), np.zeros(arms), np.zeros(arms)
    averages, entropies, inverses = np.zeros(arms), np.zeros(arms), np.zeros(arms)
    regret = 0.0
    for t in range(1, horizon + 1):
        chosen = t - 1
        if t > arms:
            level, largest = math.log(t), -1.0
            for arm in range(arms):
                bound = kl_bound(averages[arm], entropies[arm], level * inverses[arm], bounds[arm])
                bounds[arm] = bound
                if bound > largest:
                    largest, chosen = bound, arm
        counts[chosen] += 1
        sums[chosen] += rng.random() < means[chosen]
        averages[chosen], inverses[chosen] = sums[chosen] / counts[chosen], 1 / counts[chosen]
        entropies[chosen] = entropy_of(averages[chosen])
        regret += best - means[chosen]
    return regret


def _pruned_kl_ucb_regret(
    means: NDArray[np.float64], horizon: int, rng: np.random.Generator
) -> float:
    """Solve for the last arm's bound q, and for another's only if that lies above q.

    All the arms share the two logarithms of that test, kl(mean, q) < ln(t) / n.
    """
    arms, best = len(means), means.max()
    counts, sums, bounds = np.zeros(arms), np.zeros(arms), np.zeros(arms)
    averages, entropies, inverses = np.zeros(arms), np.zeros(arms), np.zeros(arms)
    regret, chosen = 0.0, 0
    for t in range(1, horizon + 1):
        if t <= arms:
            chosen = t - 1
        else:
            level, last = math.log(t), chosen
            q = kl_bound(averages[last], entropies[last], level * inverses[last], bounds[last])
            bounds[last] = q
            log_q, log_rest, above = math.log(q), math.log(max(1 - q, 1e-300)), 0
            for arm in range(arms):  # without a branch, so that it is vectorised
                kl = -entropies[arm] - log_rest - averages[arm] * (log_q - log_rest)
                above += (arm != last) & ((averages[arm] > q) | (kl < level * inverses[arm]))
            for arm in range(arms if above else 0):
                mean, divergence = averages[arm], level * inverses[arm]
                kl = -entropies[arm] - log_rest - mean * (log_q - log_rest)
                if arm != last and (mean > q or kl < divergence):
                    bounds[arm] = kl_bound(mean, entropies[arm], divergence, bounds[arm])
                    if bounds[arm] > bounds[chosen]:
                        chosen = arm
        counts[chosen] += 1
        sums[chosen] += rng.random() < means[chosen]
        averages[chosen], inverses[chosen] = sums[chosen] / counts[chosen], 1 / counts[chosen]
        entropies[chosen] = entropy_of(averages[chosen])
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


entropy_of = numba.njit(fastmath=True, error_model="numpy", inline="always")(_entropy)
kl_bound = numba.njit(fastmath=True, error_model="numpy", inline="always")(_kl_bound)
kl_ucb_regret = numba.njit(fastmath=True, error_model="numpy")(_kl_ucb_regret)
pruned_kl_ucb_regret = numba.njit(fastmath=True, error_model="numpy")(_pruned_kl_ucb_regret)
ucb1_round = numba.njit(fastmath=True, error_model="numpy")(_ucb1_round)
thompson_regret = numba.njit(fastmath=True, error_model="numpy")(_thompson_regret)
ucb1_regret = numba.njit(fastmath=True, error_model="numpy")(_ucb1_regret)
