"""SELECT (Feng, Ma and Zhu 2025), as a rival in the league.

This is a reconstruction. Only the paper's abstract was read; the lengths of the rounds and the test
are as its authors restate them in "Satisficing Regret Minimization in Bandits with Knapsacks".
Round i runs an oracle for 4^i steps, draws one of those steps' arms, and plays it 4^i times. It
then stays with that arm for as long as a lower bound on its mean reaches the threshold.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

import satcore as sc

Floats = NDArray[np.float64]


def select_pulls(
    is_tuned: bool,
    means: Floats,
    threshold: float,
    horizon: int,
    gaussian: bool,
    rng: np.random.Generator,
) -> NDArray[np.int64]:
    """Play one run, with Thompson sampling as the oracle, and count each arm's pulls.

    The tuned form gives up the paper's proof for less regret. Its oracle and its test use every
    reward so far, and those count towards the 4^i. Its candidate is the round's most played arm,
    and its test is of the mean itself, which did better than any lower bound.
    """

    def passes(counts: Floats, averages: Floats) -> NDArray[np.bool_]:
        return averages - (0 if is_tuned else np.sqrt(4 * np.log(counts) / counts)) >= threshold

    arms, length = len(means), 1
    pulls, sums = np.zeros(arms, dtype=np.int64), np.zeros(arms)
    while left := horizon - int(pulls.sum()):
        length *= 4
        oracle = sc.Thompson(arms, family="gaussian" if gaussian else "bernoulli", seed=rng)
        if is_tuned:
            oracle.update_totals(range(arms), pulls, sums)
        played, rewards = _consult(oracle, means, min(length, left), gaussian, rng)
        own = np.bincount(played, minlength=arms)
        pulls += own
        sums += np.bincount(played, rewards, arms)
        arm = int(own.argmax() if is_tuned else rng.choice(played))
        known = (int(pulls[arm]), float(sums[arm])) if is_tuned else (0, 0.0)
        draw = partial(_rewards, means[arm], gaussian, rng)
        steps, earned = _stay(draw, passes, known, length, left - len(played))
        pulls[arm] += steps
        sums[arm] += earned
    return pulls


def _rewards(mean: float, gaussian: bool, rng: np.random.Generator, size: int) -> Floats:
    return rng.normal(mean, 1, size) if gaussian else (rng.random(size) < mean).astype(np.float64)


def _consult(
    oracle: "sc.Policy[int]", means: Floats, steps: int, gaussian: bool, rng: np.random.Generator
) -> tuple[list[int], list[float]]:
    """Let the oracle play, and give the arms and their rewards."""
    played, rewards, mu = [], [], means.tolist()
    for noise in (rng.standard_normal(steps) if gaussian else rng.random(steps)).tolist():
        arm = oracle.select()
        reward = mu[arm] + noise if gaussian else float(noise < mu[arm])
        oracle.update(arm, reward)
        played.append(arm)
        rewards.append(reward)
    return played, rewards


def _stay(
    draw: Callable[[int], Floats],
    passes: Callable[[Floats, Floats], NDArray[np.bool_]],
    known: tuple[int, float],
    forced: int,
    most: int,
) -> tuple[int, float]:
    """Play an arm until it has `forced` rewards and fails the test. Give its steps and sum."""
    (count, total), steps, earned = known, 0, 0.0
    while steps < most:
        size = min(most - steps, forced + steps)
        sums = earned + np.concatenate([[0], draw(size).cumsum()])
        counts = count + steps + np.arange(size + 1.0)
        divisors = counts.clip(min=1)
        fails = (counts >= forced) & ~passes(divisors, (total + sums) / divisors)
        taken = int(fails.argmax()) if fails.any() else size
        steps, earned = steps + taken, float(sums[taken])
        if fails.any():
            break
    return steps, earned
