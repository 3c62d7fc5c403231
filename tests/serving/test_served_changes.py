"""detect_changes in the ledger: all workers forget alike, and the totals stay whole."""

import json
import random

import numpy as np
import pytest

import satcore as sc
from satcore import serving
from satcore.serving._ledger import checkpoint
from support import sale
from support_serving import (
    ARMS,
    WINDOW,
    assert_exact,
    experiments,
    shared_stores,
    sync_twice,
    worker,
)

BEFORE = {"a": 0.8, "b": 0.3, "c": 0.1, "d": 0.2}
AFTER = {"a": 0.1, "b": 0.3, "c": 0.8, "d": 0.2}


def watching(**options):
    return sc.SatThompson(ARMS, 0.5, **options)


def serve(workers, clock, rates, windows, *segment, ledger=None, size=100, pay=None):
    """Gives the arms of the last window."""
    rng = random.Random(clock.time)
    for _ in range(windows):
        shown = []
        for each in workers:
            for _ in range(size):
                clock.time += 0.001
                decision = each.decide(*segment)
                shown.append(decision.arm)
                chance = rates[decision.arm]
                reward = pay(rng, chance) if pay else float(rng.random() < chance)
                rng.choice(workers).reward(decision.ticket, reward)
                if ledger:
                    ledger.rewarded(ledger.decided(decision).ticket, clock.time, reward)
        sync_twice(*workers)
        clock.time += WINDOW
        sync_twice(*workers)
    return shown


@pytest.mark.parametrize("policy", [watching(), sc.SatGittins(ARMS, 0.5)], ids=repr)
def test_a_fleet_leaves_a_fallen_arm_and_keeps_its_totals(
    store, clock, ledger, policy, monkeypatch
):
    monkeypatch.setattr(checkpoint, "LEAST_JOURNAL_BYTES", 0)
    fleet = [worker(store, clock, policy, seed=seed) for seed in range(2)]
    assert serve(fleet, clock, BEFORE, 12, ledger=ledger).count("a") > 180
    fell_at = clock.time
    assert serve(fleet, clock, AFTER, 5, ledger=ledger).count("c") > 180
    fleet.append(worker(store, clock, policy))
    assert_exact(ledger, clock, *fleet)
    first, *others = (each.status() for each in fleet)
    assert first.last_change.arm == "a"
    assert fell_at < first.last_change.at < fell_at + 2 * WINDOW
    assert first.counts[0] < 300 < 2000 < fleet[0].totals().counts[0]
    for other in others:
        assert (other.counts.tolist(), other.last_change) == (
            first.counts.tolist(),
            first.last_change,
        )


def test_a_default_recommender_drops_an_arm_that_has_died(clock):
    recommender = serving.Recommender(sc.SatThompson(ARMS, 0.5), window=WINDOW, clock=clock, seed=0)
    assert serve([recommender], clock, BEFORE, 20).count("a") > 90
    assert serve([recommender], clock, AFTER | {"a": 0}, 6).count("c") > 90
    assert recommender.status().leader == "c"


@pytest.mark.parametrize("family", ["bernoulli", "gaussian", "revenue"])
def test_the_ledger_forgets_what_a_bare_policy_does(clock, family):
    bare = watching(family=family, scale=0.5)
    recommender, rng = (
        worker(None, clock, watching(family=family, scale=0.5), explore=0.3),
        random.Random(0),
    )
    for step in range(6000):
        clock.time += 1
        decision = recommender.decide()
        reward = float(rng.random() < (AFTER if step // 1500 % 2 else BEFORE)[decision.arm])
        recommender.reward(decision.ticket, reward)
        bare.update(decision.arm, reward)
        if rng.random() < 0.02:
            recommender.sync()
    clock.time += WINDOW
    served, expected = (recommender.sync() and recommender.status()), bare.status()
    assert served.last_change.number == expected.last_change.number >= 3
    assert served.counts == pytest.approx(expected.counts)
    assert served.means == pytest.approx(expected.means)


def test_with_a_half_life_the_forgotten_rewards_decay_too(clock):
    recommender = worker(None, clock, watching(), half_life=20 * WINDOW)
    serve([recommender], clock, BEFORE, 30)
    assert serve([recommender], clock, AFTER, 6).count("c") > 90
    status = recommender.status()
    assert 1 < status.counts[0] < 150
    assert status.means[0] < 0.3
    clock.time += 20 * WINDOW
    recommender.sync()
    assert recommender.status().counts == pytest.approx(status.counts / 2)


def test_the_recent_mean_shows_a_fall_that_the_whole_mean_hides(clock):
    recommender = worker(None, clock, sc.SatGittins(ARMS, 0.1))
    serve([recommender], clock, dict.fromkeys(ARMS, 0.8), 4, size=5000)
    serve([recommender], clock, dict.fromkeys(ARMS, 0.3), 2, size=4000)
    status = recommender.status()
    assert status.recent_count == 8000
    assert 0.27 < status.recent_interval[0] < 0.3 < status.recent_interval[1] < 0.33
    assert status.served_interval[0] > 0.6
    assert status.last_change is None  # the arm is still good enough


@shared_stores
def test_a_running_deployment_can_turn_it_on_and_off(store, clock, ledger, monkeypatch):
    monkeypatch.setattr(checkpoint, "LEAST_JOURNAL_BYTES", 6000)
    plain = worker(store, clock, watching(detect_changes=False))
    serve([plain], clock, BEFORE, 20, ledger=ledger)
    assert np.isnan(plain.status().recent_mean)
    detecting = worker(store, clock, watching())
    serve([plain, detecting], clock, BEFORE, 2, ledger=ledger)
    assert serve([detecting], clock, AFTER, 6, ledger=ledger).count("c") > 90
    assert serving.read(store).status().last_change.arm == "a"
    assert_exact(
        ledger, clock, plain, detecting, worker(store, clock, watching(detect_changes=False))
    )
    assert plain.status().counts.tolist() == plain.totals().counts.tolist()


def test_rewards_that_are_synced_late_undo_a_false_fall(clock):
    deciding, lagging = worker(None, clock, watching()), worker(None, clock, watching())
    serve([deciding], clock, BEFORE, 10)
    for _ in range(200):
        lagging.reward(deciding.decide(among=["a"]).ticket)
    clock.time += WINDOW
    deciding.sync()
    assert deciding.status().means[0] == 0
    sync_twice(lagging, deciding)
    assert deciding.status().means[0] == 1


@pytest.mark.parametrize("threshold", [sc.WithinBest(0.1), 0.5], ids=repr)
@pytest.mark.parametrize(
    "options", [{}, {"half_life": 100 * WINDOW}, {"family": "revenue"}], ids=str
)
def test_a_test_drops_and_does_not_ship_a_collapsed_leader(clock, threshold, options):
    pay = (lambda rng, chance: sale(rng, chance, 0.7)) if "family" in options else None
    tests = experiments(None, clock, threshold, **options)
    unwatched = experiments(None, clock, threshold, name="other", detect_changes=False, **options)
    for each in (tests, unwatched):
        each.open("story", ARMS)
        serve([each], clock, BEFORE, 20, "story", size=300, pay=pay)
        shown = serve([each], clock, {**BEFORE, "a": 0.02, "b": 0.6}, 5, "story", size=300, pay=pay)
        assert (shown.count("a") < 30) == (each is tests)
    assert tests.status("story").last_change is not None
    assert tests.totals("story").counts.sum() == 25 * 300
    assert tests.verdict("story").leader == tests.finish("story") == "b"


def test_the_status_command_tells_of_the_change(clock, tmp_path, satcore):
    store = f"sqlite:///{tmp_path}/clicks.db"
    recommender = worker(store, clock, watching())
    serve([recommender], clock, BEFORE, 6, size=2000)
    serve([recommender], clock, AFTER, 1)
    text = satcore("status", store, "--segment", "")[1]
    assert "Change 1 was found at 2023-11-14 22:" in text
    assert "the mean of 'a' went from 0." in text
    assert "Over the last 7,100 it is" in text
    (segment,) = json.loads(satcore("status", store, "--json")[1])["segments"]
    assert (segment["last_change"]["arm"], segment["recent_count"]) == ("a", 7100)
