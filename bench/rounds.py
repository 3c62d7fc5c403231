"""One select and one update from Python, beside the peers.

Every policy first sees one reward of each arm, untimed. Times include the loop and its reward.
UCB1 is the like-for-like row, since every peer runs that rule. The satisficing rules do less work
once an arm reaches their threshold, so each is also timed with one that is out of reach.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from time import process_time

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from pymab.policies import UCBPolicy
from river.bandit import UCB

import satcore as sc
from bench.common import (
    THRESHOLD,
    arm_names,
    at_least,
    in_fresh_process,
    medians,
    show,
    spread_means,
    verdict,
)
from bench.numba_loops import ucb1_round

ROUNDS = 100_000
SLOW_PEERS_ARM_VISITS = 400_000  # river and MABWiser would take hours over all the rounds
GOALS = {20: 25, 10_000: 150}
OUT_OF_REACH = 0.999
PYMAB, NUMBA = "pymab UCB", "numba UCB1, one call a round"
AS_RELEASED: list[tuple[str, dict[str, object]]] = [
    ("SatThompson", {"detect_changes": False}),
    ("SatThompson", {"detect_changes": True}),
    ("SatThompson", {"detect_changes": True, "family": "gaussian"}),
    ("SatGittins", {}),
]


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


def numba_round(arms: int, seed: int) -> float:
    means, first, uniforms = draw(arms, ROUNDS, seed)
    state = np.zeros((4, arms))
    for played, reward in enumerate(first):
        arm = ucb1_round(state, played + 1, played, reward)
    start = process_time()
    for t, uniform in enumerate(uniforms, arms + 1):
        arm = ucb1_round(state, t, arm, 1.0 if uniform < means[arm] else 0.0)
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


def show_moving_thresholds() -> None:
    policies: dict[str, Callable[..., sc.Policy[str]]] = {
        "Thompson": sc.Thompson,
        "WithinBest(0.1)": partial(sc.SatThompson, threshold=sc.WithinBest(0.1)),
        "WithinBest(0.001), seldom settled": partial(sc.SatThompson, threshold=sc.WithinBest(1e-3)),
        "AboveControl(0)": partial(sc.SatThompson, threshold=sc.AboveControl(0)),
        "AboveControl(100), out of reach": partial(sc.SatThompson, threshold=sc.AboveControl(100)),
        "Thompson, revenue": partial(sc.Thompson, family="revenue"),
    }
    rows = [["Policy", "Arms", "ns a round", "Against Thompson"]]
    for arms in (5, 10_000):
        seconds = medians({n: partial(satcore_round, make, arms) for n, make in policies.items()})
        for name, each in seconds.items():
            ratio = each / seconds["Thompson"]
            met = (
                f"{ratio:.2f}x"
                if "Thompson" in name
                else verdict(f"{ratio:.2f}x of 3x", ratio <= 3)
            )
            rows.append([name, f"{arms:,}", f"{each * 1e9:,.0f}", met])
    show("The same, with a threshold that moves", rows)


def show_peers() -> None:
    plain = partial(sc.SatThompson, detect_changes=False)  # as no peer detects changes
    ours: dict[str, Callable[..., sc.Policy[str]]] = {
        "UCB1": sc.UCB1,
        "SatUCB, satisfied": partial(sc.SatUCB, threshold=THRESHOLD),
        "SatUCB, out of reach": partial(sc.SatUCB, threshold=OUT_OF_REACH),
        "SatThompson, satisfied": partial(plain, threshold=THRESHOLD),
        "SatThompson, out of reach": partial(plain, threshold=OUT_OF_REACH),
    }
    with_goal = {"UCB1", "SatUCB, satisfied", "SatThompson, satisfied"}
    rows = [["Policy", "Arms", "ns a round", "Against numba", "Against pymab", "Goal"]]
    for arms, goal in GOALS.items():
        seconds = medians(
            {
                **{name: partial(satcore_round, make, arms) for name, make in ours.items()},
                NUMBA: partial(numba_round, arms),
                PYMAB: partial(pymab_round, arms),
                "river UCB": partial(river_round, arms),
                "MABWiser UCB1": partial(mabwiser_round, arms),
            }
        )
        for name, each in seconds.items():
            ratios = [f"{seconds[peer] / each:.3g}x" for peer in (NUMBA, PYMAB)]
            met = at_least(seconds[PYMAB] / each, goal if name in with_goal else None)
            rows.append([name, f"{arms:,}", f"{each * 1e9:,.0f}", *ratios, met])
    show("select plus update from Python", rows)


def best_round(rule: str, threshold: float, options: dict[str, object]) -> float:
    make = partial(getattr(sc, rule), threshold=threshold, **options)
    return min(satcore_round(make, 20, seed) for seed in range(10))


def show_release() -> None:
    rows = [["Policy", "Options", "Threshold", "ns a round", "In 0.2.0", "Ratio", "Goal"]]
    for (rule, options), threshold in product(AS_RELEASED, (THRESHOLD, OUT_OF_REACH)):
        measure = partial(in_fresh_process, best_round, rule, threshold, options)
        turns = [(measure(), measure(released="0.2.0")) for _ in range(2)]
        ours, theirs = map(min, zip(*turns, strict=True))
        figures = f"{ours * 1e9:.0f}", f"{theirs * 1e9:.0f}", f"{ours / theirs:.2f}x"
        given = ", ".join(f"{name}={value}" for name, value in options.items())
        rows.append([rule, given, str(threshold), *figures, verdict("1.1x", ours <= 1.1 * theirs)])
    show("The best round on 20 arms, against the release with the same options", rows, 2)


def main() -> None:
    show_peers()
    show_release()
    show_moving_thresholds()
