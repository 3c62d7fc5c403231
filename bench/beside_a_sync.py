"""How long a request takes while another thread syncs, from the moment at which it should wake.

That includes its wait for the GIL, and the operating system's own delay. The latter is measured
too, in the same way and without any sync. Syncs follow one another at once, and each brings the
decisions of the requests and 200 more.
"""

import threading
import time
from functools import partial

import numpy as np
from numpy.typing import NDArray

import satcore as sc
from bench.common import arm_names, show, verdict
from bench.fleet_kinds import KINDS, Kind, Worker
from bench.live import STORES, Clock, fill
from satcore.serving import Recommender

REQUESTS, DECISIONS, GAP = 10_000, 200, 0.001
LARGE = Kind(
    partial(Recommender, sc.SatThompson(arm_names(100_000), 0.5)),
    lambda worker: fill(worker, 1, 100_000),
    lambda worker, rng: worker.decide("0"),
)


def requests(kind: Kind, worker: Worker, is_counted: threading.Event) -> NDArray[np.float64]:
    """Give the seconds of those requests that were due while the event was set."""
    rng, found = np.random.default_rng(0), list[float]()
    while len(found) < REQUESTS:
        pause, counts = 2 * GAP * rng.random(), is_counted.is_set()
        due = time.perf_counter() + pause
        time.sleep(pause)
        kind.decide(worker, rng)
        if counts:
            found.append(time.perf_counter() - due)
    return np.array(found)


def beside_syncs(kind: Kind, url: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Give the requests' seconds with no sync, and beside one."""
    clock, rng = Clock(), np.random.default_rng(1)
    is_syncing, done = threading.Event(), threading.Event()
    worker = kind.worker(url, clock=clock)

    def keep_syncing() -> None:
        while not done.is_set():
            clock.time += 2
            for _ in range(DECISIONS):  # Each lets go of the GIL, as a server's requests do.
                kind.serve(worker, 1, rng)
                time.sleep(0)
            is_syncing.set()
            worker.sync()
            is_syncing.clear()

    with worker:
        kind.start(worker)
        worker.sync()
        is_syncing.set()
        alone = requests(kind, worker, is_syncing)
        (thread := threading.Thread(target=keep_syncing)).start()
        try:
            return alone, requests(kind, worker, is_syncing)
        finally:
            done.set()
            thread.join()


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
