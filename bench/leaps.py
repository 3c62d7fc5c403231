"""Long runs of rules that settle, and the cost of a user's own index."""

import ctypes
import math
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from scipy import LowLevelCallable

import satcore as sc
from bench.common import at_least, in_fresh_process, medians, show, spread_means, verdict
from satcore import logs

RATES, REACHABLE, OUT_OF_REACH = np.linspace(0.005, 0.04, 30), 0.033, 0.05
ADVICE_HORIZON = 10**8
VIEWS = 20_000  # of each arm, in the counts that advice starts from
INDEX_ARMS, INDEX_STEPS = 20, 1_000_000


def timed(work: Callable[[], object]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


def run_seconds(rule: str, threshold: float | None, horizon: int, runs: int, seed: int) -> float:
    policy = getattr(sc, rule)(len(RATES), *([] if threshold is None else [threshold]))
    evaluator = sc.Evaluator(sc.BernoulliBandit(RATES), horizon, runs, seed=seed, workers=1)
    return timed(partial(evaluator.run, {"it": policy})) / runs


def show_long_runs() -> None:
    rows = [["Rule", "1,000,000 steps", "1,000,000,000 steps", "Ratio", "Goal"]]
    for rule in ("SatThompson", "SatUCB"):
        short, long = medians(
            {str(h): partial(run_seconds, rule, REACHABLE, h, 200) for h in (10**6, 10**9)}
        ).values()
        figures = f"{short * 1e3:.3f} ms", f"{long * 1e3:.3f} ms", f"{long / short:.2f}x"
        rows.append([rule, *figures, verdict("3x", long <= 3 * short)])
    show(f"A run on {len(RATES)} click rates, with a reachable threshold", rows)


def show_unsettled() -> None:
    rows = [["Rule", "ns a step", "The release", "Ratio", "Goal"]]
    for rule, threshold in (
        ("SatThompson", OUT_OF_REACH),
        ("SatUCB", OUT_OF_REACH),
        ("SimpleSat", OUT_OF_REACH),
        ("Thompson", None),
        ("UCB1", None),
    ):
        measure = partial(in_fresh_process, run_seconds, rule, threshold, 500_000, 10)
        ours, theirs = medians(
            {str(r): partial(measure, released=r) for r in (False, True)}
        ).values()
        figures = f"{ours * 2e3:.1f}", f"{theirs * 2e3:.1f}", f"{ours / theirs:.2f}x"
        rows.append([rule, *figures, verdict("1.1x", ours <= 1.1 * theirs)])
    show("Runs that never settle", rows)


def advice_seconds(settled_only: bool) -> float:
    """Time the command's work with two runs; or as many steps of the runs that settle, alone."""
    if settled_only:
        return 2 * run_seconds("SatThompson", REACHABLE, ADVICE_HORIZON, 2, 0)
    totals = logs.Totals(range(len(RATES)), np.full(len(RATES), VIEWS), (VIEWS * RATES).round())
    return timed(partial(logs.advise_threshold, totals, ADVICE_HORIZON, runs=2))


def show_advice() -> None:
    rows = [["Work", "Seconds", "The release", "Speed-up", "Goal"]]
    for work, settled_only, goal in (
        ("Two runs that settle", True, 10),
        ("All of it", False, None),
    ):
        ours, theirs = (
            in_fresh_process(advice_seconds, settled_only, released=r) for r in (False, True)
        )
        figures = f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:,.1f}x"
        rows.append([work, *figures, at_least(theirs / ours, goal)])
    show(f"advise, at a horizon of {ADVICE_HORIZON:,}", rows)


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

    compiled = sc.IndexPolicy(INDEX_ARMS, LowLevelCallable(index.ctypes))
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
    show_unsettled()
    show_advice()
    with TemporaryDirectory() as folder:
        show_own_index(folder)
