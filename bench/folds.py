"""What a period of 2 s costs a fleet of 1,000 workers, each of which brings 20 decisions.

One real worker folds, and another only appends and reads. Two cores cannot run the other 998, so a
third makes their decisions, and each share of those is appended under a worker's id of its own.
The follower's reads are repeated for a tenth of the fleet, and the server's time for them scaled.
"""

import sqlite3
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Literal, NamedTuple, TypeAlias
from unittest.mock import patch

import numpy as np

from bench.common import in_fresh_process, show, verdict
from bench.fleet_kinds import KINDS, WINDOW, Kind, Worker
from bench.live import STORES, Clock, Store

WORKERS, FEW, DECISIONS, PERIOD = 1000, 10, 20, 2.0
TURNS = 7  # of each build, since one process can run half as fast as the next
WARM_UP, PERIODS = int(WINDOW / PERIOD) + 3, 5
Timer: TypeAlias = Callable[[Callable[[], object]], float]
_BUILDS: tuple[Literal[False, "0.2.0"], ...] = False, "0.2.0"


class Period(NamedTuple):
    """The seconds of a fold, of all the appends, of a follower's sync, and of the server's CPU."""

    fold: float
    appends: float
    own_sync: float
    server: float


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_the_background(work: Callable[[], object]) -> float:
    """Give the seconds of a sync in a thread of its own, where it often sleeps for requests."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(seconds, work).result()


@contextmanager
def timed(owner: object, name: str) -> Iterator[list[float]]:
    """Collect the seconds of each call of that method."""
    spent, method = list[float](), getattr(owner, name)

    def measured(*arguments: object, **options: object) -> object:
        start = time.perf_counter()
        try:
            return method(*arguments, **options)
        finally:
            spent.append(time.perf_counter() - start)

    with patch.object(owner, name, measured):
        yield spent


def append_as_the_others(kind: Kind, maker: Worker, clock: Clock, period: int) -> float:
    """Serve one period for the rest of the fleet, and give the seconds of appending its batches."""
    from satcore.serving._ledger import inbox  # The released commit has none.
    from satcore.serving._ledger.batch import SyncBatch

    rng, others, ledger = np.random.default_rng(period), WORKERS - 2, maker._syncer.ledger
    for _ in range(others):
        kind.serve(maker, DECISIONS, rng)
        clock.time += PERIOD / others
    queue = maker._core.queue
    decisions, rewards, names = queue.copy()
    inputs = queue.copy_inputs(len(decisions)).reshape(others, -1)
    queue.remove(len(decisions), len(rewards))
    decisions, rewards, first = decisions.copy(), rewards.copy(), decisions["number"][0]
    for records in (decisions, rewards):
        workers, places = np.divmod(records["number"] - first, DECISIONS)
        records["worker"], records["number"] = workers + 1, period * DECISIONS + places
    receivers = rng.integers(others, size=len(rewards))  # A click reaches any worker.
    batches = [
        SyncBatch(i + 1, ledger.retention, own, rewards[receivers == i], names, inputs=inputs[i])
        for i, own in enumerate(decisions.reshape(others, -1))
    ]
    with timed(ledger.store, "append") as spent:
        for batch in batches:
            inbox.append(ledger.store, batch, period, maker._core.now())
    return sum(spent)


def crowded(kind: Kind, store: Store, open_files: ExitStack) -> Period:
    from satcore.serving._ledger.crowding import Effort
    from satcore.serving._stores.protocol import Transaction

    clock, rng, periods = Clock(), np.random.default_rng(0), []
    folder, follower, maker = (kind.worker(store.url, clock=clock) for _ in range(3))
    kind.start(folder)
    for each in (folder, follower, maker):
        each.sync()

    def read_again(reads: Sequence[tuple[str, list[str]]], transaction: Transaction) -> None:
        for table, keys in reads:
            transaction.get(table, keys)

    for period in range(WARM_UP + PERIODS):
        maker._syncer.sync(Effort.LEAST)
        before = store.server_seconds()
        appends = append_as_the_others(kind, maker, clock, period)
        kind.serve(folder, DECISIONS, rng)
        with timed(folder._syncer.ledger.store, "transact") as folds:
            in_the_background(folder.sync)
        kind.serve(follower, DECISIONS, rng)
        with patch.object(Transaction, "get", autospec=True, side_effect=Transaction.get) as get:
            own_sync = in_the_background(follower.sync)
        reads, middle = [call.args[1:] for call in get.call_args_list], store.server_seconds()
        if period == 0 and store.url.startswith("sqlite"):
            # In such a fleet, some worker always has the file open.
            other = sqlite3.connect(store.url.removeprefix("sqlite:///"))
            other.execute("SELECT count(*) FROM satcore_rows").fetchall()
            open_files.callback(other.close)
        if period == 0:  # Both have folded, and the last to do so goes on.
            folder, follower = follower, folder
        if period >= WARM_UP:
            for _ in range(WORKERS // 10):
                follower._syncer.ledger.store.read(partial(read_again, reads))
            server = middle - before + 10 * (store.server_seconds() - middle)
            periods.append(Period(sum(folds), appends, own_sync, server))
    for each in (follower, maker, folder):
        each.close()
    return Period._make(map(statistics.median, zip(*periods, strict=True)))


def own_sync(name: str, url: str, workers: int, periods: int, timer: Timer) -> float:
    """Give the median seconds of a sync, when that many workers really take turns."""
    kind, clock, rng, found = KINDS[name], Clock(), np.random.default_rng(0), []
    deployment = str(time.time())  # a new one
    fleet = [kind.worker(url, clock=clock, name=deployment) for _ in range(workers)]
    kind.start(fleet[0])
    for worker in fleet:
        worker.sync()
    for period in range(WARM_UP + periods):
        for worker in fleet:
            kind.serve(worker, DECISIONS, rng)
            clock.time += PERIOD / workers
            found += [timer(worker.sync)][: period >= WARM_UP]
    for worker in fleet:
        worker.close()
    return statistics.median(found)


def show_crowds() -> None:
    header = ["Deployment", "Store", "Fold, ms", "Appends", "One at a time", "Goal", "Server's CPU"]
    serial = [header]
    own = [["Deployment", "Store", f"{FEW} workers, ms", f"{WORKERS:,}", "Ratio", "Goal"]]
    for name, kind in KINDS.items():
        for store_name, open_store in STORES.items():
            with open_store() as store, ExitStack() as open_files:
                few = own_sync(name, store.url, FEW, 3, in_the_background)
                many = crowded(kind, store, open_files)
            # SQLite has one writer at a time, so there the appends count too.
            alone = many.fold + many.appends * (store_name == "SQLite")
            times = (f"{1000 * each:,.0f}" for each in (many.fold, many.appends, alone))
            server = f"{1000 * many.server:,.0f}" if many.server else ""
            serial.append([name, store_name, *times, verdict("1 s", alone <= PERIOD / 2), server])
            ratio, both = (
                many.own_sync / few,
                (f"{1000 * each:.1f}" for each in (few, many.own_sync)),
            )
            own.append([name, store_name, *both, f"{ratio:.1f}x", verdict("2x", ratio <= 2)])
    show(f"{WORKERS:,} workers with {DECISIONS} decisions each, in one period of 2 s", serial, 2)
    show("A worker's own sync", own, 2)


def lone_syncs(url: str) -> dict[str, float]:
    return {name: own_sync(name, url, 1, 60, seconds) for name in KINDS}


def show_lone() -> None:
    rows = [["Deployment", "Store", "ms", "0.2.0", "Ratio", "Goal"]]
    for store_name, open_store in STORES.items():
        with open_store() as store:
            turns = [
                [in_fresh_process(lone_syncs, store.url, released=each) for each in _BUILDS]
                for _ in range(TURNS)
            ]
        for name in KINDS:
            now, before = (1000 * min(turn[side][name] for turn in turns) for side in (0, 1))
            goal = verdict("1.25x", now <= 1.25 * before)
            rows.append(
                [name, store_name, f"{now:.2f}", f"{before:.2f}", f"{now / before:.2f}x", goal]
            )
    show(f"A lone worker's sync of {DECISIONS} decisions", rows, 2)


def main() -> None:
    show_crowds()
    show_lone()
