"""The stated costs of a served router, and what becomes of them and its sums when a store fails."""

import math
import shutil

import pandas as pd
import pytest

import satcore as sc
from satcore import serving
from satcore.serving._ledger import arm_lists, rows
from support_serving import (
    COSTS,
    WINDOW,
    Fleet,
    both_routers,
    keys_of,
    mean_cost,
    router,
    shared_stores,
    spoil,
    sync_twice,
    worker,
)


def costs_of(reader):
    status = reader.status()
    return dict(zip(status.arms, status.costs.round(6).tolist(), strict=True))


def release(store, clock, costs=COSTS, features=None):
    recommender = worker(store, clock, router(features, costs), missing="ignore")
    recommender.sync()
    return recommender


@both_routers
def test_a_new_price_moves_every_workers_traffic(clock, features):
    fleet = Fleet(None, clock, router(features))
    assert fleet.serve(200, 8)[1]["large"] < 400
    fleet.first.set_costs({"medium": 50})
    sync_twice(*fleet.workers)
    quality, arms = fleet.serve(200, 6)
    assert costs_of(fleet.workers[1]) == {**COSTS, "medium": 50}
    assert quality > 0.78
    assert arms["medium"] < 100 < arms["large"]


@pytest.mark.parametrize("bills", ["none", "in time", "late", "half"])
def test_a_decision_costs_what_was_stated_when_it_was_made(clock, bills):
    fleet = Fleet(None, clock, router(costs={"a": 10}))
    first, other = fleet.workers
    for i in range(100):
        ticket = first.decide().ticket
        if bills != "none" and (bills != "half" or i % 2):
            (other if bills == "late" else first).record(ticket, {"cost": 10})
    clock.time += 1
    first.set_costs({"a": 2})
    first.sync()
    for _ in range(100):
        first.decide()
    clock.time += WINDOW
    sync_twice(first, other)
    assert (first.status().mean_cost, costs_of(first)) == (pytest.approx(6), {"a": 2})


def test_the_open_decisions_of_a_removed_arm_are_not_free(clock):
    fleet = Fleet(None, clock, router(costs={"small": 3, "large": 3}), size=1)
    for _ in range(100):
        fleet.first.decide(among=["large"])
    fleet.first.remove_arms(["large"])
    fleet.serve(100, among=["small"])
    assert (fleet.first.status().requests, fleet.first.status().mean_cost) == (200, 3)


@both_routers
def test_recorded_costs_outweigh_stated_ones(clock, features):
    fleet, bills = Fleet(None, clock, router(features), size=1), {**COSTS, "medium": 60}
    fleet.serve(100, 8, values=lambda arm: {"cost": bills[arm]})
    assert costs_of(fleet.first) == pytest.approx(bills, rel=0.15)
    assert fleet.first.status().mix[1] < 0.1


@both_routers
@pytest.mark.parametrize("given", [dict, pd.Series])
def test_arms_come_with_their_costs(clock, features, given):
    first, other = (release(None, clock, features=features) for _ in range(2))
    first.add_arms(given({"tiny": 0.5, "small": 99}))
    first.set_costs(given({"tiny": 0.25}))
    sync_twice(first, other)
    assert costs_of(other) == {**COSTS, "tiny": 0.25}
    other.set_arms(given({"huge": 70, "small": 2}))
    other.set_arms(["small", "huge"])
    sync_twice(other, first)
    assert costs_of(first) == {"small": 2, "huge": 70}
    first.remove_arms(["small"])
    first.add_arms({"small": 5})
    first.sync()
    assert costs_of(first) == {"huge": 70, "small": 5}


def test_a_release_changes_only_the_costs_that_it_changes(store, clock):
    old = release(store, clock)
    old.set_costs({"small": 2, "medium": 5})
    old.sync()
    assert costs_of(release(store, clock)) == {"small": 2, "medium": 5, "large": 20}
    new = release(store, clock, {**COSTS, "medium": 3, "huge": 50})
    sync_twice(old, release(store, clock), new)
    assert costs_of(old) == costs_of(new) == {"small": 2, "medium": 3, "large": 20, "huge": 50}
    assert {old.decide().arm for _ in range(200)} <= COSTS.keys()


def test_a_rollback_brings_its_costs_back_once_the_later_release_has_gone(clock):
    release(None, clock)
    release(None, clock, {**COSTS, "large": 9})
    again = release(None, clock)
    assert costs_of(again)["large"] == 9
    for _ in range(arm_lists.SILENT_SYNCS + 1):
        clock.time += 11
        again.decide()
        again.sync()
    assert costs_of(again) == COSTS


def test_a_router_can_follow_a_policy_without_costs(clock):
    Fleet(None, clock, sc.SatThompson(list(COSTS), 0.8)).serve(100)
    fleet = Fleet(None, clock)
    arms = fleet.serve(100)[1]
    assert costs_of(fleet.first) == COSTS
    assert fleet.first.status().mean_cost == pytest.approx(mean_cost(arms))


@pytest.mark.parametrize(
    ("call", "given", "error", "message"),
    [
        ("set_costs", {"small": 2, "large": -1}, ValueError, "the cost of 'large'"),
        ("set_costs", {"small": math.nan}, ValueError, "the cost of 'small'"),
        ("set_costs", {"small": None}, ValueError, "the cost of 'small' is missing"),
        ("set_costs", {"small": 2, "other": 1}, KeyError, "unknown arm 'other'"),
        ("set_costs", [1, 2, 3], TypeError, "must map each arm"),
        ("add_arms", ["other"], ValueError, "'other' needs its cost"),
        ("add_arms", {"other": -1}, ValueError, "the cost of 'other'"),
        ("set_arms", ["small", "other"], ValueError, "'other' needs its cost"),
        ("set_arms", {"small": math.inf}, ValueError, "the cost of 'small'"),
    ],
)
def test_bad_costs_change_nothing(clock, call, given, error, message):
    recommender = release(None, clock)
    with pytest.raises(error, match=message):
        getattr(recommender, call)(given)
    recommender.sync()
    assert costs_of(recommender) == COSTS


@both_routers
@pytest.mark.parametrize("is_founded_anew", [False, True])
@pytest.mark.parametrize("half_life", [None, 1e9])
def test_an_emptied_store_gets_back_the_promise_and_the_costs(
    clock, opened_stores, features, is_founded_anew, half_life
):
    policy, costs = router(features, threshold=0.7, budget=30), {**COSTS, "large": 15}
    fleet = Fleet(None, clock, policy, half_life=half_life)
    fleet.first.set_costs(costs)
    sync_twice(*fleet.workers)
    fleet.serve(100, 12)
    before = fleet.first.status()
    opened_stores[0].erase()
    new, added = Fleet(None, clock, policy, size=1, half_life=half_life), 10 * is_founded_anew
    if is_founded_anew:
        new.serve(added, among=["medium"])
    sync_twice(*fleet.workers, new.first)
    after = new.first.status()
    assert costs_of(new.first) == costs
    assert after.promise == before.promise == "kept"
    assert [after.counts.sum(), after.limits["cost"].count] == pytest.approx([1200 + added] * 2)
    assert after.mean_cost == pytest.approx(before.mean_cost, rel=0.02)
    assert after.mix == pytest.approx(before.mix, abs=0.15)


def test_a_store_that_is_behind_gets_back_the_later_costs(sqlite, tmp_path, clock):
    fleet = Fleet(sqlite, clock)
    fleet.serve(50)
    shutil.copy(tmp_path / "clicks.db", tmp_path / "snapshot")
    fleet.first.set_costs({"large": 15})
    fleet.serve(50, 2)
    before = fleet.first.status()
    shutil.copy(tmp_path / "snapshot", tmp_path / "clicks.db")
    sync_twice(*fleet.workers)
    after = serving.read(sqlite)
    assert costs_of(after) == {**COSTS, "large": 15}
    assert after.status().mean_cost == pytest.approx(before.mean_cost)
    assert after.status().counts.tolist() == before.counts.tolist()


@shared_stores
@both_routers
def test_a_copy_has_the_costs_and_the_values_that_wait(store, tmp_path, clock, satcore, features):
    fleet, backup = Fleet(store, clock, router(features)), f"sqlite:///{tmp_path}/backup.db"
    fleet.first.set_costs({"large": 15})
    fleet.first.sync()
    for _ in range(10):
        fleet.first.record(fleet.first.decide(**fleet.context()).ticket, {"cost": 7})
    fleet.first.sync()
    assert satcore("check", store)[0] == satcore("copy", store, backup)[0] == 0
    clock.time += WINDOW
    copied, original = (release(each, clock, features=features) for each in (backup, store))
    assert copied.status().mean_cost == pytest.approx(7)
    assert costs_of(copied) == costs_of(original)


@both_routers
@pytest.mark.parametrize("table", [rows.EARLIEST, rows.OPEN, rows.JOURNAL])
def test_damage_is_found_and_mended(sqlite, clock, opened_stores, satcore, features, table):
    fleet = Fleet(sqlite, clock, router(features), size=1)
    fleet.serve(100, 2)
    for _ in range(10):
        fleet.first.record(fleet.first.decide(**fleet.context()).ticket, {"cost": 7})
    fleet.first.sync()
    fleet.first.close()
    spoil(opened_stores[0], table, max(keys_of(opened_stores[0], table), key=len))
    assert satcore("check", sqlite)[0] == 1
    satcore("check", sqlite, "--repair", "--yes")
    assert satcore("check", sqlite)[0] == 0
    again = Fleet(sqlite, clock, router(features), size=1)
    assert again.serve(200, 4)[0] > 0.78
    assert again.first.status().open_decisions == 0
