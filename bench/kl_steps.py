"""A simulated step of KLUCB, without leaps, beside two whole loops in numba."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from time import process_time
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

import satcore as sc
from bench.common import at_least, medians, play_run, show, spread_means
from bench.numba_loops import fastest_generator, kl_ucb_regret, pruned_kl_ucb_regret

Loop: TypeAlias = Callable[[NDArray[np.float64], int, np.random.Generator], float]

HORIZON, RUNS = 100_000, 10
GOALS = {20: 10, 200: 50}  # by the number of arms
LOOPS: dict[str, Loop] = {
    "numba, Newton for every arm": kl_ucb_regret,
    "numba, Newton only for an arm that overtakes": pruned_kl_ucb_regret,
}


def stepwise_regret(means: NDArray[np.float64], horizon: int, rng: np.random.Generator) -> float:
    policy, env = sc.KLUCB(len(means)), sc.BernoulliBandit(means)
    pulls = play_run(policy, env, horizon, int(rng.integers(2**32)), leaps=False)
    return float(pulls @ (means.max() - means))


def step(loop: Loop, arms: int, regrets: list[float], seed: int) -> float:
    means, rng = spread_means(arms), fastest_generator(seed)
    loop(means, 1, rng)  # compiles
    start = process_time()
    regrets += [loop(means, HORIZON, rng) for _ in range(RUNS)]
    return (process_time() - start) / (HORIZON * RUNS)


def main() -> None:
    rows = [["Loop", "Arms", "Regret", "ns a step", "Over satcore's", "Goal"]]
    for arms, goal in GOALS.items():
        regrets: dict[str, list[float]] = defaultdict(list)  # evidence of equal work
        loops = {"satcore": stepwise_regret, **LOOPS}
        seconds = medians({n: partial(step, loop, arms, regrets[n]) for n, loop in loops.items()})
        for name, each in seconds.items():
            ratio = each / seconds["satcore"]
            figures = [f"{np.mean(regrets[name]):,.0f}", f"{each * 1e9:.1f}", f"{ratio:.1f}x"]
            rows.append(
                [name, str(arms), *figures, at_least(ratio, goal if name in LOOPS else None)]
            )
    show(f"A simulated step of KLUCB, {HORIZON:,} steps a run", rows)
