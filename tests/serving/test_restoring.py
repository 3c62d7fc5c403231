"""A store that comes back empty or behind, and one whose deployment was deleted on purpose."""

import shutil
from contextlib import closing

import pytest

import satcore as sc
from satcore import serving
from satcore.serving import _copying
from satcore.serving._stores import store_at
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
