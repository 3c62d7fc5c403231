"""A simulated step on one thread, beside a whole loop in numba."""

from functools import partial
from time import process_time

import satcore as sc
from bench.common import THRESHOLD, arm_names, at_least, medians, show, spread_means
from bench.numba_loops import ucb1_regret

HORIZON = 100_000
RUNS = 50
GOALS = {20: 1, 200: 4}


def satcore_step(arms: int, regrets: dict[str, float], seed: int) -> float:
    env = sc.BernoulliBandit(spread_means(arms))
    start = process_time()
    evaluator = sc.Evaluator(env, HORIZON, RUNS, THRESHOLD, seed=seed, workers=1)
    result = evaluator.run({"ucb": sc.UCB1(arm_names(arms))})["ucb"]
    seconds = process_time() - start
    regrets["satcore"] = result.regret[:, -1].mean()
    return seconds / (HORIZON * RUNS)


def numba_step(arms: int, regrets: dict[str, float], seed: int) -> float:
    means = spread_means(arms)
    ucb1_regret(means, 1, 0)  # compiles
    start = process_time()
    total = sum(ucb1_regret(means, HORIZON, seed * RUNS + run) for run in range(RUNS))
    seconds = process_time() - start
    regrets["numba"] = total / RUNS
    return seconds / (HORIZON * RUNS)


def main() -> None:
    rows = [["Loop", "Arms", "Regret", "ns a step", "Against numba", "Goal"]]
    for arms, goal in GOALS.items():
        regrets: dict[str, float] = {}  # shown as evidence that both do the same work
        seconds = medians(
            {
                "satcore": partial(satcore_step, arms, regrets),
                "numba": partial(numba_step, arms, regrets),
            }
        )
        for name, each in seconds.items():
            ratio = seconds["numba"] / each
            met = at_least(ratio, goal if name == "satcore" else None)
            regret = f"{regrets[name]:,.0f}"
            rows.append([name, str(arms), regret, f"{each * 1e9:.1f}", f"{ratio:.2f}x", met])
    show(f"A simulated UCB1 step, {HORIZON:,} steps a run", rows)
