"""A rehearsal against the same loop through the public API."""

import heapq
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import satcore as sc
from bench.common import at_least, medians, show
from bench.live import OUT_OF_REACH, REACHABLE, Clock, click_rates
from satcore.serving import Recommender
from satcore.serving._ledger.crowding import Effort
from satcore.serving._syncer import Syncer

DECISIONS, SYNCS, ARMS = 1_000_000, 100, 200
CLICK_DELAY = 10.0
TRAFFIC = sc.Traffic(per_second=100, click_delay=CLICK_DELAY)
WINDOW = DECISIONS / SYNCS / TRAFFIC.per_second


class Setting(NamedTuple):
    threshold: float
    detect_changes: bool

    def recommender(self, **options: object) -> Recommender[int]:
        policy = sc.SatThompson(ARMS, self.threshold, detect_changes=self.detect_changes)
        return Recommender(policy, window=WINDOW, **options)  # type: ignore[arg-type]


def rehearse(setting: Setting, seed: int) -> None:
    env = sc.BernoulliBandit(click_rates(ARMS))
    evaluator = sc.Evaluator(env, DECISIONS, 1, seed=seed, workers=1, traffic=TRAFFIC)
    evaluator.run({"it": setting.recommender(sync_every=WINDOW)})


def public_loop(setting: Setting, seed: int) -> None:
    """It draws its random numbers in bulk, and hands over the clicks only before each sync."""
    clock, rng, rates = Clock(), np.random.default_rng(seed), click_rates(ARMS).tolist()
    recommender, size = setting.recommender(clock=clock, seed=seed), DECISIONS // SYNCS
    decide, spacing = recommender.decide, 1 / TRAFFIC.per_second
    clicks: list[tuple[float, str]] = []
    for _ in range(SYNCS):
        for uniform in rng.random(size).tolist():
            clock.time += spacing
            decision = decide()
            if uniform < rates[decision.arm]:
                arrival = clock.time + rng.exponential(CLICK_DELAY)
                heapq.heappush(clicks, (arrival, decision.ticket))
        now = clock.time
        while clicks and clicks[0][0] <= now:
            clock.time, ticket = heapq.heappop(clicks)
            recommender.reward(ticket)
        clock.time = now
        recommender.sync()


def seconds(work: Callable[[int], None], seed: int) -> float:
    start = time.perf_counter()
    work(seed)
    return time.perf_counter() - start


def share_of_syncs(setting: Setting, seed: int) -> float:
    spent, sync = [], Syncer.sync

    def timed(syncer: Syncer, effort: Effort) -> object:
        start, report = time.perf_counter(), sync(syncer, effort)
        spent.append(time.perf_counter() - start)
        return report

    with patch.object(Syncer, "sync", timed):
        total = seconds(partial(rehearse, setting), seed)
    return sum(spent) / total


def main() -> None:
    rows = [["Threshold", "Detects", "Rehearsal", "Syncs' share", "Public API", "Ratio", "Goal"]]
    for threshold in (REACHABLE, OUT_OF_REACH):
        for setting in (Setting(threshold, False), Setting(threshold, True)):
            ours, share, theirs = medians(
                {
                    "rehearsal": partial(seconds, partial(rehearse, setting)),
                    "share": partial(share_of_syncs, setting),
                    "public": partial(seconds, partial(public_loop, setting)),
                }
            ).values()
            times = f"{ours:.2f} s", f"{share:.0%}", f"{theirs:.2f} s", f"{theirs / ours:.1f}x"
            rows.append([*map(str, setting), *times, at_least(theirs / ours, 4)])
    show(f"{DECISIONS:,} decisions among {ARMS} arms, with {SYNCS} syncs", rows, 2)
