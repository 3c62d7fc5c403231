"""How one worker's syncs, memory and requests grow with the segments and the catalogue."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import numpy as np

import satcore as sc
from bench.common import (
    NO_DETECTION,
    arm_names,
    in_fresh_process,
    medians,
    peak_mib,
    show,
    spread_means,
    verdict,
)
from bench.live import STORES, Clock, fill, sqlite_store, worker
from bench.serving import decide
from satcore.serving import Recommender
from satcore.serving._stores.protocol import Transaction

SYNCS = 700  # long enough for the journal to fill, and for every page to be saved


def serve(live: Recommender[str], segments: list[str], rng: np.random.Generator) -> None:
    for segment, luck in zip(segments, rng.random(len(segments)).tolist(), strict=True):
        decision = live.decide(segment)
        if luck < 0.075:
            live.reward(decision.ticket)


def bytes_written(transaction: Transaction) -> int:
    tables = transaction.written.values()
    return sum(len(key) + len(row.value) for rows in tables for key, row in rows.items())


def busy_syncs(url: str, segments: int, arms: int, syncs: int) -> tuple[float, float, float]:
    """The mean ms of 200 decisions and their sync, and the mean and the most kB that it writes."""
    clock, rng, seconds, written = Clock(), np.random.default_rng(0), [], []
    begin, transactions = Transaction.__init__, list[Transaction]()

    def begin_and_note(own: Transaction) -> None:
        begin(own)
        transactions.append(own)

    with patch.object(Transaction, "__init__", begin_and_note), worker(url, arms, clock) as live:
        fill(live, segments, arms)
        for _ in range(syncs):
            requests = rng.integers(segments, size=200).astype(str).tolist()
            clock.time += 1
            transactions.clear()
            start = time.perf_counter()
            serve(live, requests, rng)
            live.sync()
            seconds.append(time.perf_counter() - start)
            written.append(sum(map(bytes_written, transactions)))
    steady = written[10:]  # from when each sync closes as many as it opens
    return statistics.mean(seconds[10:]) * 1e3, statistics.mean(steady) / 1e3, max(steady) / 1e3


def show_syncs() -> None:
    rows = [["Store", "Segments x arms", "ms", "Goal", "Mean kB", "Most kB", "Goal"]]
    for name, open_store in STORES.items():
        # The released commit has no PostgreSQL, so that is set against its SQLite.
        with STORES["SQLite" if name == "PostgreSQL" else name]() as store:
            before, mean, most = in_fresh_process(busy_syncs, store.url, 1, 200, 300, released=True)
        rows.append(
            [name, "1 x 200, released", f"{before:.2f}", "", f"{mean:.0f}", f"{most:.0f}", ""]
        )
        for segments, arms in ((1, 200), (100, 1000), (1, 100_000)):
            with open_store() as store:
                ms, mean, most = in_fresh_process(busy_syncs, store.url, segments, arms, SYNCS)
            speed = verdict(f"{ms / before:.1f}x of 5x", ms <= 5 * before)
            sizes = f"{mean:.0f}", f"{most:.0f}", verdict("200", most <= 200)
            rows.append([name, f"{segments} x {arms:,}", f"{ms:.2f}", speed, *sizes])
    show("200 decisions and their sync", rows, 2)


def populate(url: str, segments: int, arms: int) -> float:
    """Fill a store, and give the peak MiB. A large catalogue gets 100 decisions in each segment."""
    clock, rng = Clock(), np.random.default_rng(0)
    with worker(url, arms, clock) as live:
        if arms < 1000:
            fill(live, segments, arms)
        for _ in range(10 if arms >= 1000 else 0):
            serve(live, list(map(str, range(segments))) * 10, rng)
            clock.time += 10
            live.sync()
    return peak_mib()


def join(url: str, segments: int, arms: int) -> tuple[float, float, float]:
    """Serve every segment as a new worker. Give the peak MiB, first sync's s and idle sync's ms."""
    clock, idle = Clock(), []
    clock.time += 1000
    with worker(url, arms, clock) as live:
        start = time.perf_counter()
        live.sync()
        first = time.perf_counter() - start
        for _ in range(200):
            start = time.perf_counter()
            live.sync()
            idle.append(time.perf_counter() - start)
        for begin in range(0, segments, 1000):
            serve(
                live,
                list(map(str, range(begin, min(begin + 1000, segments)))),
                np.random.default_rng(0),
            )
            live.sync()
    return peak_mib(), first, statistics.median(idle) * 1e3


def show_memory() -> None:
    rows = [
        [
            "Segments x arms",
            "Founder, MiB",
            "Newcomer, MiB",
            "Goal",
            "First sync, s",
            "Idle sync, ms",
            "Goal",
        ]
    ]
    least = 0.0
    for shape in ((1, 20), (1000, 100_000), (100_000, 20)):
        with sqlite_store() as store:
            founder = in_fresh_process(populate, store.url, *shape)
            newcomer, first, idle = in_fresh_process(join, store.url, *shape)
        least = least or idle
        memory = f"{founder:.0f}", f"{newcomer:.0f}", verdict("500", max(founder, newcomer) <= 500)
        times = f"{first:.2f}", f"{idle:.2f}", verdict("3x", idle <= 3 * least)
        rows.append([f"{shape[0]:,} x {shape[1]:,}", *memory, *times])
    show("A worker's peak memory and idle sync, on SQLite", rows)


def per_call(request: Callable[[], object], _seed: int) -> float:
    start = time.process_time()
    for _ in range(5000):
        request()
    return (time.process_time() - start) / 5000


def show_requests() -> None:
    live, leaders = worker(None, 100_000, Clock()), arm_names(10)
    fill(live, 1, 100_000)
    requests: dict[str, Callable[[], object]] = {
        "decide": partial(live.decide, "0"),
        "slate(10)": partial(live.slate, 10, "0"),
        "exclude of the 10 leaders": partial(live.decide, "0", exclude=leaders),
    }
    seconds = medians({name: partial(per_call, each) for name, each in requests.items()})
    rows = [["Request", "µs", "Against decide", "Goal"]]
    for (name, each), goal in zip(seconds.items(), (None, 100, 30), strict=True):
        ratio = each / seconds["decide"]
        met = "" if goal is None else verdict(f"{goal}x", ratio <= goal)
        rows.append([name, f"{each * 1e6:.1f}", f"{ratio:.1f}x", met])
    show("Unsatisfied, at 100,000 arms", rows)


def show_zipf() -> None:
    clock, rng, times = Clock(), np.random.default_rng(0), []
    live, popularity = worker(None, 1000, clock), 1 / np.arange(1, 301)
    fill(live, 300, 1000)
    for _ in range(200):
        for segment in rng.choice(300, 500, p=popularity / popularity.sum()).astype(str).tolist():
            start = time.perf_counter()
            decision = live.decide(segment)
            times.append(time.perf_counter() - start)
            if rng.random() < 0.075:
                live.reward(decision.ticket)
        clock.time += 1
        live.sync()
    median, tail, slowest = np.quantile(times, [0.5, 0.999, 1]) * 1e6
    figures = f"{median:.1f}", f"{tail:.1f}", f"{slowest:.0f}", verdict("50x", tail <= 50 * median)
    header = ["Median, µs", "99.9th percentile", "Slowest", "Goal"]
    show("decide under Zipf traffic on 300 segments x 1,000 arms", [header, figures], 0)


def policy_round(seed: int) -> float:
    policy, means = sc.SatThompson(200, 0.8, **NO_DETECTION, seed=seed), spread_means(200).tolist()
    uniforms = np.random.default_rng(seed).random(500_000).tolist()
    start = time.process_time()
    for uniform in uniforms:
        arm = policy.select()
        policy.update(arm, 1.0 if uniform < means[arm] else 0.0)
    return (time.process_time() - start) / len(uniforms)


def simulated_step(seed: int) -> float:
    evaluator = sc.Evaluator(
        sc.BernoulliBandit(spread_means(200)), 100_000, runs=20, seed=seed, workers=1
    )
    start = time.process_time()
    evaluator.run({"UCB1": sc.UCB1(200)})
    return (time.process_time() - start) / 2e6


def usual_speeds() -> dict[str, float]:
    """The least of several repeats, since processes cannot take turns as finely as calls."""
    work: dict[str, Callable[[int], float]] = {
        "a round": policy_round,
        "a simulated step": simulated_step,
    }
    for stage in ("fresh", "exploring", "satisfied"):
        work |= {
            f"decide, {stage}, {arms:,} arms": partial(decide, stage, arms)
            for arms in (200, 10_000)
        }
    return {name: min(map(measure, range(5))) for name, measure in work.items()}


def show_against_release() -> None:
    turns = [
        [in_fresh_process(usual_speeds, released=each) for each in (False, True)] for _ in range(3)
    ]
    rows = [["Work", "ns", "Released, ns", "Goal"]]
    for name in turns[0][0]:
        now, before = (min(turn[i][name] for turn in turns) for i in (0, 1))
        met = verdict(f"{now / before:.2f}x of 1.1x", now <= 1.1 * before)
        rows.append([name, f"{now * 1e9:.0f}", f"{before * 1e9:.0f}", met])
    show("Against the released commit", rows)


def main() -> None:
    show_requests()
    show_zipf()
    show_against_release()
    show_syncs()
    show_memory()
