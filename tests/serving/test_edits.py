"""add_arms, remove_arms, set_threshold, delete_segment and serving.read."""

import dataclasses

import pytest

import satcore as sc
from satcore import serving
from satcore.serving import StoreError, Totals
from support_serving import (
    ARMS,
    WINDOW,
    assert_exact,
    lose_next_reply,
    shared_stores,
    sync_twice,
    totals_of,
    traffic,
    worker,
)


def test_changes_on_different_workers_all_take_effect(store, clock, ledger):
    workers = [worker(store, clock) for _ in range(3)]
    sync_twice(*workers)
    ledger.lose([each for each in traffic(workers[0], ledger, clock) if each.arm == "a"])
    workers[0].add_arms(["x", "b"])
    workers[1].add_arms(iter(["y"]))
    workers[2].remove_arms(["a", "unknown"])
    assert_exact(ledger, clock, *workers)
    for each in workers:
        assert each.arms == ("b", "c", "d", "x", "y")
        assert sorted(decision.arm for decision in each.slate(9)) == list(each.arms)


def test_the_last_arm_stays(clock, caplog):
    first, second = worker(None, clock), worker(None, clock)
    sync_twice(first, second)
    first.remove_arms(ARMS[:2])
    with pytest.raises(ValueError, match="at least one arm"):
        first.remove_arms(ARMS[2:])
    second.remove_arms(ARMS[2:])
    sync_twice(first, second)
    assert first.arms == second.arms == ("c", "d")
    assert "would now leave no arm" in caplog.text


def test_an_edit_whose_reply_is_lost_is_made_once(store, clock, opened_stores):
    first, second = worker(store, clock), worker(store, clock)
    first.sync()
    first.add_arms(["x"])
    lose_next_reply(opened_stores[0], StoreError)
    with pytest.raises(StoreError):
        first.sync()
    second.remove_arms(["x"])
    sync_twice(second, first)
    assert first.arms == tuple(ARMS)


def test_a_stored_threshold_wins_until_it_is_cleared(store, clock):
    first, second = (worker(store, clock, thresholds={"sport": 0.9}, explore=0) for _ in range(2))
    first.warm_start(Totals(ARMS, [900] * 4, [300, 290, 9, 9]), key="k", segment="sport")
    first.set_threshold(0.1, segment="sport")
    sync_twice(first, second)
    assert (second.status("sport").threshold, second.status().threshold) == (0.1, 0.5)
    assert second.decide("sport").propensity == 1
    second.set_threshold(None, segment="sport")
    sync_twice(second, first)
    assert first.status("sport").threshold == 0.9
    assert first.decide("sport").propensity < 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda r: r.add_arms([1]), TypeError, "of type str"),
        (lambda r: r.add_arms("ab"), TypeError, "list"),
        (lambda r: r.remove_arms(2), TypeError, "list"),
        (lambda r: r.set_threshold(2), ValueError, r"\[0, 1\]"),
        (lambda r: r.set_threshold(0.1, segment=1), TypeError, "segment"),
        (lambda r: r.delete_segment(None), TypeError, "segment"),
        (lambda r: worker(None, lambda: 0, sc.UCB1(2)).set_threshold(1), ValueError, "has no"),
    ],
)
def test_a_bad_edit_changes_nothing(call, error, message, clock):
    recommender = worker(None, clock)
    with pytest.raises(error, match=message):
        call(recommender)
    recommender.sync()
    assert (recommender.arms, recommender.segments) == (tuple(ARMS), ())


def test_a_deleted_segment_goes_everywhere_and_stays_away(store, clock, ledger, opened_stores):
    first, second = worker(store, clock), worker(store, clock)
    first.warm_start(Totals(["a"], [900], [800]), key="k", segment="sport")
    first.set_threshold(0.1, segment="sport")
    traffic(first, ledger, clock)
    still_open = first.decide("sport")
    sync_twice(first, second)
    second.decide("sport")  # it is synced only after the deletion
    clock.time += 1
    first.decide("sport")
    first.delete_segment("sport")
    first.sync()
    second.reward(still_open.ticket)
    assert_exact(ledger, clock, first, second)
    for each in (first, second):
        assert (each.segments, each._core.segment("sport")) == (("",), None)
        assert each.status("sport").threshold == 0.5


def test_a_deleted_segment_starts_afresh(store, clock):
    recommender, late = worker(store, clock), worker(store, clock)
    old = recommender.slate(3, "sport")
    recommender.sync()
    late.reward(old[0].ticket)
    clock.time += 1
    recommender.delete_segment("sport")
    new = recommender.decide("sport")
    recommender.reward(old[1].ticket)
    recommender.sync()
    assert recommender.status("sport").open_decisions == 1
    clock.time += WINDOW
    sync_twice(recommender, late)
    assert totals_of(late, "sport") == {new.arm: (1, 0)}
    assert late.status("sport").open_decisions == 0


@shared_stores
def test_read_gives_a_frozen_deployment(store, clock, ledger):
    recommender = worker(store, clock, name="shop", thresholds={"sport": 0.9})
    traffic(recommender, ledger, clock)
    recommender.set_threshold(0.2, segment="news")
    assert_exact(ledger, clock, recommender)
    worker(store, clock, sc.UCB1(ARMS), name="shop").sync()  # a dashboard, which serves nothing
    live = serving.read(store, name="shop")
    assert (live.name, live.arms, live.segments) == ("shop", tuple(ARMS), ("", "news"))
    assert [live.status(each).threshold for each in ("", "news", "sport")] == [0.5, 0.2, 0.9]
    assert live.status().lower.tolist() == recommender.status().lower.tolist()
    before = totals_of(recommender)
    traffic(recommender, ledger, clock)
    assert_exact(ledger, clock, recommender)
    assert totals_of(live) == before
    with pytest.raises(dataclasses.FrozenInstanceError):
        live.arms = ()
    with pytest.raises(ValueError, match="no deployment named 'default'"):
        serving.read(store)
