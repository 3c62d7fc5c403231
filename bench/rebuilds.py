"""What a sync of 200 decisions costs on 100,000 tried arms, with the rebuilds that it causes."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import satcore as sc
from bench.common import show, verdict
from bench.live import SECRET, Clock
from satcore.serving import Recommender, Totals

ARMS, DECISIONS, SYNCS, GOAL = 100_000, 200, 300, 5
RATE, LEADERS = 0.01, (0.24, 0.238, 0.236)
MEAN_SALE = 30


class Case(NamedTuple):
    """The leaders earn `fall` times their past rates, and the other arms have had about `views`."""

    policy: Callable[[int], sc.Policy[int]]
    leaders: int = len(LEADERS)
    fall: float = 1
    views: int = 200
    has_sales: bool = False


THOMPSON = partial(sc.SatThompson, threshold=0.5)
GITTINS = partial(sc.SatGittins, threshold=0.5)
REVENUE = partial(sc.SatThompson, threshold=0.5 * MEAN_SALE, family="revenue")
CASES = {
    "SatThompson": Case(THOMPSON),
    "SatThompson, no leaders": Case(THOMPSON, leaders=0),
    "SatThompson, leaders collapse": Case(THOMPSON, fall=0),
    "SatThompson, leaders halve": Case(THOMPSON, fall=0.5),
    "SatThompson, collapse undetected": Case(partial(THOMPSON, detect_changes=False), fall=0),
    "SatThompson, satisfying ones collapse": Case(partial(THOMPSON, threshold=0.2), fall=0),
    "SatGittins": Case(GITTINS),
    "SatGittins, no leaders": Case(GITTINS, leaders=0),
    "SatGittins, 4 views an arm": Case(GITTINS, leaders=0, views=4),
    "Revenue": Case(REVENUE, has_sales=True),
    "Revenue, no leaders": Case(REVENUE, leaders=0, has_sales=True),
    "Revenue, 4 views an arm": Case(REVENUE, leaders=0, views=4, has_sales=True),
}


def syncs(case: Case) -> tuple[float, float, int]:
    """Give the mean and the most CPU ms of a sync, and how many of the syncs rebuilt."""
    rng, clock, seconds, rebuilds = np.random.default_rng(0), Clock(), [], 0
    counts, rates = rng.integers(case.views // 2, case.views * 3 // 2, ARMS), np.full(ARMS, RATE)
    counts[: case.leaders], rates[: case.leaders] = 5000, LEADERS[: case.leaders]
    wins = rng.binomial(counts, rates)
    totals = Totals(range(ARMS), counts, wins)
    if case.has_sales:
        sums = rng.gamma(wins, MEAN_SALE)
        totals = Totals(range(ARMS), counts, sums, wins, 2 * sums**2 / (wins + 1))
    rates[: case.leaders] *= case.fall
    with Recommender(
        case.policy(ARMS), window=4, secret=SECRET, clock=clock, sync_every=None, seed=0
    ) as live:
        live.warm_start(totals, key="start")
        live.sync()
        live.sync()  # This one saves the warm start's pages.
        for _ in range(SYNCS):
            for luck in rng.random(DECISIONS).tolist():
                decision = live.decide()
                if luck < rates[decision.arm]:
                    live.reward(
                        decision.ticket, rng.exponential(MEAN_SALE) if case.has_sales else 1
                    )
            clock.time += 2
            before, start = live._core.segment(""), time.process_time()
            live.sync()
            seconds.append(time.process_time() - start)
            rebuilds += live._core.segment("") is not before
    return float(np.mean(seconds)) * 1e3, max(seconds) * 1e3, rebuilds


def main() -> None:
    rows, steady = [["Case", "Mean, ms", "Slowest, ms", "Rebuilds", "Goal"]], 0.0
    for name, case in CASES.items():
        mean, slowest, rebuilds = syncs(case)
        met = verdict(f"{mean / steady:.1f}x of {GOAL}x", mean <= GOAL * steady) if steady else ""
        rows.append([name, f"{mean:.1f}", f"{slowest:.0f}", str(rebuilds), met])
        steady = steady or mean
    show(f"{SYNCS} syncs of {DECISIONS} decisions each, on {ARMS:,} tried arms", rows)
