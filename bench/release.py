"""A request, a sync, a bare round and a simulated step, against 0.2.0 with the same options."""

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


def simulated_step(detect_changes: bool) -> float:
    """The threshold is out of reach, and the run is too short to leap much."""
    steps, env = 20_000, sc.BernoulliBandit(np.linspace(0.005, 0.04, 20))
    policy = sc.SatThompson(20, 0.5, detect_changes=detect_changes)
    evaluator = sc.Evaluator(env, steps, runs=1, seed=0)
    return least_microseconds(lambda: evaluator.run({"it": policy}), 1) / steps


def live_tests(tests: int, views_before: int) -> dict[str, float]:
    """Time the decisions and syncs of that many tests, which have each had those views."""
    now, ids, arms = [1.7e9], arm_names(tests), arm_names(4)
    rng = np.random.default_rng(0)
    with Experiments(sc.WithinBest(0.1), window=10, clock=lambda: now[0], seed=0) as live:

        def serve_and_sync(visits: list[str]) -> None:
            for id, luck in zip(visits, rng.random(len(visits)).tolist(), strict=True):
                ticket = live.decide(id).ticket
                if luck < 0.04:
                    live.reward(ticket)
            now[0] += 2
            live.sync()

        for id in ids:
            live.open(id, arms, expires=86_400)
        for _ in range(10):
            serve_and_sync(ids * (views_before // 10))
        visits = iter(rng.choice(ids, (10 * BURSTS, 200)).tolist())
        what = f"{tests:,} test{'s' * (tests > 1)} of {views_before:,} views"
        found = {
            f"200 decisions and their sync, {what}": least_microseconds(
                lambda: serve_and_sync(next(visits)), 10
            )
        }
        if tests == 1:
            found["decide of Experiments"] = least_microseconds(lambda: live.decide(ids[0]))
            found["decide of Experiments, with a user"] = least_microseconds(
                lambda: live.decide(ids[0], user="cookie")
            )
        return found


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
    for detects in (False, True):
        found[f"a simulated step, detect_changes={detects}"] = simulated_step(detects)
    for sizes in ((1, 50_000), (50, 5_000), (1000, 200)):
        found |= live_tests(*sizes)
    return found


def main() -> None:
    turns = [
        (in_fresh_process(costs), in_fresh_process(costs, released="0.2.0")) for _ in range(TURNS)
    ]
    rows = [["Work", "µs", "0.2.0", "Ratio", "Goal"]]
    for work in sorted(turns[0][0]):
        now, before = (min(turn[side][work] for turn in turns) for side in (0, 1))
        goal = verdict("1.1x", now <= 1.1 * before)
        rows.append([work, f"{now:,.3f}", f"{before:,.3f}", f"{now / before:.2f}x", goal])
    show("Against release 0.2.0, with the same options", rows)
