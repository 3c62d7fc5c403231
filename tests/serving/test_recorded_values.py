"""`missing`, `record`, and the limits of a served SatThompson."""

import math
import random
from collections import Counter

import pytest

import satcore as sc
from satcore.serving._ledger import rows
from support import assert_drawn_from
from support_serving import (
    ARMS,
    COSTS,
    TASKS,
    WINDOW,
    Fleet,
    both_routers,
    keys_of,
    router,
    sync_twice,
    totals_of,
    worker,
)

POLICIES = {
    "plain": lambda: sc.SatThompson(["a"], 0.5),
    "contextual": lambda: sc.ContextualSatThompson(["a"], 0.5, features=TASKS),
    "router": lambda: router(costs={"a": 1}),
    "contextual router": lambda: router(TASKS, {"a": 1}),
}


def close_windows(clock, *workers):
    sync_twice(*workers)
    clock.time += WINDOW
    sync_twice(*workers)


@pytest.mark.parametrize("kind", POLICIES)
@pytest.mark.parametrize("missing", ["ignore", "zero"])
@pytest.mark.parametrize("half_life", [None, 1e9])
def test_a_missing_reward_counts_as_told_and_a_late_one_once(clock, kind, missing, half_life):
    options = {"missing": missing, "half_life": half_life}
    first, slow, slower = (worker(None, clock, POLICIES[kind](), **options) for _ in range(3))
    context = {"context": {"task": "easy"}} if "contextual" in kind else {}
    tickets = [first.decide(**context).ticket for _ in range(200)]
    random.Random(0).shuffle(tickets)  # or the rewards would show a change

    def assert_counted(graded, total):
        count, status = graded if missing == "ignore" else 200, first.status()
        assert totals_of(first) == {"a": (count, total)}
        assert (status.requests, status.open_decisions) == (pytest.approx(200), 0)
        assert [status.served_count, *status.counts] == pytest.approx([count] * 2)
        assert [status.served_mean, *status.means] == pytest.approx([total / count] * 2)
        if context:
            assert first.learned_policy().counts == pytest.approx([count])

    for ticket in tickets[:10]:
        slower.reward(ticket, 0)  # These are the earliest, and arrive last.
    clock.time += 1
    for i, ticket in enumerate(tickets[:100]):
        (slow if i % 2 else first).reward(ticket, i % 4 < 3)
    close_windows(clock, first)
    assert_counted(50, 50)
    sync_twice(slow, first)
    assert_counted(100, 75)
    sync_twice(slower, first)
    assert_counted(100, 67)


@pytest.mark.parametrize("kind", ["contextual", "contextual router"])
@pytest.mark.parametrize("missing", ["ignore", "zero"])
def test_a_late_reward_teaches_its_context(clock, kind, missing):
    first, slow = (worker(None, clock, POLICIES[kind](), missing=missing) for _ in range(2))
    for i in range(2000):
        slow.reward(first.decide(context={"task": ("easy", "hard")[i % 2]}).ticket, 1 - i % 2)
    close_windows(clock, first)
    sync_twice(slow, first)
    easy, hard = (first.learned_policy().predict({"task": task}) for task in ("easy", "hard"))
    assert easy["a"].mean > 0.8 > 0.2 > hard["a"].mean


def test_a_grade_that_is_too_late_for_its_context_still_counts(clock):
    fleet = Fleet(None, clock, POLICIES["contextual router"]())
    first, slow = fleet.workers
    for i in range(200):
        (slow if i % 2 else first).reward(first.decide(**fleet.context()).ticket, i % 2)
    for _ in range(3):
        first.decide(**fleet.context())
        close_windows(clock, first)
    assert not keys_of(first._syncer.ledger.store, rows.LEARNED)[2:]
    sync_twice(slow, first)
    assert (first.status().counts.tolist(), first.status().means.tolist()) == ([200], [0.5])


@both_routers
def test_a_router_learns_from_grades_that_all_come_late(clock, features):
    fleet = Fleet(None, clock, router(features))
    first, grader = fleet.workers
    for quality in [0.9] * 3 + [0.2] * 3:
        for _ in range(200):
            ticket = first.decide(among=["small"], **fleet.context()).ticket
            grader.reward(ticket, fleet.rng.random() < quality)
        close_windows(clock, first)
        sync_twice(grader, first)
    assert first.status().last_change.arm == "small"
    assert first.status().means[0] == pytest.approx(0.2, abs=0.07)


def test_the_store_refuses_a_worker_with_another_missing(clock):
    Fleet(None, clock).serve(5)
    with pytest.raises(sc.StateError, match="its missing is 'ignore', not 'zero'"):
        worker(None, clock, router(), missing="zero").sync()


@pytest.mark.parametrize("is_late", [False, True])
def test_each_metric_counts_once_with_its_earliest_value(store, clock, is_late):
    fleet = Fleet(store, clock, router(costs={"a": 1}, limits={"slow": sc.AtMost(0.9)}))
    first, other = fleet.workers
    tickets = [first.decide().ticket for _ in range(10)]
    for ticket in tickets:
        assert other.record(ticket, {"cost": 3, "slow": 0.5}) == "accepted"
    clock.time += 1
    for ticket in tickets[:5] * 2:
        first.record(ticket, {"slow": 1})
        first.record(ticket, {"cost": 100})
    close_windows(clock, first, *[other] * (not is_late))
    assert first.record(tickets[0], {"cost": 1}) == "expired"
    assert first.record("forged", {"cost": 1}) == "invalid"
    sync_twice(other, first)
    status = first.status()
    assert (status.mean_cost, status.served_count) == (pytest.approx(3), 0)
    assert (status.limits["slow"].count, status.limits["slow"].mean) == (10, 0.5)
    assert status.limits["slow"].means.tolist() == [0.5]


@pytest.mark.parametrize("make", [sc.SatThompson, sc.Cheapest])
@pytest.mark.parametrize("missing", ["ignore", "zero"])
@pytest.mark.parametrize("own", ["ignore", "zero", None])
def test_a_limit_follows_the_recommenders_missing_unless_it_has_its_own(clock, make, missing, own):
    policy = make({"a": 1}, 0.5, limits={"slow": sc.AtMost(0.5, missing=own)})
    first, slow = (worker(None, clock, policy, missing=missing) for _ in range(2))
    for i, ticket in enumerate([first.decide().ticket for _ in range(20)][:4]):
        (slow if i % 2 else first).record(ticket, {"slow": 1})
    close_windows(clock, first)
    sync_twice(slow, first)
    limit = first.status().limits["slow"]
    assert (limit.count, limit.mean) == ((4, 1) if (own or missing) == "ignore" else (20, 0.2))


def test_values_do_not_add_to_a_reward_whose_events_add_up(clock):
    limits = {"wait": sc.AtMost(5, family="revenue")}
    recommender = worker(None, clock, sc.SatThompson(1, 9, family="revenue", limits=limits))
    ticket = recommender.decide().ticket
    for event in "ab":
        recommender.reward(ticket, 10, event=event)
        recommender.record(ticket, {"wait": 3})
    close_windows(clock, recommender)
    assert (totals_of(recommender), recommender.status().limits["wait"].mean) == ({0: (1, 20)}, 3)


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        ({"cost": 1, "fast": 1}, ValueError, "'fast' is unknown: the metrics are 'slow', 'cost'"),
        ({"reward": 1}, ValueError, "'reward' is unknown"),
        ({"slow": 1, "cost": -1}, ValueError, "'cost' must lie in"),
        ({"cost": 1, "slow": 2}, ValueError, r"'slow' must lie in \[0, 1\]"),
        ({"cost": math.nan}, ValueError, "'cost' must lie in"),
        ({"cost": None}, TypeError, "number"),
        (0.5, TypeError, "must map metrics' names"),
    ],
)
def test_bad_values_change_nothing(clock, values, error, message):
    recommender = Fleet(None, clock, router(limits={"slow": sc.AtMost(0.5)}), size=1).first
    with pytest.raises(error, match=message):
        recommender.record(recommender.decide().ticket, values)
    assert recommender.health().queued_rewards == 0


def test_a_policy_without_limits_has_nothing_to_record(clock):
    recommender = worker(None, clock)
    with pytest.raises(ValueError, match="no limits were given"):
        recommender.record(recommender.decide().ticket, {"cost": 1})
    with pytest.raises(TypeError, match="SatThompson has no costs"):
        recommender.set_costs(dict.fromkeys(ARMS, 1))


def limited(store, clock, slow, rounds=8, **options):
    """Serves a SatThompson whose arms are slow that often."""
    policy = sc.SatThompson(list(COSTS), 0.5, limits={"slow": sc.AtMost(0.2)})
    fleet = Fleet(store, clock, policy, missing="zero", **options)
    fleet.serve(100, rounds, values=lambda arm: {"slow": fleet.rng.random() < slow[arm]})
    return fleet


@pytest.mark.parametrize("half_life", [None, 100 * WINDOW])
def test_satthompson_serves_the_good_enough_arm_that_keeps_the_limit(clock, half_life):
    slow = {"small": 0.05, "medium": 0.7, "large": 0.9}
    fleet = limited(None, clock, slow, half_life=half_life)
    assert fleet.serve(100, 4, values=lambda arm: {"slow": slow[arm]})[1]["small"] > 380
    status = fleet.first.status()
    assert (status.leader, status.promise) == ("small", None)
    assert status.limits["slow"].means == pytest.approx([*slow.values()], abs=0.2)


def test_arms_that_break_a_limit_come_last_with_true_propensities(clock):
    slow = {"small": 0, "medium": 0.6, "large": 1}
    recommender = limited(None, clock, slow, explore=0.5, position_weights=None).first
    assert [each.arm for each in recommender.slate(3)] == list(COSTS)
    decision = recommender.decide(exclude=["small"])
    assert (decision.arm, decision.propensity) == ("medium", 1)
    assert recommender.decide(among=["large"], user="u").arm == "large"
    recommender.add_arms(["new"])
    recommender.sync()
    for users in (None, range(2000)):
        decisions = [recommender.decide(user=user) for user in users or [None] * 2000]
        chances = {each.arm: each.propensity for each in decisions}
        assert chances.keys() == {"small", "new"}
        assert_drawn_from([each.arm for each in decisions], chances)


def test_if_every_arm_breaks_a_limit_the_least_bad_is_served(clock):
    fleet = limited(None, clock, {"small": 0.5, "medium": 1, "large": 1})
    status = fleet.first.status()
    assert (status.state, status.limits["slow"].state) == ("unreachable", "unreachable")
    assert Counter(each.arm for each in fleet.decisions[-300:])["small"] > 250


def test_a_trained_policy_brings_what_it_knows_of_its_limits(outage, clock):
    policy = sc.SatThompson(["loud", "calm"], 0.03, limits={"bounce": sc.AtMost(0.4)})
    policy.update_totals(["loud", "calm"], [1000, 1000], [90, 50])
    for _ in range(100):
        policy.record("loud", {"bounce": 1})
    with outage():
        recommender = worker(outage.url, clock, policy)
        assert {recommender.decide().arm for _ in range(50)} == {"calm"}
    recommender.sync()
    assert {recommender.decide().arm for _ in range(50)} == {"calm"}


def test_a_release_can_add_a_limit(clock):
    old = Fleet(None, clock, sc.SatThompson(list(COSTS), 0.5), missing="zero")
    old.serve(100)
    new = limited(None, clock, {"small": 0, "medium": 1, "large": 1}, rounds=3)
    sync_twice(*old.workers)
    assert new.first.status().limits["slow"].count == 300
    assert old.first.status().served_count == new.first.status().served_count == 400
