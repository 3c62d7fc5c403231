"""A Recommender with a relative threshold, with revenue, and with `combine="sum"`."""

import math
import random

import pytest

import satcore as sc
from reference.bandits import DRAW
from reference.relative import RELATIVE
from reference.revenue import RevenueSatThompson
from satcore import serving
from support import sale, totals_of_rewards
from support_serving import ARMS, WINDOW, shared_stores, sync_twice, totals_of, worker

REWARDS = {"bernoulli": lambda rng, chance: float(rng.random() < chance), "revenue": sale}


@pytest.mark.parametrize(
    ("family", "threshold"),
    [
        *((family, sc.WithinBest(0.1)) for family in REWARDS),
        *((family, sc.AboveControl(0.05, "b")) for family in REWARDS),
        ("revenue", 9.0),
    ],
    ids=str,
)
def test_each_propensity_is_the_reference_rules(family, threshold, clock):
    rng, explore, kinds = random.Random(0), 0.1, set()
    for trial in range(12):
        chances = {arm: rng.uniform(0.1, 0.25) for arm in ARMS}
        totals = totals_of_rewards(
            {arm: [REWARDS[family](rng, chances[arm]) for _ in range(300)] for arm in ARMS}
        )
        policy = sc.SatThompson(ARMS, threshold, family=family)
        recommender = worker(None, clock, policy, explore=explore, name=str(trial))
        recommender.warm_start(totals, key="start")
        recommender.sync()
        fixed = isinstance(threshold, float)
        rule = (RevenueSatThompson if fixed else RELATIVE[family])(ARMS, threshold, family=family)
        thompson = sc.Thompson(ARMS, family=family)
        amounts = {"nonzero": totals.nonzero, "squares": totals.squares}
        for each in (rule, thompson):
            each.update_totals(
                ARMS, totals.counts, totals.sums, **(amounts if family == "revenue" else {})
            )
        for excluded in [[], [], ["a"], ["b"], ["c", "d"]] * 4:
            eligible = [arm for arm in ARMS if arm not in excluded]
            expected, error = rule.chances(eligible), 1e-9
            if expected == DRAW or (fixed and not rule.reaching(eligible, rule.m)):
                expected, error = thompson.probabilities(among=eligible), 0.03
            kinds.add(error)
            decision = recommender.decide(exclude=excluded)
            share = (1 - explore) * expected.get(decision.arm, 0) + explore / len(eligible)
            assert decision.propensity == pytest.approx(share, abs=error)
    assert len(kinds) == 2


@shared_stores
def test_a_stored_relative_threshold_reaches_every_reader(store, clock, satcore):
    first, second = worker(store, clock), worker(store, clock, thresholds={"n": sc.WithinBest(0.5)})
    first.set_threshold(sc.AboveControl(0.5, "b"), segment="sport")
    first.warm_start(serving.Totals(["b", "c"], [100, 100], [20, 60]), key="k", segment="sport")
    sync_twice(first, second)
    for reader in (second, serving.read(store)):
        status = reader.status("sport")
        assert status.threshold_rule == sc.AboveControl(0.5, "b")
        assert status.threshold == pytest.approx(0.3)
    assert math.isnan(second.status("n").threshold)
    assert "at threshold 0.3 (50% above 'b')" in satcore("status", store)[1]


def test_no_worker_can_remove_a_control(store, clock, caplog):
    first, second = worker(store, clock), worker(store, clock)
    sync_twice(first, second)
    first.set_threshold(sc.AboveControl(0, "b"))
    for removal in (lambda: first.remove_arms(["b"]), lambda: first.set_arms(["a", "c"])):
        with pytest.raises(ValueError, match="'b' is the control"):
            removal()
    with pytest.raises(ValueError, match="'z' is not one of the arms"):
        first.set_threshold(sc.AboveControl(0, "z"))
    second.remove_arms(["b"])  # it does not know yet
    sync_twice(first, second)
    assert "b" in second.arms
    assert "control" in caplog.text
    first.set_threshold(None)
    first.remove_arms(["b"])
    first.sync()
    assert first.arms == ("a", "c", "d")


def shop(store, clock, **options):
    return worker(store, clock, sc.SatThompson(ARMS, 0.4, family="revenue"), **options)


def test_each_event_counts_once_whenever_it_is_synced(store, clock):
    first, second, late = (shop(store, clock, combine="sum") for _ in range(3))
    one, two = first.decide(among=["a"]), first.decide(among=["a"])
    first.decide(among=["a"])
    for recommender in (first, second):
        recommender.reward(one.ticket, 20, event="order-1")
        recommender.reward(one.ticket, 5, event=17)
        clock.time += 1
    second.reward(one.ticket, 999, event="order-1")
    late.reward(one.ticket, 5, event="17")
    late.reward(one.ticket, 15, event="order-2")
    late.reward(two.ticket, 10, event="order-3")
    clock.time += WINDOW
    assert second.reward(one.ticket, 7, event="order-4") == "expired"
    sync_twice(second, first)
    assert totals_of(first) == {"a": (3, 25)}
    sync_twice(late, first)
    totals = first.totals()
    assert (totals.sums[0], totals.nonzero[0], totals.squares[0]) == (50, 2, 40**2 + 10**2)


def test_with_combine_first_only_the_first_reward_counts(clock):
    recommender = shop(None, clock, combine="first")
    decision = recommender.decide()
    for value in (20, 5):
        recommender.reward(decision.ticket, value)
    clock.time += WINDOW
    recommender.sync()
    assert totals_of(recommender) == {decision.arm: (1, 20)}


@pytest.mark.parametrize(
    ("value", "event", "error", "message"),
    [
        (5, None, ValueError, "needs an event"),
        (5, "", ValueError, "needs an event"),
        (5, 1.5, TypeError, "event"),
        (-5, "refund", ValueError, "0 or more"),
    ],
)
def test_a_bad_reward_is_not_queued(value, event, error, message, clock):
    recommender = shop(None, clock, combine="sum")
    with pytest.raises(error, match=message):
        recommender.reward(recommender.decide().ticket, value, event=event)
    assert recommender.health().queued_rewards == 0


def test_a_store_refuses_another_way_to_count(store, clock):
    shop(store, clock, combine="sum").sync()
    first = shop(store, clock, combine="first")
    for other, cause in ((first, "combine"), (worker(store, clock), "family")):
        with pytest.raises(sc.StateError, match=cause):
            other.sync()


@pytest.mark.parametrize("arms", [5, 200])
@pytest.mark.parametrize("half_life", [None, 20 * WINDOW])
def test_a_shop_finds_its_best_arm_in_any_unit(arms, half_life, clock):
    def choices(unit):
        policy = sc.SatThompson(arms, sc.WithinBest(0.1), family="revenue")
        recommender = worker(None, clock, policy, half_life=half_life, name=str(unit))
        rng = random.Random(0)
        for _ in range(25):
            decisions = [recommender.decide() for _ in range(600)]
            for each in decisions:
                recommender.reward(each.ticket, unit * sale(rng, 0.4 if each.arm == 3 else 0.02))
            clock.time += WINDOW
            recommender.sync()
        return [each.arm for each in decisions]

    found = choices(1)
    assert found.count(3) > 500
    assert choices(1024) == found
