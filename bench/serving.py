"""What a Recommender's requests and syncs cost."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from pymab.policies import BernoulliThompsonSamplingPolicy

import satcore as sc
from bench.common import arm_names, at_least, medians, show, verdict
from bench.live import OUT_OF_REACH, REACHABLE, SECRET, STORES, Clock, click_rates, serve
from satcore.serving import Recommender, Totals

GOALS = {200: 3, 10_000: 50}
STAGES = ("fresh", "exploring", "satisfied")
CALLS = 20_000
IN_MEMORY = partial(Recommender, window=1800, sync_every=None)


def recommender_at(
    stage: str, arms: int, seed: int, make: Callable[..., Recommender[str]] = IN_MEMORY
) -> Recommender[str]:
    """Exploring: 1,000 observations an arm, and no mean at the threshold. Satisfied: 100,000."""
    names, count = arm_names(arms), {"fresh": 0, "exploring": 1000, "satisfied": 100_000}[stage]
    sums = np.random.default_rng(seed).binomial(count, click_rates(arms)).astype(np.float64)
    policy = sc.SatThompson(names, 2 * OUT_OF_REACH if stage == "exploring" else REACHABLE)
    recommender = make(policy, secret=SECRET, seed=seed)
    recommender.warm_start(Totals(tuple(names), np.full(arms, 1.0 * count), sums), key="start")
    recommender.sync()
    if (recommender.status().state == "confident") != (stage == "satisfied"):
        raise RuntimeError(f"it is {recommender.status().state}, not {stage}")
    return recommender


def decide(stage: str, arms: int, seed: int) -> float:
    recommender = recommender_at(stage, arms, seed)
    start = time.process_time()
    for _ in range(CALLS):
        recommender.decide()
    return (time.process_time() - start) / CALLS


def decide_among(stage: str, arms: int, seed: int) -> float:
    """Each request has another 100 arms."""
    recommender, rng, names = (
        recommender_at(stage, arms, seed),
        np.random.default_rng(seed),
        arm_names(arms),
    )
    # New strings, as a request would bring, and not the catalogue's own.
    requests = [
        ",".join(names[i] for i in rng.choice(arms, 100, replace=False)) for _ in range(2000)
    ]
    seconds = 0.0
    for request in requests:
        eligible = request.split(",")
        start = time.perf_counter()
        recommender.decide(among=eligible)
        seconds += time.perf_counter() - start
    return seconds / len(requests)


def pymab_round(arms: int, seed: int) -> float:
    policy, rng = BernoulliThompsonSamplingPolicy(n_arms=arms), np.random.default_rng(seed)
    rates, uniforms = click_rates(arms).tolist(), rng.random(4_000_000 // arms).tolist()
    start = time.process_time()
    for uniform in uniforms:
        arm = policy.select_action(rng=rng)
        policy.update(action=arm, reward=1.0 if uniform < rates[arm] else 0.0)
    return (time.process_time() - start) / len(uniforms)


def show_decide() -> None:
    rows = [["Stage", "Arms", "µs", "pymab's Thompson round, µs", "Ratio", "Goal"]]
    for arms, goal in GOALS.items():
        runs: dict[str, Callable[[int], float]] = {s: partial(decide, s, arms) for s in STAGES}
        seconds = medians({**runs, "pymab": partial(pymab_round, arms)})
        for stage in STAGES:
            ratio = seconds["pymab"] / seconds[stage]
            times = (f"{seconds[name] * 1e6:.2f}" for name in (stage, "pymab"))
            rows.append([stage, f"{arms:,}", *times, f"{ratio:.3g}x", at_least(ratio, goal)])
    show("decide, with its signed ticket and propensity", rows)


def show_among() -> None:
    rows = [["Stage", "µs at 1,000 arms", "µs at 100,000", "Ratio", "Goal"]]
    for stage in STAGES:
        sizes = {str(arms): partial(decide_among, stage, arms) for arms in (1000, 100_000)}
        small, large = medians(sizes).values()
        times = f"{small * 1e6:.1f}", f"{large * 1e6:.1f}", f"{large / small:.2f}x"
        rows.append([stage, *times, verdict("2x", large <= 2 * small)])
    show("decide among 100 arms", rows)


def show_sync() -> None:
    """The window is ten syncs long, so each timed sync closes as many decisions as it brings."""
    rows = [["Store", "Stage", "Arms", "Sync, ms", "Its 10,000 decisions, ms", "Goal"]]
    for name, open_store in STORES.items():
        for stage, arms in ((stage, arms) for stage in STAGES[1:] for arms in GOALS):
            clock, rng, syncing, deciding = Clock(), np.random.default_rng(0), [], []
            rates = dict(zip(arm_names(arms), click_rates(arms).tolist(), strict=True))
            with (
                open_store() as store,
                recommender_at(
                    stage, arms, 0, partial(Recommender, store=store.url, clock=clock, window=10)
                ) as live,
            ):
                for _ in range(40):
                    deciding.append(serve(live, rates, 10_000, rng)[1])
                    clock.time += 1
                    start = time.perf_counter()
                    live.sync()
                    syncing.append(time.perf_counter() - start)
            sync, carried = (statistics.median(each[15:]) for each in (syncing, deciding))
            times = f"{sync * 1e3:.1f}", f"{carried * 1e3:.1f}"
            rows.append([name, stage, f"{arms:,}", *times, verdict("less", sync < carried)])
    show("sync, in elapsed time", rows, 2)


def show_latency() -> None:
    rows = [["Store", "Stage", "Median, µs", "99.9th percentile, µs", "Slowest, ms"]]
    for name, open_store in STORES.items():
        for stage in STAGES[1:]:
            with (
                open_store() as store,
                recommender_at(
                    stage,
                    10_000,
                    0,
                    partial(Recommender, store=store.url, window=1, sync_every=0.1),
                ) as live,
            ):
                times = np.empty(300_000)
                for i in range(len(times)):
                    start = time.perf_counter()
                    live.decide()
                    times[i] = time.perf_counter() - start
                    if i % 10 == 0:
                        time.sleep(0.0001)  # as a server waits for its sockets
                if live.status().served_count == 0:
                    raise RuntimeError("the background sync never closed a window")
            median, tail, slowest = np.quantile(times, [0.5, 0.999, 1]) * 1e6
            rows.append([name, stage, f"{median:.2f}", f"{tail:.1f}", f"{slowest / 1e3:.2f}"])
    show("decide at 10,000 arms, while a thread syncs every 0.1 s", rows, 2)


def main() -> None:
    show_decide()
    show_among()
    show_sync()
    show_latency()
