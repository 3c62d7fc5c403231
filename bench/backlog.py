"""The longest transaction while a backlog drains, and whether the totals end exact.

A backlog is of two kinds. After an outage it is in a worker's queue. After all the workers have
been stopped for a window, it is in the store, as open decisions that are all due at once.
"""

from typing import NamedTuple

import numpy as np

from bench.common import show, verdict
from bench.fleet_kinds import KINDS, Kind
from bench.folds import seconds, timed
from bench.live import STORES, Clock

WINDOW, STEPS = 1800, 100
BACKLOGS = {
    "Plain, 200 arms": 5_000_000,
    "100 arms, 30 features": 200_000,
    "5,000 items, 16 x 16 features": 200_000,
}


class Drain(NamedTuple):
    longest: float
    whole: float
    is_exact: bool


def drain(kind: Kind, url: str, size: int, *, is_queued: bool) -> Drain:
    """Make that many decisions in one window, let it pass, and time the sync that follows."""
    clock, rng, clicks = Clock(), np.random.default_rng(0), 0
    options = {"clock": clock, "window": WINDOW, "name": f"{size} {is_queued}", "queue_limit": size}
    with kind.worker(url, **options) as worker:
        worker.sync()
        for _ in range(STEPS):
            clicks += kind.serve(worker, size // STEPS, rng)
            clock.time += WINDOW / STEPS
            if not is_queued:
                worker.sync()
        clock.time += WINDOW
        with timed(worker._syncer.ledger.store, "transact") as transactions:
            whole = seconds(worker.sync)
        totals = worker.totals("")
    return Drain(max(transactions), whole, (sum(totals.counts), sum(totals.sums)) == (size, clicks))


def main() -> None:
    header = ["Deployment", "Backlog", "Store", "A tenth, ms", "All, ms", "Ratio", "Goal"]
    rows = [[*header, "Drained in, s", "Totals"]]
    for name, size in BACKLOGS.items():
        for place in ("queued", "due"):
            for store_name, open_store in STORES.items():
                with open_store() as store:
                    small, large = (
                        drain(KINDS[name], store.url, each, is_queued=place == "queued")
                        for each in (size // 10, size)
                    )
                ratio = large.longest / small.longest
                rows.append(
                    [
                        *(name, f"{size:,} {place}", store_name),
                        *(f"{1000 * each.longest:.0f}" for each in (small, large)),
                        *(f"{ratio:.1f}x", verdict("5x", ratio <= 5), f"{large.whole:.1f}"),
                        verdict("exact", small.is_exact and large.is_exact),
                    ]
                )
    show("The longest transaction", rows, 3)
