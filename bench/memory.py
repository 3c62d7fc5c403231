"""Peak memory, as the growth of a fresh process's resident set. Linux only."""

import inspect
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import satcore as sc
from bench.common import THRESHOLD, arm_names, show, spread_means, verdict
from satcore.bandits._policy import rules

ARMS = 1_000_000
BYTES_PER_ARM = 250
HORIZONS = (1_000_000, 10_000_000)
SAME = 1.05  # allows for the allocator, whose use of pages varies from run to run


def peak_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def growth(work: Callable[[], object]) -> int:
    sc.UCB1(2).select()  # loads what NumPy loads lazily
    before = peak_bytes()
    work()
    return peak_bytes() - before


def in_fresh_process(work: Callable[[], object]) -> int:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(growth, work).result()


def exercise(rule: Callable[..., sc.Policy[int | str]]) -> None:
    """Try every arm, all below the threshold, so that every structure gets built."""
    takes_threshold = "threshold" in inspect.signature(rule).parameters
    policy = rule(ARMS, THRESHOLD) if takes_threshold else rule(ARMS)
    for start in range(0, ARMS, 1000):
        policy.update_totals(range(start, start + 1000), np.full(1000, 1e4), np.arange(1000))
    policy.select()
    policy.update_totals([0], [1e6], [1e6])
    policy.select()


def simulate(horizon: int) -> None:
    env = sc.BernoulliBandit(spread_means(200))
    sc.Evaluator(env, horizon, 20, THRESHOLD, seed=0, workers=1).run(
        {"ucb": sc.UCB1(arm_names(200))}
    )


def main() -> None:
    rows = [["Policy", "Bytes an arm", "Goal"]]
    for name, rule in rules().items():
        each = in_fresh_process(partial(exercise, rule)) / ARMS
        rows.append([name, f"{each:.0f}", verdict(f"{BYTES_PER_ARM}", each <= BYTES_PER_ARM)])
    show(f"A policy's peak memory at {ARMS:,} integer arms, labels included", rows)

    short, long = (in_fresh_process(partial(simulate, horizon)) for horizon in HORIZONS)
    show(
        "A simulation's peak memory: 20 runs of UCB1 on 200 arms",
        [
            ["Horizon", "KiB", "Goal"],
            [f"{HORIZONS[0]:,}", f"{short / 1024:,.0f}", ""],
            [f"{HORIZONS[1]:,}", f"{long / 1024:,.0f}", verdict("the same", long <= SAME * short)],
        ],
    )
