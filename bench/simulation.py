"""A simulated step on one thread, beside a whole loop in numba."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from time import process_time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import satcore as sc
from bench.common import THRESHOLD, arm_names, at_least, medians, play_run, show, spread_means
from bench.numba_loops import fastest_generator, thompson_regret, ucb1_regret

HORIZON = 100_000
STEPWISE = "satcore, without leaps"


class Race(NamedTuple):
    rule: Callable[[list[str]], sc.Policy[str]]
    loop: Callable[[NDArray[np.float64], int, np.random.Generator], float]
    arms: int
    runs: int
    goal: float


RACES = [
    Race(sc.UCB1, ucb1_regret, 20, 50, 2),
    Race(sc.UCB1, ucb1_regret, 200, 50, 5),
    Race(sc.Thompson, thompson_regret, 20, 10, 3),
    Race(sc.Thompson, thompson_regret, 200, 3, 10),
]


def satcore_step(race: Race, regrets: dict[str, list[float]], seed: int) -> float:
    env = sc.BernoulliBandit(spread_means(race.arms))
    start = process_time()
    evaluator = sc.Evaluator(env, HORIZON, race.runs, THRESHOLD, seed=seed, workers=1)
    result = evaluator.run({"it": race.rule(arm_names(race.arms))})["it"]
    seconds = process_time() - start
    regrets["satcore"].extend(result.regret[:, -1])
    return seconds / (HORIZON * race.runs)


def stepwise_step(race: Race, regrets: dict[str, list[float]], seed: int) -> float:
    means, policy = spread_means(race.arms), race.rule(arm_names(race.arms))
    env, start = sc.BernoulliBandit(means), process_time()
    for number in range(seed * race.runs, (seed + 1) * race.runs):
        pulls = play_run(policy, env, HORIZON, number, leaps=False)
        regrets[STEPWISE].append(float(pulls @ (means.max() - means)))
    return (process_time() - start) / (HORIZON * race.runs)


def numba_step(race: Race, regrets: dict[str, list[float]], seed: int) -> float:
    means, rng = spread_means(race.arms), fastest_generator(seed)
    race.loop(means, 1, rng)  # compiles
    start = process_time()
    regrets["numba"] += [race.loop(means, HORIZON, rng) for _ in range(race.runs)]
    return (process_time() - start) / (HORIZON * race.runs)


def main() -> None:
    rows = [["Rule", "Loop", "Arms", "Regret", "ns a step", "Against numba", "Goal"]]
    for race in RACES:
        regrets: dict[str, list[float]] = defaultdict(list)  # evidence of equal work
        seconds = medians(
            {
                "satcore": partial(satcore_step, race, regrets),
                STEPWISE: partial(stepwise_step, race, regrets),
                "numba": partial(numba_step, race, regrets),
            }
        )
        for name, each in seconds.items():
            ratio = seconds["numba"] / each
            met = at_least(ratio, None if name == "numba" else race.goal)
            figures = [f"{np.mean(regrets[name]):,.0f}", f"{each * 1e9:.1f}", f"{ratio:.2f}x"]
            rows.append([race.rule.__name__, name, str(race.arms), *figures, met])
    show(f"A simulated step, {HORIZON:,} steps a run", rows, 2)
