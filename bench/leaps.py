"""Long runs of rules that settle, and the cost of a user's own index."""

import ctypes
import math
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
from numpy.typing import NDArray

import satcore as sc
from bench.common import (
    NO_DETECTION,
    medians,
    play_run,
    show,
    spread_means,
    verdict,
)

RATES, REACHABLE = np.linspace(0.005, 0.04, 30), 0.033
UNWATCHED = "SatThompson, not detecting"
ALARM_RUNS = 2000
INDEX_ARMS, INDEX_STEPS = 20, 1_000_000


def timed(work: Callable[[], object]) -> float:
    start = process_time()
    work()
    return process_time() - start


def run_seconds(rule: str, horizon: int, runs: int, seed: int) -> float:
    name, options = ("SatThompson", NO_DETECTION) if rule == UNWATCHED else (rule, {})
    policy = getattr(sc, name)(len(RATES), REACHABLE, **options)
    evaluator = sc.Evaluator(sc.BernoulliBandit(RATES), horizon, runs, seed=seed, workers=1)
    return timed(partial(evaluator.run, {"it": policy})) / runs


def show_long_runs() -> None:
    rows = [["Rule", "1,000,000 steps", "1,000,000,000 steps", "Ratio", "Goal"]]
    for rule, goal in ("SatThompson", 10), ("SatGittins", 10), (UNWATCHED, 3), ("SatUCB", 3):
        short, long = medians(
            {str(h): partial(run_seconds, rule, h, 200) for h in (10**6, 10**9)}
        ).values()
        figures = f"{short * 1e3:.3f} ms", f"{long * 1e3:.3f} ms", f"{long / short:.2f}x"
        rows.append([rule, *figures, verdict(f"{goal}x", long <= goal * short)])
    show(f"A run on {len(RATES)} click rates, with a reachable threshold", rows)


def alarm_times(
    policy: "sc.Policy[int]", rate: float, horizon: int, leaps: bool
) -> NDArray[np.int64]:
    """Give each run's pulls of the first arm, which the second replaces for good after an alarm."""
    env, first = sc.BernoulliBandit([rate, 1]), leaps * ALARM_RUNS
    return np.array(
        [play_run(policy, env, horizon, first + i, leaps)[0] for i in range(ALARM_RUNS)]
    )


def show_alarms() -> None:
    """Make alarms common, by having the policy remember a higher mean than the arm has."""
    rows = [["Rate", "Threshold", "Remembered", "Runs with an alarm", "Alarms over the loop's"]]
    for rate, threshold, remembered, horizon in (
        (0.75, 0.6, 0.95, 10_000),
        (0.62, 0.6, 0.7, 20_000),
        (0.045, 0.03, 0.09, 200_000),
    ):
        policy = sc.SatThompson(2, threshold)
        policy.update_totals([0, 1], [10**7, 1], [10**7 * remembered, 1])
        times = [alarm_times(policy, rate, horizon, leaps) for leaps in (True, False)]
        alarms = np.array([np.sum(each < horizon) for each in times])
        ratio = alarms[0] / times[0].sum() / (alarms[1] / times[1].sum())
        figures = f"{alarms[1] / ALARM_RUNS:.0%}", f"{ratio:.2f} ± {np.sum(1 / alarms) ** 0.5:.2f}"
        rows.append([f"{rate:g}", f"{threshold:g}", f"{remembered:g}", *figures])
    show("The rate of a detector's alarms in leaps, against the stepwise loop", rows, 0)


def ucb1_index(count: float, mean: float, t: float) -> float:
    return mean + math.sqrt(2 * math.log(t) / count)


def policy_step(policy: "sc.Policy[int]", steps: int, seed: int) -> float:
    env = sc.BernoulliBandit(spread_means(INDEX_ARMS))
    return timed(partial(sc.Evaluator(env, steps, 1, seed=seed).run, {"it": policy})) / steps


def show_own_index(folder: str) -> None:
    import numba  # here, so that the fresh processes above need not load it

    library = Path(folder, "loop.so")
    source = Path(__file__).with_name("index_loop.c")
    subprocess.run(["cc", "-O3", "-shared", "-fPIC", source, "-o", library], check=True)
    loop, means = ctypes.CDLL(str(library)).run, spread_means(INDEX_ARMS)
    index = numba.cfunc("float64(float64, float64, float64)")(ucb1_index)

    def bare_step(seed: int) -> float:
        arguments = index.ctypes, ctypes.c_void_p(means.ctypes.data), INDEX_ARMS, INDEX_STEPS, seed
        return timed(partial(loop, *arguments)) / INDEX_STEPS

    compiled = sc.IndexPolicy(INDEX_ARMS, index)
    python = sc.IndexPolicy(INDEX_ARMS, ucb1_index)
    times = medians(
        {
            "A bare C loop": bare_step,
            "IndexPolicy, compiled": partial(policy_step, compiled, INDEX_STEPS),
            "IndexPolicy, in Python": partial(policy_step, python, INDEX_STEPS // 20),
            "UCB1 itself": partial(policy_step, sc.UCB1(INDEX_ARMS), INDEX_STEPS),
        }
    )
    rows = [["Loop", "ns a step", "Ratio", "Goal"]]
    for name, each in times.items():
        ratio = each / times["A bare C loop"]
        goal = verdict("1.3x", ratio <= 1.3) if "compiled" in name else ""
        rows.append([name, f"{each * 1e9:,.0f}", f"{ratio:.2f}x", goal])
    show(f"UCB1 as a user's own index, on {INDEX_ARMS} arms", rows)


def main() -> None:
    show_long_runs()
    show_alarms()
    with TemporaryDirectory() as folder:
        show_own_index(folder)
