"""What running tests learn, show and prove."""

import json
import random
from collections import Counter

import numpy as np
import pytest

import satcore as sc
from satcore.serving._attention import misses_threshold
from support import assert_drawn_from, sale
from support_serving import WINDOW, experiments, shared_stores, sync_twice, upworthy_tests, worker


def serve(tests, clock, reward_of, views, id="t"):
    """One window of traffic. Gives the views of each arm."""
    decisions = [tests.decide(id) for _ in range(views)]
    for decision in decisions:
        if reward := reward_of(decision.arm):
            tests.reward(decision.ticket, reward)
    clock.time += WINDOW
    tests.sync()
    return Counter(decision.arm for decision in decisions)


def clicks_at(rng, rates):
    return lambda arm: rng.random() < rates[arm]


@pytest.mark.parametrize("holdout", [0, 0.2])
def test_traffic_moves_to_the_better_arm_with_true_propensities(holdout, clock):
    tests, rng = experiments(None, clock, holdout=holdout), random.Random(0)
    tests.open("t", ["old", "b", "c"])
    for _ in range(30):
        serve(tests, clock, clicks_at(rng, {"old": 0.05, "b": 0.12, "c": 0.04}), 400)
    decisions = [tests.decide("t") for _ in range(20_000)]
    shares = {decision.arm: decision.propensity for decision in decisions}
    assert_drawn_from([decision.arm for decision in decisions], shares)
    spread = 0.01 / 3 * (1 - holdout)
    assert shares == pytest.approx(
        {"old": holdout + spread, "b": 1 - holdout - 2 * spread, "c": spread}
    )
    found = tests.verdict("t")
    assert (found.leader, found.done) == ("b", True)
    assert found.lift_interval[0] < 0.12 / 0.05 - 1 < found.lift_interval[1]
    assert found.beats_control or not holdout


def test_each_test_may_have_a_threshold_of_its_own(clock):
    first, second = experiments(None, clock), experiments(None, clock)
    first.open("own", ["a", "b"], threshold=sc.WithinBest(0.3))
    first.open("above", ["a", "b"], threshold=sc.AboveControl(0.1))
    first.open("fixed", ["a", "b"], threshold=0.02)
    sync_twice(first, second)
    assert [second.verdict(id).slack for id in ("own", "above")] == [0.3, 0.1]
    assert second.status("above").threshold_rule.margin == 0.1
    assert second.status("fixed").threshold == 0.02


def test_a_fade_that_misleads_raw_totals_does_not_mislead_the_verdict(clock):
    """The arms are equal, but the control has most of its traffic after the rates have fallen."""
    early, late = experiments(None, clock), experiments(None, clock, holdout=0.9, seed=1)
    rng = random.Random(0)
    for tests, rate in ((early, 0.2), (late, 0.03)):
        tests.open("t", ["old", "new"])
        for _ in range(20):
            serve(tests, clock, clicks_at(rng, {"old": rate, "new": rate}), 1500)
            assert not tests.verdict("t").beats_control
    found = late.verdict("t")
    assert sc.verdict(late.totals("t")).beats_control
    assert found.means["new"] == pytest.approx(found.means["old"], rel=0.15)


def test_the_verdict_does_not_depend_on_when_a_click_is_synced(clock):
    """A click that is synced after its decision has closed corrects what was counted."""

    def verdict(name, clicks_first):
        shower, clicked_on = (experiments(None, clock, name=name) for _ in range(2))
        shower.open("t", ["old", "new"])
        for i in range(400):
            decision = shower.decide("t")
            if i % (9 if decision.arm == "old" else 3) == 0:
                clicked_on.reward(decision.ticket)
        sync_twice(shower, *([clicked_on] if clicks_first else []))
        clock.time += WINDOW
        sync_twice(shower, clicked_on)
        return shower.verdict("t")

    timely, late = verdict("timely", True), verdict("late", False)
    assert late.lift_interval == pytest.approx(timely.lift_interval)
    assert late.means == pytest.approx(timely.means, rel=0.05)


def test_a_half_life_lets_a_test_change_its_mind(clock):
    tests, rng = experiments(None, clock, half_life=4 * WINDOW, explore=0.1), random.Random(0)
    tests.open("t", ["a", "b"])
    for rates in ({"a": 0.3, "b": 0.1}, {"a": 0.1, "b": 0.3}):
        views = [serve(tests, clock, clicks_at(rng, rates), 300) for _ in range(20)]
        assert views[-1][max(rates, key=rates.get)] > 250


def test_a_cap_keeps_one_order_from_deciding_a_test(clock):
    leaders = {}
    for cap in (None, 200):
        tests = experiments(None, clock, family="revenue", reward_cap=cap, name=str(cap))
        rng, huge = random.Random(0), [1e6]

        def reward_of(arm, rng=rng, huge=huge):
            return huge.pop() if arm == "a" and huge else sale(rng, {"a": 0.02, "b": 0.06}[arm])

        tests.open("t", ["a", "b"])
        serve(tests, clock, reward_of, 6000)
        leaders[cap] = tests.verdict("t").leader
        assert tests.totals("t").sums[0] > 1e6
    assert leaders == {None: "a", 200: "b"}


@shared_stores
def test_the_status_command_gives_each_verdict(store, clock, satcore):
    with experiments(store, clock) as tests:
        tests.open("\x1b[2J", ["old", "[red]"])
        tests.open("empty", ["a", "b"])
        serve(tests, clock, lambda arm: arm == "[red]", 200, "\x1b[2J")
    code, out, err = satcore("status", store)
    assert (code, err, "\x1b" in out) == (0, "", False)
    assert "on 2 tests" in out
    assert '"[red]" leads, with a rate of ' in out
    assert "Test 'empty': There is no verdict yet" in out
    shown = json.loads(satcore("status", store, "--json")[1])["segments"]
    assert [each["verdict"]["leader"] for each in shown] == ["[red]", None]


@pytest.mark.parametrize("store", ["redis"], indirect=True)
def test_a_day_of_fading_headline_tests_on_three_workers(store, clock):
    """400 tests open through the day. Each runs for four hours, as its rates fall by half."""
    period, life, views = 1800, 8, 150
    truths = [each for each in upworthy_tests() if 3 <= len(each) <= 6][:400]
    workers = [experiments(store, clock, window=300, seed=seed) for seed in range(3)]
    rng, clicks, earned, even = np.random.default_rng(0), Counter(), 0, 0
    for step in range(48):
        for number in range(max(step - life + 1, 0) * 10, min(step + 1, 40) * 10):
            id, rates, level = str(number), truths[number], 0.5 ** ((step - number // 10) / life)
            for view, luck in enumerate(rng.random(views).tolist()):
                tests = workers[view % 3]
                tests.open(id, list(rates), expires=life * period)
                decision = tests.decide(id, user=f"{step}:{view}")
                earned += level * rates[decision.arm]
                if luck < level * rates[decision.arm]:
                    clicks[id] += workers[rng.integers(3)].reward(decision.ticket) == "accepted"
            even += level * views * np.mean(list(rates.values()))
        clock.time += period
        sync_twice(*workers)

    assert len(workers[0].ids) == 400
    assert earned > 1.02 * even
    for id in workers[0].ids:
        found, totals = workers[1].verdict(id), workers[2].totals(id)
        assert (totals.counts.sum(), totals.sums.sum()) == (life * views, clicks[id])
        assert {tests.decide(id).arm for tests in workers} == {found.shipped}
        assert str(found).startswith(f'The test has ended with "{found.shipped}".')
        assert ("leads, with a rate of" if clicks[id] else "no click") in str(found)


def test_an_arm_called_control_is_the_control_and_harm_is_said(clock):
    tests, rng = experiments(None, clock, explore=0.5), random.Random(0)
    for _ in range(3):
        tests.open("t", ["new", "Control"])
        serve(tests, clock, clicks_at(rng, {"new": 0.05, "Control": 0.3}), 500)
    found = tests.verdict("t")
    assert (found.control, found.comparisons["new"].outcome) == ("Control", "worse")
    with pytest.raises(TypeError, match="a set has no order"):
        tests.open("other", {"a", "b"})


@pytest.mark.parametrize("family", ["bernoulli", "revenue"])
@pytest.mark.parametrize("threshold", [sc.WithinBest(0.1), sc.AboveControl(0.05)])
def test_where_lower_is_better_the_least_harmful_arm_gets_the_traffic_and_ships(
    threshold, family, clock
):
    tests = experiments(None, clock, threshold, family=family, lower_is_better=True, holdout=0.2)
    rng, rates = random.Random(0), {"old": 0.1, "safer": 0.05, "worse": 0.2}
    size = 1 if family == "bernoulli" else 30
    tests.open("t", list(rates), expires=40 * WINDOW)
    for _ in range(30):
        views = serve(tests, clock, lambda arm: size * (rng.random() < rates[arm]), 600)
    found = tests.verdict("t")
    assert views["safer"] > 430
    assert (found.leader, found.beats_control, found.lower_is_better) == ("safer", True, True)
    assert found.lift == pytest.approx(-0.5, abs=0.15)
    assert tests.status("t").leader == "safer"
    clock.time += 10 * WINDOW
    assert tests.decide("t").arm == "safer"


@shared_stores
def test_a_served_rise_in_harm_is_found_and_reported(store, clock, satcore):
    policy = sc.SatThompson(["a", "b"], 0.1, lower_is_better=True)
    recommender, rng = worker(store, clock, policy), random.Random(0)
    for rates in [{"a": 0.02, "b": 0.3}] * 10 + [{"a": 0.6, "b": 0.3}] * 25:
        views = serve(recommender, clock, clicks_at(rng, rates), 300, "")
    status = recommender.status()
    assert (status.last_change.arm, status.leader, status.state) == ("a", "b", "unreachable")
    assert views["b"] > 280
    assert misses_threshold(status, lower_is_better=True)
    assert not misses_threshold(status, lower_is_better=False)
    assert "lower is better" in satcore("status", store)[1]
    with pytest.raises(sc.StateError, match="its lower_is_better is True, not False"):
        worker(store, clock, sc.SatThompson(["a", "b"], 0.1)).sync()
