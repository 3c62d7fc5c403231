"""One select and one update from Python, beside the peers.

Every policy first sees one reward of each arm, untimed. Times include the loop and its reward.
"""

from collections.abc import Callable
from functools import partial
from time import process_time

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from pymab.policies import UCBPolicy
from river.bandit import UCB

import satcore as sc
from bench.common import THRESHOLD, arm_names, at_least, medians, show, spread_means

ROUNDS = 100_000
SLOW_PEERS_ARM_VISITS = 400_000  # river and MABWiser would take hours over all the rounds
GOALS = {20: 25, 10_000: 150}
BASELINE = "pymab UCB"


def draw(arms: int, rounds: int, seed: int) -> tuple[list[float], list[float], list[float]]:
    """The means, a first reward of each arm, and a uniform number for each round."""
    rng = np.random.default_rng(seed)
    means = spread_means(arms)
    return means.tolist(), (1.0 * (rng.random(arms) < means)).tolist(), rng.random(rounds).tolist()


def satcore_round(make: Callable[..., sc.Policy[str]], arms: int, seed: int) -> float:
    rates, first, uniforms = draw(arms, ROUNDS, seed)
    means = dict(zip(arm_names(arms), rates, strict=True))
    policy = make(list(means), seed=seed)
    policy.update_many(means, first)
    start = process_time()
    for uniform in uniforms:
        arm = policy.select()
        policy.update(arm, 1.0 if uniform < means[arm] else 0.0)
    return (process_time() - start) / len(uniforms)


def pymab_round(arms: int, seed: int) -> float:
    means, first, uniforms = draw(arms, ROUNDS, seed)
    policy, rng = UCBPolicy(n_arms=arms, c=2.0), np.random.default_rng(seed)
    for arm, reward in enumerate(first):
        policy.update(action=arm, reward=reward)
    start = process_time()
    for uniform in uniforms:
        arm = policy.select_action(rng=rng)
        policy.update(action=arm, reward=1.0 if uniform < means[arm] else 0.0)
    return (process_time() - start) / len(uniforms)


def river_round(arms: int, seed: int) -> float:
    rates, first, uniforms = draw(arms, SLOW_PEERS_ARM_VISITS // arms, seed)
    names = arm_names(arms)
    means = dict(zip(names, rates, strict=True))
    policy = UCB(delta=1, seed=seed)
    for arm, reward in zip(names, first, strict=True):
        policy.update(arm, reward)
    start = process_time()
    for uniform in uniforms:
        arm = policy.pull(names)
        policy.update(arm, 1.0 if uniform < means[arm] else 0.0)
    return (process_time() - start) / len(uniforms)


def mabwiser_round(arms: int, seed: int) -> float:
    rates, first, uniforms = draw(arms, SLOW_PEERS_ARM_VISITS // arms, seed)
    names = arm_names(arms)
    means = dict(zip(names, rates, strict=True))
    policy = MAB(names, LearningPolicy.UCB1(alpha=1), seed=seed)
    policy.fit(names, first)
    start = process_time()
    for uniform in uniforms:
        arm = policy.predict()
        policy.partial_fit([arm], [1.0 if uniform < means[arm] else 0.0])
    return (process_time() - start) / len(uniforms)


def main() -> None:
    ours: dict[str, Callable[..., sc.Policy[str]]] = {
        "SatUCB": partial(sc.SatUCB, threshold=THRESHOLD),
        "SatThompson": partial(sc.SatThompson, threshold=THRESHOLD),
        "UCB1": sc.UCB1,
    }
    rows = [["Policy", "Arms", "ns a round", f"Against {BASELINE}", "Goal"]]
    for arms, goal in GOALS.items():
        seconds = medians(
            {
                **{name: partial(satcore_round, make, arms) for name, make in ours.items()},
                BASELINE: partial(pymab_round, arms),
                "river UCB": partial(river_round, arms),
                "MABWiser UCB1": partial(mabwiser_round, arms),
            }
        )
        for name, each in seconds.items():
            ratio = seconds[BASELINE] / each
            met = at_least(ratio, goal if name in ours else None)
            rows.append([name, f"{arms:,}", f"{each * 1e9:,.0f}", f"{ratio:.3g}x", met])
    show("select plus update from Python", rows)
