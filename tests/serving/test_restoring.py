"""A store that comes back empty or behind, and one whose deployment was deleted on purpose."""

import shutil
from contextlib import closing

import pytest

import satcore as sc
from satcore import serving
from satcore.serving import StoreError, Totals, _copying
from satcore.serving._stores import store_at, turns
from support_serving import (
    WINDOW,
    assert_exact,
    experiments,
    shared_stores,
    sync_twice,
    totals_of,
    traffic,
    worker,
)

SEGMENTS = "", "sport", "news"


def serve(workers, ledger, clock):
    for each in workers:
        traffic(each, ledger, clock)
        for segment in SEGMENTS[1:]:
            ledger.decided(each.decide(segment))
    clock.time += WINDOW
    sync_twice(*workers)


@pytest.mark.parametrize("half_life", [None, 10 * WINDOW])
@pytest.mark.parametrize("is_founded_anew", [False, True])
def test_an_empty_store_is_restored_once_by_several_workers(
    store, clock, ledger, opened_stores, half_life, is_founded_anew
):
    workers = [worker(store, clock, half_life=half_life) for _ in range(3)]
    workers[0].remove_arms(["d"])
    workers[0].add_arms(["e"])
    workers[0].set_threshold(0.1, segment="sport")
    sync_twice(*workers)
    serve(workers, ledger, clock)
    opened_stores[0].erase()
    new = worker(store, clock, half_life=half_life)
    if is_founded_anew:
        ledger.decided(new.decide(among=["a"]))
        clock.time += WINDOW
        new.sync()
    for each in workers:
        each._syncer.ledger.most = 60  # so that restoring takes several transactions
        traffic(each, ledger, clock)
    assert_exact(ledger, clock, *workers, new, segments=SEGMENTS)
    assert (new.arms, new.status("sport").threshold) == (("a", "b", "c", "e"), 0.1)
    decayed = ledger.totals(clock.time, half_life=half_life or float("inf"))
    assert new.status().counts.sum() == pytest.approx(sum(count for count, _ in decayed.values()))


def test_a_store_that_is_behind_is_restored_and_its_open_decisions_count_once(
    sqlite, tmp_path, clock, ledger, caplog
):
    workers = [worker(sqlite, clock) for _ in range(2)]
    serve(workers, ledger, clock)
    traffic(workers[0], ledger, clock)
    workers[0].sync()
    shutil.copy(tmp_path / "clicks.db", tmp_path / "snapshot")
    workers[1].add_arms(["e"])
    for _ in range(2):
        serve(workers, ledger, clock)
    shutil.copy(tmp_path / "snapshot", tmp_path / "clicks.db")
    serve(workers, ledger, clock)  # This work is a window old when the store is first reached.
    assert_exact(ledger, clock, *workers, worker(sqlite, clock), segments=SEGMENTS)
    assert "restores the statistics from its copy" in caplog.text


@pytest.fixture
def snapshot(tmp_path):
    """Takes a snapshot of the SQLite store, and gives a function that goes back to it."""

    def take(file=tmp_path / "clicks.db"):
        contents = file.read_bytes()
        return lambda: file.write_bytes(contents)

    return take


def test_a_store_that_returns_after_its_stand_in_counts_nothing_twice(
    sqlite, clock, ledger, opened_stores, snapshot
):
    serve([old := worker(sqlite, clock)], ledger, clock)
    go_back = snapshot()
    opened_stores[0].erase()
    serve([new := worker(sqlite, clock)], ledger, clock)
    sync_twice(old, new)
    go_back()
    assert_exact(ledger, clock, new, old, segments=SEGMENTS)


@pytest.mark.parametrize("is_trained", [False, True])
def test_a_start_that_a_new_founder_repeats_counts_once(store, clock, opened_stores, is_trained):
    def start():
        policy = sc.SatThompson(["a"], 0.5)
        policy.update_totals(["a"], [1000 * is_trained], [0])
        recommender = worker(store, clock, policy)
        if not is_trained:
            recommender.warm_start(Totals(["a"], [1000], [0]), key="logs")
        recommender.sync()
        return recommender

    (old := start()).decide()
    clock.time += WINDOW
    old.sync()
    opened_stores[0].erase()
    sync_twice(new := start(), old)
    assert totals_of(new) == {"a": (1001, 0)}


def test_a_new_founders_arms_join_the_restored_ones(store, clock, opened_stores):
    old, idle, new = (worker(store, clock) for _ in range(3))
    old.add_arms(["e"])
    sync_twice(old, idle)
    opened_stores[0].erase()
    new.add_arms(["f"])
    sync_twice(new, old)
    assert set(new.arms) == set("abcdef")
    new.remove_arms(["e"])
    sync_twice(new, idle)
    assert set(new.arms) == set("abcdf")


def test_lost_clicks_are_restored_though_the_store_has_their_decisions(sqlite, clock, snapshot):
    recommender = worker(sqlite, clock)
    ticket = recommender.decide(among=["a"]).ticket
    recommender.sync()
    go_back = snapshot()
    recommender.reward(ticket)
    clock.time += WINDOW
    recommender.sync()
    go_back()
    recommender.sync()
    assert totals_of(recommender) == {"a": (1, 1)}


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_store_that_was_away_and_comes_back_behind(
    outage, tmp_path, clock, ledger, snapshot, goes_on
):
    serve([recommender := worker(outage.url, clock)], ledger, clock)
    go_back = snapshot(tmp_path / "volume/clicks.db")
    serve([recommender], ledger, clock)
    with outage(), pytest.raises(StoreError):
        recommender.sync()
    go_back()
    other = worker(outage.url, clock)
    for number in range(10 * goes_on):  # so that its journal is as long as it was
        other.set_threshold(number / 10, segment="other")
        other.sync()
    assert_exact(ledger, clock, recommender, other, segments=SEGMENTS)


@pytest.mark.parametrize("is_empty", [False, True])
def test_deleted_segments_stay_deleted(sqlite, clock, ledger, opened_stores, snapshot, is_empty):
    recommender, stale = (worker(sqlite, clock) for _ in range(2))
    serve([recommender, stale], ledger, clock)
    go_back = snapshot()
    for segment in SEGMENTS[1:]:
        recommender.delete_segment(segment)
    recommender.decide("sport", among=["a"])
    clock.time += WINDOW
    recommender.sync()
    opened_stores[0].erase() if is_empty else go_back()
    sync_twice(recommender, stale)
    assert (set(stale.segments), totals_of(stale, "sport")) == ({"", "sport"}, {"a": (1, 0)})


def test_a_second_loss_in_the_middle_of_restoring(sqlite, clock, ledger, opened_stores, snapshot):
    serve([recommender := worker(sqlite, clock)], ledger, clock)
    go_back, opened = snapshot(), opened_stores[0]
    serve([recommender], ledger, clock)
    go_back()

    def fail_to_restore(*arguments, real=opened.transact, **options):
        if recommender._syncer.ledger.restoring:
            raise StoreError
        return real(*arguments, **options)

    opened.transact = fail_to_restore
    with pytest.raises(StoreError):
        recommender.sync()
    del opened.transact
    opened.erase()
    assert_exact(ledger, clock, recommender, segments=SEGMENTS)


def test_only_the_first_worker_takes_turns_to_restore(sqlite, clock, ledger, snapshot):
    serve(workers := [worker(sqlite, clock) for _ in range(2)], ledger, clock)
    go_back = snapshot()
    serve(workers, ledger, clock)
    go_back()
    workers[0].sync()
    taken, store = [], workers[1]._syncer.ledger.store
    store.transact = lambda *own, real=store.transact: taken.append(own[1]) or real(*own)
    workers[1].sync()
    assert (None in taken, totals_of(workers[1])) == (False, ledger.totals(clock.time))


def test_a_tests_edits_are_restored(sqlite, clock, snapshot):
    tests = experiments(sqlite, clock)
    for id in ("edited", "finished"):
        tests.open(id, ["a", "b", "c"])
    tests.finish("finished", "a")
    tests.sync()
    go_back = snapshot()
    clock.time += 1
    tests.remove_arms("edited", ["c"])
    tests.finish("finished", "b")
    tests.sync()
    go_back()
    tests.sync()
    assert {tests.decide("edited", user=i).arm for i in range(99)} == {"a", "b"}
    assert tests.verdict("finished").shipped == "b"


def test_a_model_is_restored_without_what_a_failed_sync_has_taught_it(
    sqlite, clock, opened_stores, monkeypatch
):
    def fail(transaction):
        raise StoreError

    def decide(size):
        for _ in range(size):
            recommender.decide(context=[1])
        clock.time += WINDOW

    recommender = worker(sqlite, clock, sc.LinUCB(["a"], features=1))
    decide(10)
    recommender.sync()
    decide(80)
    with monkeypatch.context() as patch, pytest.raises(StoreError):  # noqa: PT012
        patch.setattr(turns.SharedTransaction, "commit", fail)
        recommender.sync()
    opened_stores[0].erase()
    recommender.sync()
    assert list(recommender.learned_policy().counts) == [90]


@pytest.mark.parametrize("half_life", [None, WINDOW])
def test_an_idle_workers_model_sets_none_back(sqlite, clock, opened_stores, half_life):
    def join():
        policy = sc.LinUCB(["a", "b"], features=1, family="gaussian")
        return worker(sqlite, clock, policy, half_life=half_life)

    def teach(size, arm, reward):
        for _ in range(size):
            busy.reward(busy.decide(context=[1], among=[arm]).ticket, reward)
        clock.time += WINDOW
        busy.sync()

    busy, idle = join(), join()
    teach(500, "b", 1)
    idle.sync()
    if half_life is None:
        busy.remove_arms(["b"])
    clock.time += 10 * WINDOW
    teach(200, "a", 5)
    before = busy.learned_policy().predict([1])["a"].mean
    opened_stores[0].erase()
    sync_twice(busy, idle)
    assert idle.learned_policy().predict([1])["a"].mean == pytest.approx(before)


def test_tests_are_restored_with_their_ends(store, clock, opened_stores):
    tests = experiments(store, clock)
    for id in ("archived", "deleted", "finished", "running"):
        tests.open(id, ["a", "b"])
        for i in range(100):
            tests.reward(tests.decide(id, user=i).ticket, i % 4 == 0)
    tests.finish("archived", "b")
    for _ in range(3):
        clock.time += 8 * 86_400
        sync_twice(tests)
    tests.finish("finished", "b")
    tests.delete("deleted")
    tests.sync()
    before = tests.verdict("running")
    opened_stores[0].erase()
    tests.sync()
    new = experiments(store, clock)
    for id in ("archived", "deleted"):
        new.open(id, ["a", "b"])
    assert new.ids == ("finished", "running")
    assert new.decide("archived").arm == new.decide("finished").arm == "b"
    assert new.verdict("archived").shipped == "b"
    found = new.verdict("running")
    assert (found.counts, found.lift_interval) == (
        before.counts,
        pytest.approx(before.lift_interval),
    )
    new.sync()


def test_a_model_is_restored(store, clock, opened_stores):
    def join():
        return worker(store, clock, sc.LinUCB(["a"], features=1, family="gaussian"))

    running = join()
    for number in range(50):
        running.reward(running.decide(context=[number % 3]).ticket, number % 3)
    clock.time += WINDOW
    running.sync()
    before = running.learned_policy().predict([2])["a"].mean
    opened_stores[0].erase()
    running.sync()
    assert join().learned_policy().predict([2])["a"].mean == pytest.approx(before) != 0


@shared_stores
def test_a_deleted_deployment_stays_deleted(store, clock, ledger, satcore):
    old = [worker(store, clock) for _ in range(2)]
    serve(old, ledger, clock)
    assert satcore("delete", store, "--yes")[0] == 0
    for _ in range(2):
        old[0].decide()
        with pytest.raises(sc.StateError, match="has been deleted"):
            old[0].sync()
    with pytest.raises(ValueError, match="holds no deployment"):
        serving.read(store)
    new = worker(store, clock)
    sync_twice(new, old[1])
    assert totals_of(new) == totals_of(old[1]) == {}


@shared_stores
def test_a_backup_that_is_restored_on_purpose_stands(store, tmp_path, clock, ledger, satcore):
    running, backup = worker(store, clock), f"sqlite:///{tmp_path}/backup.db"
    serve([running], ledger, clock)
    before = totals_of(running)
    satcore("copy", store, backup)
    serve([running], ledger, clock)
    assert satcore("delete", store, "--yes")[0] == satcore("copy", backup, store)[0] == 0
    sync_twice(running)
    assert totals_of(running) == before


@shared_stores
def test_a_deletion_goes_in_steps_and_an_interrupted_one_can_be_finished(
    store, clock, ledger, satcore, refusal, monkeypatch
):
    serve([running := worker(store, clock)], ledger, clock)
    with closing(store_at(store, "default")) as opened:
        opened.transact(lambda each: [each.put("open", str(i), b"") for i in range(1200)])
        monkeypatch.setattr(opened, "erase", lambda: None)
        _copying.delete(opened)
        with pytest.raises(sc.StateError, match="deletion has not finished"):
            running.sync()
        assert "deletion has not finished" in refusal("status", store)
        assert satcore("delete", store, "--yes")[0] == 0
        assert [table for table, *_ in opened.read(lambda each: list(each.scan()))] == ["erased"]
