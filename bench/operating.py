"""The cost of a scrape, a report and a copy, as a deployment grows."""

import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
from prometheus_client import CollectorRegistry, generate_latest

import satcore as sc
from bench.common import in_fresh_process, medians, peak_mib, show, verdict
from bench.live import STORES, Clock, sqlite_store
from satcore import serving
from satcore.serving import Experiments, Recommender, _copying
from satcore.serving._stores import store_at

HEADLINES = [f"Headline {i}, which is about as long as a real one would be" for i in range(4)]
RATES = dict(zip(HEADLINES, (0.01, 0.012, 0.015, 0.008), strict=True))


def run_tests(url: str | None, size: int, windows: int, views: int) -> Experiments:
    clock, rng = Clock(), np.random.default_rng(0)
    tests = Experiments(sc.WithinBest(0.1), store=url, window=300, clock=clock, seed=0)
    for _ in range(windows):
        for id in (f"article-{number}" for number in range(size)):
            tests.open(id, HEADLINES)
            for uniform in rng.random(views).tolist():
                if uniform < RATES[(decision := tests.decide(id)).arm]:
                    tests.reward(decision.ticket)
        clock.time += 300
        tests.sync()
    return tests


def scrape_seconds(registry: CollectorRegistry, _seed: int) -> float:
    start = time.perf_counter()
    for _ in range(200):
        generate_latest(registry)
    return (time.perf_counter() - start) / 200


def show_scrapes() -> None:
    registries = {str(size): CollectorRegistry() for size in (10, 10_000)}
    for size, registry in registries.items():
        registry.register(serving.metrics(run_tests(None, int(size), 1, 10)))
    few, many = medians(
        {n: partial(scrape_seconds, each) for n, each in registries.items()}
    ).values()
    figures = f"{few * 1e3:.2f} ms", f"{many * 1e3:.2f} ms", f"{many / few:.2f}x"
    rows = [["10 tests", "10,000", "Ratio", "Goal"], [*figures, verdict("10x", many <= 10 * few)]]
    show("A scrape", rows, 0)


def show_reports() -> None:
    """Each test has had enough traffic to fill its history."""
    rows, times = [["Tests", "Seconds", "MB", "Goal"]], []
    for size in (100, 1000):
        with sqlite_store() as store:
            run_tests(store.url, size, 34, 256).close()
            page, start = (
                Path(store.url.removeprefix("sqlite:///")).with_suffix(".html"),
                time.time(),
            )
            command = [sys.executable, "-m", "satcore", "report", store.url, "--out", str(page)]
            subprocess.run(command, check=True, capture_output=True)
            times.append(time.time() - start)
            megabytes = page.stat().st_size / 1e6
        goal = verdict("5 MB, 15x", megabytes < 5 and times[-1] <= 15 * times[0])
        rows.append([f"{size:,}", f"{times[-1]:.1f}", f"{megabytes:.2f}", goal])
    show("satcore report, as a whole command", rows, 0)


def copy_cost(source: str, target: str) -> tuple[float, float, float]:
    """Give the seconds, the megabytes copied and the process's peak MiB."""
    start = time.perf_counter()
    with (
        closing(store_at(source, "default")) as reader,
        closing(store_at(target, "default")) as writer,
    ):
        size = _copying.copy(reader, writer, "default")
    return time.perf_counter() - start, size / 1e6, peak_mib()


def show_copies() -> None:
    rows = [["From", "To", "MB", "Seconds", "Peak MiB", "Totals"]]
    for kinds in permutations(STORES, 2):
        with STORES[kinds[0]]() as source, STORES[kinds[1]]() as target:
            clock, synced = Clock(), 0
            with Recommender(sc.UCB1(50), store=source.url, window=20, clock=clock) as recommender:
                for batches in (4, 36):  # of 100,000 decisions, half of which stay open
                    for _ in range(batches):
                        clock.time += 40 / batches
                        for _ in range(100_000):
                            decision = recommender.decide()
                        recommender.reward(decision.ticket)
                        recommender.sync()
                    seconds, size, peak = in_fresh_process(copy_cost, source.url, target.url)
                    # A reader counts the open decisions too, since that clock is in the past.
                    copied, own = (serving.read(each.url).totals() for each in (target, source))
                    exact = (copied.counts == own.counts).all() and (copied.sums == own.sums).all()
                    synced += batches
                    exact &= (copied.counts.sum(), copied.sums.sum()) == (synced * 100_000, synced)
                    figures = f"{size:.0f}", f"{seconds:.2f}", f"{peak:.0f}"
                    rows.append([*kinds, *figures, verdict("exact", bool(exact))])
                    with closing(store_at(target.url, "default")) as opened:
                        opened.erase()
    show("satcore copy", rows, 2)


def main() -> None:
    show_scrapes()
    show_reports()
    show_copies()
