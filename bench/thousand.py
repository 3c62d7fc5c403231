"""1,000 real workers of a plain deployment, in four processes, on the system's clock.

Each makes 20 decisions and syncs, at most every 2 s. If the machine cannot keep up with that, the
period grows. A click goes to the next worker of its process.
"""

import time
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np

from bench.common import show, verdict
from bench.fleet_kinds import CLICK_RATE, KINDS
from bench.folds import DECISIONS, PERIOD, WORKERS
from bench.live import STORES
from satcore import serving
from satcore.serving._ledger.crowding import Effort

PROCESSES, PERIODS, WINDOW = 4, 15, 10
PLAIN = KINDS["Plain, 200 arms"]


class Work(NamedTuple):
    syncs: list[float]  # the seconds of each
    failed: int
    clicks: int
    period: float


def host(url: str) -> Work:
    """Run a share of the workers, with the syncs that their own threads would make."""
    rng, syncs, failed, clicks = np.random.default_rng(), [], 0, 0
    size = WORKERS // PROCESSES
    workers = [PLAIN.worker(url, sync_every=None, window=WINDOW) for _ in range(size)]
    for worker in workers:
        worker._syncer.sync(Effort.USUAL)
    start = time.monotonic()
    for turn in range(PERIODS * size):
        time.sleep(max(start + turn * PERIOD / size - time.monotonic(), 0))
        worker, clicked_on = workers[turn % size], workers[(turn + 1) % size]
        for is_clicked in (rng.random(DECISIONS) < CLICK_RATE).tolist():
            ticket = PLAIN.decide(worker, rng).ticket
            clicks += is_clicked and clicked_on.reward(ticket) == "accepted"
        began = time.monotonic()
        try:
            worker._syncer.sync(Effort.USUAL)
        except serving.StoreError:
            failed += 1
        syncs.append(time.monotonic() - began)
    period = (time.monotonic() - start) / PERIODS
    for worker in workers:
        worker.close()
    return Work(syncs, failed, clicks, period)


def main() -> None:
    rows = [["Store", "Period, s", "Median sync, ms", "99%", "Slowest", "Failed", "Totals"]]
    for name, open_store in STORES.items():
        with open_store() as store:
            with get_context("spawn").Pool(PROCESSES) as pool:
                found = pool.map(host, [store.url] * PROCESSES, chunksize=1)
            time.sleep(WINDOW)
            totals = serving.read(store.url).totals()
        wanted = WORKERS * PERIODS * DECISIONS, sum(each.clicks for each in found)
        times = np.quantile(np.concatenate([each.syncs for each in found]), [0.5, 0.99, 1])
        rows.append(
            [
                *(name, f"{max(each.period for each in found):.1f}"),
                *(f"{1000 * each:,.0f}" for each in times),
                str(sum(each.failed for each in found)),
                verdict("exact", (sum(totals.counts), sum(totals.sums)) == wanted),
            ]
        )
    show(f"{WORKERS:,} workers for {PERIODS} periods", rows)
