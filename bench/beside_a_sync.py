"""How long a request takes while another thread syncs, from the moment at which it should wake.

That includes its wait for the GIL, and the operating system's own delay. The latter is measured
too, in the same way and without any sync. Only the requests that are due during a sync count. Each
sync brings 200 more decisions, which are made between the syncs.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import satcore as sc
from bench.common import arm_names, show, verdict
from bench.fleet_kinds import KINDS, Kind, Worker
from bench.live import STORES, Clock, fill
from satcore.serving import Recommender

REQUESTS, DECISIONS, GAP = 10_000, 200, 0.0005
LARGE = Kind(
    partial(Recommender, sc.SatThompson(arm_names(100_000), 0.5)),
    lambda worker: fill(worker, 1, 100_000),
    lambda worker, rng: worker.decide("0"),
)


def request(kind: Kind, worker: Worker, rng: np.random.Generator) -> tuple[float, float]:
    """Sleep a little and decide. Give the time at which that was due, and the seconds since."""
    pause = 2 * GAP * rng.random()
    due = time.perf_counter() + pause
    time.sleep(pause)
    kind.decide(worker, rng)
    return due, time.perf_counter() - due


def beside_syncs(kind: Kind, url: str) -> tuple[list[float], list[float]]:
    """Give the requests' seconds with no sync, and beside one."""
    clock, rng, beside = Clock(), np.random.default_rng(0), list[float]()

    def sync() -> tuple[float, float]:
        start = time.perf_counter()
        worker.sync()
        return start, time.perf_counter()

    with kind.worker(url, clock=clock) as worker, ThreadPoolExecutor(1) as thread:
        kind.start(worker)
        worker.sync()
        alone = [request(kind, worker, rng)[1] for _ in range(REQUESTS)]
        while len(beside) < REQUESTS:
            clock.time += 2
            kind.serve(worker, DECISIONS, rng)
            syncing, found = thread.submit(sync), []
            while not syncing.done():
                found.append(request(kind, worker, rng))
            start, end = syncing.result()
            beside += [seconds for due, seconds in found if start <= due <= end]
    return alone, beside


def main() -> None:
    header = ["Deployment", "Store", "No sync: 99.9%, ms", "Beside one: median", "99%", "99.9%"]
    rows = [[*header, "Slowest", "Goal"]]
    for name, kind in {**KINDS, "Plain, 100,000 arms": LARGE}.items():
        for store_name, open_store in STORES.items():
            with open_store() as store:
                alone, beside = beside_syncs(kind, store.url)
            times = np.quantile(alone, 0.999), *np.quantile(beside, [0.5, 0.99, 0.999, 1])
            met = verdict("1 ms", bool(times[3] <= 0.001))
            rows.append([name, store_name, *(f"{1000 * each:.2f}" for each in times), met])
    show("A request, from its wake-up", rows, 2)
