"""A request, a sync and a bare round, against release 0.2.0 with the same options."""

import tempfile
import time
from collections.abc import Callable

import numpy as np

import satcore as sc
from bench.common import arm_names, in_fresh_process, show, verdict
from satcore.serving import Experiments, Recommender, Totals

CALLS, BURSTS, TURNS = 5000, 20, 5
THRESHOLDS = {"satisfied": 0.03, "out of reach": 0.5}


def least_microseconds(work: Callable[[], object], calls: int = CALLS) -> float:
    """Take the best of some bursts, since a shared machine only ever adds time."""
    times = []
    for _ in range(BURSTS):
        start = time.process_time()
        for _ in range(calls):
            work()
        times.append((time.process_time() - start) / calls * 1e6)
    return min(times)


def served(threshold: float, store: str | None) -> dict[str, float]:
    arms, now = arm_names(200), [1.7e9]
    sums = np.random.default_rng(0).binomial(10_000, np.linspace(0.005, 0.04, len(arms)))
    policy = sc.SatThompson(arms, threshold, detect_changes=True)
    with Recommender(
        policy, window=10, store=store, position_weights="learn", clock=lambda: now[0], seed=0
    ) as live:
        live.warm_start(Totals(arms, [10_000] * len(arms), sums), key="start")
        live.sync()

        def serve_and_sync() -> None:
            for i in range(200):
                ticket = live.decide().ticket
                if i % 25 == 0:
                    live.reward(ticket)
            now[0] += 2
            live.sync()

        syncing, ticket = least_microseconds(serve_and_sync, 10), live.decide().ticket
        return {
            "decide": least_microseconds(live.decide),
            "reward": least_microseconds(lambda: live.reward(ticket)),
            "200 decisions and their sync": syncing,
        }


def bare_round(threshold: float, detect_changes: bool) -> float:
    policy, rng = (
        sc.SatThompson(20, threshold, detect_changes=detect_changes, seed=0),
        np.random.default_rng(0),
    )
    rates, uniforms = (
        np.linspace(0.005, 0.04, 20).tolist(),
        iter(rng.random(CALLS * BURSTS).tolist()),
    )

    def play() -> None:
        arm = policy.select()
        policy.update(arm, next(uniforms) < rates[arm])

    return least_microseconds(play)


def costs() -> dict[str, float]:
    found: dict[str, float] = {}
    for stage, threshold in THRESHOLDS.items():
        with tempfile.TemporaryDirectory() as folder:
            for name, store in (("memory", None), ("SQLite", f"sqlite:///{folder}/bench.db")):
                own = served(threshold, store)
                found |= {f"{work}, {stage}, {name}": cost for work, cost in own.items()}
        for detects in (False, True):
            found[f"a bare round, {stage}, detect_changes={detects}"] = bare_round(
                threshold, detects
            )
    with Experiments(sc.WithinBest(0.1), window=10, sync_every=None) as tests:
        tests.open("test", arm_names(4))
        found["decide of Experiments"] = least_microseconds(lambda: tests.decide("test"))
    return found


def main() -> None:
    turns = [
        (in_fresh_process(costs), in_fresh_process(costs, released="0.2.0")) for _ in range(TURNS)
    ]
    rows = [["Work", "µs", "0.2.0", "Ratio", "Goal"]]
    for work in sorted(turns[0][0]):
        now, before = (min(turn[side][work] for turn in turns) for side in (0, 1))
        has_goal = work.startswith(("decide", "a bare round"))
        goal = verdict("1.1x", now <= 1.1 * before) if has_goal else ""
        rows.append([work, f"{now:,.3f}", f"{before:,.3f}", f"{now / before:.2f}x", goal])
    show("Against release 0.2.0, with the same options", rows)
