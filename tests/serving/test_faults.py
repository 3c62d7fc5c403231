"""After each fault, the totals are the ledger's, less only what docs/serving.md says is lost."""

import gc
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from loopback import wait_until
from satcore.serving import StoreError
from support import needs_posix
from support_serving import (
    ARMS,
    WINDOW,
    assert_exact,
    launch,
    shared_stores,
    survives,
    traffic,
    work_of,
    worker,
)


def enter(ledger, work):
    for decision, clicked in work:
        ledger.decided(decision)
        if clicked:
            ledger.rewarded(decision.ticket, decision.time, 1)


@needs_posix
@pytest.mark.integration
@shared_stores
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_worker_killed_in_a_sync_commits_all_or_nothing(store, when, clock, ledger):
    work = work_of(launch("killed_in_a_sync", store, when), -signal.SIGKILL)
    assert len(work) == 3030
    enter(ledger, work[:30] if when == "before" else work)
    assert_exact(ledger, clock, worker(store, clock))


@needs_posix
@pytest.mark.integration
@shared_stores
@pytest.mark.parametrize(("sync_every", "how"), [("null", "os"), ("0.001", "os"), ("null", "libc")])
def test_forks_count_nothing_twice_and_draw_apart(store, sync_every, how, clock, ledger):
    work = work_of(launch("forks", store, sync_every, how))
    enter(ledger, work)
    by_worker = {}
    for decision, _ in work:
        by_worker.setdefault(decision.ticket[:10], []).append(decision.arm)
    streams = [
        "".join(arms[i : i + 30]) for arms in by_worker.values() for i in range(0, len(arms), 30)
    ]
    assert (len(by_worker), len(set(streams))) == (5, 8)
    later = worker(store, clock)
    clock.time += 2 * WINDOW

    def has_folded():
        later.sync()
        return later.totals().counts.any()

    # A child may have ended while its thread had the lease, and nothing is folded until that ends.
    wait_until(has_folded)
    assert_exact(ledger, clock, later)


@pytest.mark.integration
@shared_stores
def test_processes_race_with_the_same_clicks_before_their_impressions(store, clock, ledger):
    shower = worker(store, clock)
    tickets = [ledger.decided(shower.decide()).ticket for _ in range(200)]
    with ThreadPoolExecutor() as pool:
        racers = [launch("races", store) for _ in range(3)]
        for work in pool.map(lambda racer: work_of(racer, feed=" ".join(tickets)), racers):
            enter(ledger, work)
    for ticket in tickets:
        ledger.rewarded(ticket, clock.time, 1)
    assert_exact(ledger, clock, shower)


def test_eight_threads_serve_while_a_ninth_syncs_and_changes_the_catalogue(store, clock, ledger):
    recommender, syncs = worker(store, clock), []

    def serve():
        work = []
        while len(syncs) < 10 or len(work) < 600:
            for decision in recommender.slate(2, exclude=["d"]):
                clicked = len(work) % 3 == 0 and recommender.reward(decision.ticket) == "accepted"
                work.append((decision, clicked))
            threading.Event().wait(0.0002 * (len(work) % 10 == 0))
        return work

    with ThreadPoolExecutor(8) as pool:
        servers = [pool.submit(serve) for _ in range(8)]
        try:
            while not all(each.done() for each in servers):
                recommender.set_arms([f"new-{len(syncs)}", *ARMS])
                syncs.append(recommender.sync())
        finally:
            syncs.extend([None] * 10)  # or a failed sync would leave them serving for ever
    recommender.set_arms(ARMS)
    work = [each for server in servers for each in server.result()]
    enter(ledger, [each for each in work if each[0].arm in ARMS])
    assert_exact(ledger, clock, recommender)
    assert recommender.status().served_count == len(work) > len(ledger.decisions)


def test_a_request_does_not_wait_for_a_sync(clock, ledger, opened_stores):
    recommender = worker(None, clock)
    recommender.sync()
    entered, released, transact = threading.Event(), threading.Event(), opened_stores[0].transact

    def stall(*arguments):
        entered.set()
        assert released.wait(60)
        return transact(*arguments)

    opened_stores[0].transact = stall
    with ThreadPoolExecutor(1) as pool:
        sync = pool.submit(recommender.sync)
        entered.wait()
        traffic(recommender, ledger, clock)
        recommender.set_arms([*ARMS, recommender.decide("unseen").arm * 2])
        assert (recommender.status().open_decisions, recommender.health().failed_syncs) == (0, 0)
        assert not sync.done()
        released.set()
    assert sync.result().decisions == 0
    assert_exact(ledger, clock, recommender)
    assert len(recommender.arms) == 5


@pytest.mark.parametrize("holder", ["BEGIN EXCLUSIVE", "BEGIN; SELECT * FROM satcore_rows"])
def test_the_sqlite_file_is_locked(holder, impatient, tmp_path, clock, ledger):
    @contextmanager
    def outage():
        with closing(sqlite3.connect(tmp_path / "s.db", isolation_level=None)) as connection:
            connection.executescript(holder)
            yield

    survives(outage, "locked", f"sqlite:///{tmp_path}/s.db", clock, ledger)


@needs_posix
def test_the_sqlite_file_cannot_be_written(tmp_path, clock, ledger):
    import resource

    @contextmanager
    def outage():  # unlike a file's mode, this binds root too
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1024, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    survives(outage, "disk", f"sqlite:///{tmp_path}/s.db", clock, ledger)


def test_the_background_sync_logs_and_retries_and_so_does_close(tmp_path, clock, ledger, caplog):
    store = f"sqlite:///{tmp_path}/later/s.db"
    recommender, closer = worker(store, clock, sync_every=0.01), worker(store, clock)
    for each in (recommender, closer):
        traffic(each, ledger, clock)
    with pytest.raises(StoreError, match="no such folder"):
        closer.close()
    wait_until(lambda: recommender.health().failed_syncs > 1)
    assert "a sync failed, and will be retried" in caplog.text
    (tmp_path / "later").mkdir()
    closer.close()
    wait_until(lambda: recommender.health().queued_decisions == 0)
    with recommender:
        assert_exact(ledger, clock, recommender)


def test_the_thread_ends_with_its_recommender(clock):
    recommender, others = worker(None, clock, sync_every=3600), set(threading.enumerate())
    recommender.decide()
    (thread,) = set(threading.enumerate()) - others
    del recommender
    gc.collect()
    thread.join(30)
    assert not thread.is_alive()
