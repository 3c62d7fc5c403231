"""Many workers: they append their batches, one folds them, and none waits for another."""

import itertools
import os
import signal
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

import satcore as sc
from satcore import serving
from satcore.serving import StoreError, _switching
from satcore.serving._ledger import edits, rows
from satcore.serving._ledger import ledger as ledgers
from satcore.serving._ledger.batch import QueuedEdit
from satcore.serving._ledger.crowding import Effort
from satcore.serving._stores import turns
from support import needs_posix
from support_serving import (
    SHORT_LEASE,
    WINDOW,
    assert_exact,
    experiments,
    in_memory,
    keys_of,
    launch,
    shared_stores,
    sync_twice,
    totals_of,
    traffic,
    work_of,
    worker,
)

SIZE = 24


def entries(recommender):
    return recommender._syncer.ledger.head.last


def period(workers, ledger, clock):
    """Each worker serves, gets the clicks of the one before it, and syncs."""
    for shower, clicked in zip(workers, workers[1:] + workers[:1], strict=True):
        traffic(shower, ledger, clock, 6, clicked)
        clock.time += 2 / len(workers)
        shower.sync()


@pytest.fixture
def crowd(store, clock, ledger):
    workers = [worker(store, clock, seed=i) for i in range(SIZE)]
    for _ in range(2):
        period(workers, ledger, clock)
    return workers


def test_a_crowd_folds_once_in_a_period_and_counts_exactly(crowd, clock, ledger, opened_stores):
    before = entries(crowd[-1])
    for _ in range(3):
        period(crowd, ledger, clock)
        assert 0 < len(keys_of(opened_stores[0], rows.INBOX)) < SIZE
    assert entries(crowd[-1]) == before + 3
    assert_exact(ledger, clock, *crowd)
    assert sum(each.health().lost_rewards for each in crowd) == 0


@in_memory
def test_any_worker_takes_over_from_the_one_that_folded(crowd, clock, ledger):
    for _ in range(3):
        folder = list(crowd[-1]._syncer.ledger.replica.writers)[-1]
        (gone,) = (each for each in crowd if each._core.queue.worker == folder)
        gone._syncer.sync(Effort.LEAST)
        crowd.remove(gone)
        before = entries(crowd[-1])
        period(crowd, ledger, clock)
        period(crowd, ledger, clock)
        assert before < entries(crowd[-1]) <= before + 2
    assert_exact(ledger, clock, *crowd)


@shared_stores
def test_a_reader_counts_the_inbox_and_a_copy_has_it(
    crowd, store, clock, ledger, tmp_path, satcore
):
    for each in crowd:
        traffic(each, ledger, clock)
        each._syncer.sync(Effort.LEAST)
    backup = f"sqlite:///{tmp_path}/backup.db"
    assert satcore("copy", store, backup)[0] == 0
    assert totals_of(serving.read(store)) == ledger.totals(clock.time + WINDOW)
    assert_exact(ledger, clock, worker(backup, clock))


def test_an_append_whose_reply_is_lost_counts_once(crowd, clock, ledger):
    store = crowd[0]._syncer.ledger.store

    def lose_reply(*arguments, append=store.append):
        append(*arguments)
        del store.append
        raise StoreError

    traffic(crowd[0], ledger, clock)
    store.append = lose_reply
    with pytest.raises(StoreError):
        crowd[0]._syncer.sync(Effort.LEAST)
    period(crowd, ledger, clock)
    assert_exact(ledger, clock, *crowd)


@in_memory
def test_a_reward_whose_decision_died_is_reported_in_a_crowd_too(crowd, store, clock, ledger):
    ledger.lose(traffic(worker(store, clock), ledger, clock, clicked_on=crowd[0]))
    for _ in range(WINDOW):
        period(crowd, ledger, clock)
    assert [each.health().lost_rewards for each in crowd] == [10] + [0] * (SIZE - 1)


@in_memory
def test_an_edit_takes_effect_at_its_workers_sync_but_a_repeat_takes_no_turn(crowd, clock, ledger):
    before = entries(crowd[-1])
    for each in crowd:
        each.add_arms(["e"])
        each.set_threshold(0.3)
        each.warm_start(serving.Totals(["a"], [5], [1]), key="start", segment="new")
        each._syncer.sync(Effort.LEAST)
        assert (each.arms[-1], each.status().threshold, each._syncer.edits) == ("e", 0.3, [])
    assert (entries(crowd[-1]), totals_of(crowd[-1], "new")) == (before + 1, {"a": (5, 1)})


@in_memory
def test_an_inherited_edit_that_changes_nothing_is_not_made_again_later(crowd, clock):
    def inherit(child):
        child._syncer.edits.append(QueuedEdit(7, 1, edits.SetThreshold("", 0.1)))
        child.decide()
        child._syncer.sync(Effort.LEAST)

    for threshold, child in ((0.1, crowd[1]), (0.9, crowd[2])):
        crowd[0].set_threshold(threshold)
        crowd[0].sync()
        inherit(child)
    crowd[0].sync()
    assert crowd[0].status().threshold == 0.9


@in_memory
def test_a_crowd_opens_and_expires_a_test_in_one_fold_each(store, clock):
    crowd, counts = [experiments(store, clock, seed=i) for i in range(SIZE)], []
    for step in range(8):
        for each in crowd:
            each.open("lasting", ["a", "b"])
            each.decide("lasting")
            if step >= 2:
                each.open("brief", ["a", "b"], expires=3)
            clock.time += 2 / SIZE
            each.sync()
        counts.append(entries(crowd[-1]))
    assert max(np.diff(counts[1:])) <= 2
    assert {(each._core.segment("brief").plan.shipped, *each._syncer.edits) for each in crowd} == {
        (0,)
    }


@in_memory
def test_a_crowd_learns_one_model(store, clock):
    def policy():
        return sc.LinUCB(["a", "b"], features=2, prior_variance=1, family="gaussian")

    crowd, twin = [worker(store, clock, policy(), seed=i) for i in range(SIZE)], policy()
    rng = np.random.default_rng(0)
    for _ in range(6):
        for each, clicked in zip(crowd, crowd[1:] + crowd[:1], strict=True):
            for context in rng.normal(size=(3, 2)):
                decision, reward = each.decide(context=context), context[0] + rng.normal()
                clicked.reward(decision.ticket, reward)
                twin.update(context, decision.arm, reward)
            each.sync()
        clock.time += 2
    for _ in range(2):
        clock.time += WINDOW
        sync_twice(*crowd)
    for each in crowd[::5]:
        found = each.learned_policy().predict([1, 2])
        assert [own.mean for own in found.values()] == pytest.approx(
            [own.mean for own in twin.predict([1, 2]).values()]
        )


def test_a_follower_reads_many_changed_arms_in_one_row(store, clock, monkeypatch):
    policy, rng, read = sc.LinUCB(200, features=1), np.random.default_rng(0), []
    folder, follower = (worker(store, clock, policy, explore=1) for _ in range(2))
    sync_twice(folder, follower)
    for size in (10, 150):  # The copies lack some of the arms of the first fold.
        for context in rng.normal(size=(size, 1)):
            folder.reward(folder.decide(context=context).ticket, context[0] > 0)
        clock.time += WINDOW
        folder.sync()
    get = rows.get

    def noting(reader, table, keys):
        read.extend(keys * (table == rows.MODELS))
        return get(reader, table, keys)

    monkeypatch.setattr(rows, "get", noting)
    follower.sync()
    assert 1 < len(read) <= 11
    (new := worker(store, clock, policy)).sync()
    found = (each.learned_policy().predict([1]).values() for each in (follower, folder, new))
    own, *others = ([arm.mean for arm in each] for each in found)
    assert others == [pytest.approx(own, rel=1e-12)] * 2


def test_a_model_that_takes_longer_to_read_than_a_period_is_read(sqlite, clock, monkeypatch):
    policy, get, read = sc.LinUCB(50, features=1), rows.get, []
    busy, slow = (worker(sqlite, clock, policy) for _ in range(2))

    def fold(arms):
        for arm in arms:
            busy.decide(context=[1], among=[arm])
        clock.time += WINDOW
        busy.sync()

    def slowly(reader, table, keys):
        if table == rows.MODELS and len(keys) > 10:
            read.append(keys)
            fold([0])
        return get(reader, table, keys)

    slow.sync()
    fold(range(50))
    slow._syncer.ledger._has_company = True
    monkeypatch.setattr(rows, "get", slowly)
    slow.sync()
    assert (len(read), sum(slow.learned_policy().counts)) == (1, 51)


@in_memory
def test_a_worker_that_many_busy_syncs_have_overtaken_does_not_load_anew(
    store, clock, ledger, short_journal
):
    busy, slow = worker(store, clock), worker(store, clock)
    slow.sync()
    replica = slow._syncer.ledger.replica
    for _ in range(15):
        traffic(busy, ledger, clock)
        clock.time += 0.1
        busy.sync()
    slow.sync()
    assert slow._syncer.ledger.replica is replica


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_only_a_large_fleet_turns_the_write_ahead_log_on(
    crowd, clock, ledger, tmp_path, monkeypatch
):
    def mode():
        with closing(sqlite3.connect(tmp_path / "clicks.db")) as connection:
            return connection.execute("PRAGMA journal_mode").fetchone()[0]

    period(crowd, ledger, clock)
    assert mode() == "delete"
    monkeypatch.setattr(ledgers, "_LARGE_FLEET", SIZE - 1)
    period(crowd, ledger, clock)
    assert mode() == "wal"
    period(crowd, ledger, clock)
    assert_exact(ledger, clock, *crowd[:3], *crowd[3:])


@needs_posix
@pytest.mark.integration
@shared_stores
@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGCONT] if os.name == "posix" else [])
def test_a_worker_that_freezes_while_it_folds_holds_nobody_up(
    store, clock, ledger, end, monkeypatch
):
    monkeypatch.setattr(turns, "LEASE", SHORT_LEASE)
    other = worker(store, clock)
    other.sync()
    frozen = launch("stops_while_it_folds", store)
    os.waitpid(frozen.pid, os.WUNTRACED)
    traffic(other, ledger, clock)
    assert other.sync().decisions == 30
    other.add_arms(["e"])  # which waits for the lease to end
    other.sync()
    assert (other.arms[-1], other.status().open_decisions) == ("e", 30)
    frozen.send_signal(end)
    for decision, clicked in work_of(frozen, -end * (end == signal.SIGKILL)) * (
        end != signal.SIGKILL
    ):
        ledger.decided(decision)
        if clicked:
            ledger.rewarded(decision.ticket, decision.time, 1)
    assert_exact(ledger, clock, other)


@pytest.mark.parametrize("store", ["redis", "postgres"], indirect=True)
def test_work_that_outlasts_a_lease_commits_while_another_goes_on(
    store, clock, ledger, monkeypatch
):
    monkeypatch.setattr(turns, "LEASE", SHORT_LEASE)
    slow, quick, apply = worker(store, clock), worker(store, clock), edits.ChangeArms.apply
    sync_twice(slow, quick)
    monkeypatch.setattr(edits.ChangeArms, "apply", lambda *own: (time.sleep(1), apply(*own)))
    slow.add_arms(["e"])
    with ThreadPoolExecutor(1) as pool:
        syncing = pool.submit(slow.sync)
        while not syncing.done():
            traffic(quick, ledger, clock, 3)
            quick.sync()
    assert (syncing.result().decisions, slow.arms[-1]) == (0, "e")
    assert_exact(ledger, clock, slow, quick)


@pytest.mark.parametrize("own_interval", [None, 0.002])
def test_the_switch_interval_is_short_only_while_a_sync_runs(clock, opened_stores, own_interval):
    recommender, usual, seen = worker(None, clock), sys.getswitchinterval(), []
    recommender.sync()

    def transact(*arguments, real=opened_stores[0].transact):
        seen.append(sys.getswitchinterval())
        if own_interval:
            sys.setswitchinterval(own_interval)
        return real(*arguments)

    opened_stores[0].transact = transact
    (thread := threading.Thread(target=recommender.sync)).start()
    thread.join()
    after = sys.getswitchinterval()
    sys.setswitchinterval(usual)
    assert (seen[0] < 0.0005, after) == (True, pytest.approx(own_interval or usual))


@pytest.mark.parametrize(("other", "sleeps"), [("server", True), (_switching.SYNC_THREAD, False)])
def test_a_sync_sleeps_now_and_then_if_another_thread_could_serve(
    clock, ledger, monkeypatch, other, sleeps
):
    recommender, slept = worker(None, clock), []
    traffic(recommender, ledger, clock)
    threads = [threading.current_thread(), threading.Thread(name=other)]
    ticks = itertools.count().__next__  # Each reading of the time is a second later.
    monkeypatch.setattr(threading, "enumerate", lambda: threads)
    monkeypatch.setattr(_switching, "time", SimpleNamespace(perf_counter=ticks, sleep=slept.append))
    recommender.sync()
    during = len(slept)
    for _ in range(100):
        _switching.give_way()
    assert (during > 1, len(slept)) == (sleeps, during)
