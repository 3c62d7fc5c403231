"""What many tests cost, and how steadily `user=` keeps a user's arm."""

import statistics
import time
from functools import partial

import numpy as np

import satcore as sc
from bench.common import in_fresh_process, medians, peak_mib, show, verdict
from bench.live import SECRET, Clock, sqlite_store
from satcore.serving import Experiments, Recommender

ARMS = ["original", "b", "c", "d"]
LIVE, DELETED, AT_ONCE = 10_000, 100_000, 1_000
REQUESTS, USERS = 100_000, 100_000


def connect(url: str, clock: Clock) -> Experiments:
    return Experiments(sc.WithinBest(0.1), store=url, window=10, secret=SECRET, clock=clock)


def idle_ms(tests: Experiments) -> float:
    seconds = []
    for _ in range(200):
        start = time.perf_counter()
        tests.sync()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) * 1e3


def populate(url: str, live: int, deleted: int) -> tuple[float, float]:
    """Open tests with 20 views and a click each, and delete some. Give the MiB and idle ms."""
    clock = Clock()
    with connect(url, clock) as tests:
        for start in range(-deleted, live, AT_ONCE):
            ids = [f"article-{i}" for i in range(start, min(start + AT_ONCE, live))]
            for id in ids:
                tests.open(id, ARMS, expires=86_400)
                decisions = [tests.decide(id) for _ in range(20)]
                tests.reward(decisions[0].ticket)
            clock.time += 11
            tests.sync()
            for id in ids if start < 0 else ():
                tests.delete(id)
        return peak_mib(), idle_ms(tests)


def join(url: str) -> tuple[float, float]:
    clock = Clock()
    clock.time += 3600
    with connect(url, clock) as tests:
        tests.sync()
        return peak_mib(), idle_ms(tests)


def request_seconds(url: str) -> dict[str, float]:
    clock = Clock()
    clock.time += 3600
    tests, plain = (
        connect(url, clock),
        Recommender(sc.SatThompson(ARMS, 0.5), window=10, clock=clock),
    )
    tests.sync()
    ids = np.random.default_rng(0).choice(tests.ids, REQUESTS).tolist()

    def open_and_decide(user: str | None, _seed: int) -> float:
        start = time.process_time()
        for id in ids:
            tests.open(id, ARMS, expires=86_400)
            tests.decide(id, user=user)
        return (time.process_time() - start) / REQUESTS

    def decide(_seed: int) -> float:
        start = time.process_time()
        for _ in ids:
            plain.decide()
        return (time.process_time() - start) / REQUESTS

    work = {"": partial(open_and_decide, None), ", user=": partial(open_and_decide, "cookie-1")}
    named = {f"open and decide{name}": each for name, each in work.items()}
    return medians({"a Recommender's decide": decide, **named}, 3)


def show_scale() -> None:
    with sqlite_store() as store:
        _, least = in_fresh_process(populate, store.url, 1, 0)
    with sqlite_store() as store:
        workers = {
            "that made them": in_fresh_process(populate, store.url, LIVE, DELETED),
            "that joins": in_fresh_process(join, store.url),
        }
        seconds = in_fresh_process(request_seconds, store.url)
    rows = [["The worker", "Peak MiB", "Goal", "Idle sync, ms", "Against one test's"]]
    for name, (mib, ms) in workers.items():
        speed = verdict(f"{ms / least:.1f}x of 3x", ms <= 3 * least)
        rows.append([name, f"{mib:.0f}", verdict("100", mib <= 100), f"{ms:.2f}", speed])
    show(f"{LIVE:,} live tests and {DELETED:,} deleted ones, on SQLite", rows)
    base, rows = next(iter(seconds.values())), [["Request", "ns", "Goal"]]
    for name, each in seconds.items():
        met = verdict(f"{each / base:.1f}x of 3x", each <= 3 * base)
        rows.append([name, f"{each * 1e9:,.0f}", "" if each == base else met])
    show("A request for a random one of those tests", rows)


def show_users() -> None:
    rng, users = np.random.default_rng(0), [f"cookie-{i}" for i in range(USERS)]
    live = Recommender(sc.Thompson(len(ARMS)), window=86_400, sync_every=None)
    rows, earlier = [["d", "Users who change arm", "Goal"]], None
    for step, views in enumerate([1000, 10, 100, 1000, 10_000, 100_000]):
        clicks = rng.binomial(views, [0.01, 0.011, 0.012, 0.013])
        live.warm_start(sc.Totals(range(len(ARMS)), [views] * len(ARMS), clicks), key=str(step))
        live.sync()
        decisions = [live.decide(user=user) for user in users]
        arms, shares = np.array([each.arm for each in decisions]), np.zeros(len(ARMS))
        shares[arms] = [each.propensity for each in decisions]
        if earlier is not None:
            moved, changed = np.abs(shares - earlier[1]).sum() / 2, np.mean(arms != earlier[0])
            met = verdict(f"{changed / moved:.2f}d of 2d", changed <= 2 * moved)
            rows.append([f"{moved:.3f}", f"{changed:.3f}", met])
        earlier = arms, shares
    show(f"{USERS:,} users, as the shares of four arms move by d in total variation", rows, 0)


def main() -> None:
    show_users()
    show_scale()
