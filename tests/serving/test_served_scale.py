"""A served status widens its intervals if the rewards contradict the policy's scale."""

import json

import numpy as np
import pytest

import satcore as sc
from satcore import serving
from satcore._core.serving.tickets import key_of
from satcore.serving import Totals
from satcore.serving._columns import RESIDUALS
from satcore.serving._settings import Settings
from support_serving import WINDOW, experiments, sync_twice, worker


def gaussian(threshold=50, **options):
    return sc.SatThompson(["a", "b"], threshold, family="gaussian", **options)


def serve(recommender, clock, rewards, arm="a", batch=50):
    for start in range(0, len(rewards), batch):
        for reward in rewards[start : start + batch]:
            recommender.reward(recommender.decide(among=[arm]).ticket, reward)
        clock.time += WINDOW
        recommender.sync()


def normal(mean, deviation, size, seed=0):
    return np.random.default_rng(seed).normal(mean, deviation, size)


def scale_of(status):
    """The scale behind the interval of the arm "a"."""
    count, risk = status.counts[0], 0.05 / len(status.arms)
    radius = np.sqrt((count + 1) * (np.log(count + 1) - 2 * np.log(risk))) / count
    return (status.upper[0] - status.means[0]) / radius


def residuals_of(recommender):
    replica = recommender._syncer.ledger.replica
    rows = replica.segments[key_of("")].rows()[1]
    return rows[:, replica.layout.places(RESIDUALS)].sum(axis=0)


@pytest.mark.parametrize("half_life", [None, 10 * WINDOW])
@pytest.mark.parametrize("policy", [gaussian(), sc.UCB1(["a", "b"]), sc.SatUCB(["a", "b"], 50)])
def test_every_interval_allows_for_the_spread(policy, half_life, sqlite, clock, satcore):
    recommender = worker(sqlite, clock, policy, half_life=half_life)
    serve(recommender, clock, normal(48, 30, 400))
    for status in (recommender.status(), serving.read(sqlite).status()):
        assert 27 < scale_of(status) < 70
        assert status.state != "unreachable"
        for lower, upper in (status.served_interval, status.recent_interval):
            assert lower < 45 < 51 < upper
    (shown,) = json.loads(satcore("status", sqlite, "--json")[1])["segments"]
    assert shown["attention"] not in ("unreachable", "below threshold")
    serving.metrics(recommender)
    counts = recommender._syncer.census.counts
    assert (counts.below_threshold, counts.statuses[""].upper[0]) == (0, status.upper[0])


@pytest.mark.parametrize("batch", [1, 7, 1000])
@pytest.mark.parametrize("mean", [5, 1e9])
def test_the_residuals_are_the_deviations_from_each_arms_mean(mean, batch, clock):
    recommender = worker(None, clock, gaussian(detect_changes=False))
    first, second = normal(mean, 3, 40), normal(-mean, 3, 20, seed=1)
    serve(recommender, clock, first, "a", batch)
    serve(recommender, clock, second, "b", batch)
    expected = 58, 40 * first.var() + 20 * second.var()
    assert residuals_of(recommender)[:2] == pytest.approx(expected)


def test_rare_large_rewards_widen_them_as_a_bare_policys(clock):
    rewards, policy = [100.0 * (i % 100 == 99) for i in range(300)], sc.UCB1(["a", "b"])
    serve(recommender := worker(None, clock, policy), clock, rewards)
    policy.update_many(["a"] * 300, rewards)
    assert scale_of(recommender.status()) == pytest.approx(scale_of(policy.status()), rel=0.02)


@pytest.mark.parametrize("half_life", [None, WINDOW, 10 * WINDOW])
@pytest.mark.parametrize("scale", [0.01, 30])
def test_a_true_scale_stands(scale, half_life, clock):
    recommender = worker(None, clock, gaussian(0, scale=scale), half_life=half_life)
    serve(recommender, clock, normal(3 * scale, scale, 1000))
    assert scale_of(recommender.status()) == pytest.approx(scale)


@pytest.mark.parametrize("half_life", [None, 10 * WINDOW])
def test_a_change_is_no_noise_from_the_sync_that_finds_it(half_life, clock):
    recommender = worker(None, clock, gaussian(0), half_life=half_life)
    serve(recommender, clock, normal(3, 1, 500))
    serve(recommender, clock, normal(-1, 1, 200, seed=1), batch=200)
    assert recommender.status().last_change is not None
    serve(recommender, clock, normal(-1, 1, 200, seed=2))
    assert scale_of(recommender.status()) == pytest.approx(1)


def test_a_small_scale_is_checked_within_the_unit_interval(clock):
    recommender = worker(None, clock, gaussian(scale=0.001))
    serve(recommender, clock, normal(0.5, 0.1, 100))
    assert 0.09 < scale_of(recommender.status()) < 0.2


def test_an_old_spread_fades_with_the_half_life(clock):
    recommender = worker(None, clock, gaussian(detect_changes=False), half_life=WINDOW)
    serve(recommender, clock, normal(48, 30, 100))
    serve(recommender, clock, normal(48, 1, 400), batch=20)
    assert scale_of(recommender.status()) == pytest.approx(1)


@pytest.mark.parametrize("half_life", [None, 10 * WINDOW])
def test_a_late_reward_takes_back_the_residual_of_its_0(half_life, sqlite, clock):
    policy = gaussian(detect_changes=False)
    first, late = (worker(sqlite, clock, policy, half_life=half_life) for _ in range(2))
    late.sync()
    serve(first, clock, normal(1000, 1, 100))
    late.reward(first.decide(among=["a"]).ticket, 1000)
    serve(first, clock, normal(1000, 1, 10, seed=1))
    assert scale_of(first.status()) > 100
    sync_twice(late, first)
    assert scale_of(first.status()) == pytest.approx(1)


@pytest.mark.parametrize(("deviation", "least", "most"), [(1, 0.99, 1.01), (30, 27, 70)])
def test_a_lower_slots_lower_mean_is_no_noise(deviation, least, most, clock):
    rng, weights = np.random.default_rng(0), [1, 0.25]
    recommender = worker(None, clock, gaussian(100), position_weights=weights, explore=0.9)
    for _ in range(5):
        for _ in range(50):
            for decision, weight in zip(recommender.slate(2), weights, strict=True):
                reward = rng.normal(100 * weight, deviation * weight**0.5)
                recommender.reward(decision.ticket, reward)
        clock.time += WINDOW
        recommender.sync()
    assert least < scale_of(recommender.status()) < most


@pytest.mark.parametrize(
    ("squares", "scale"),
    [([100 * 48**2 + 99 * 900], 30), (None, 1), ([0], 1), ([np.nan], 1), ([np.inf], 1), ([], 1)],
)
def test_a_warm_starts_squares_count_if_it_has_any(squares, scale, clock):
    recommender = worker(None, clock, gaussian())
    recommender.warm_start(Totals(["a"], [100], [4800], squares=squares), key="log")
    recommender.sync()
    assert scale_of(recommender.status()) == pytest.approx(scale)


def test_a_warm_start_without_squares_does_not_dilute_the_spread(clock):
    recommender = worker(None, clock, gaussian(detect_changes=False))
    recommender.warm_start(Totals(["a"], [1e6], [48e6]), key="log")
    serve(recommender, clock, normal(48, 30, 100))
    assert 27 < scale_of(recommender.status()) < 70


def test_a_trained_policy_brings_its_residuals(clock):
    policy = gaussian(detect_changes=False)
    policy.update_many(["a", "b"] * 50, normal(48, 30, 100))
    (recommender := worker(None, clock, policy)).sync()
    assert recommender.status().upper == pytest.approx(policy.status().upper)


@pytest.mark.parametrize("half_life", [None, 10 * WINDOW])
def test_a_store_without_residuals_gains_them(half_life, sqlite, clock, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Settings, "checks_scale", False)
        with worker(sqlite, clock, gaussian(), half_life=half_life) as old:
            serve(old, clock, normal(48, 30, 500))
            counts = old.status().counts
    assert serving.read(sqlite).status().counts == pytest.approx(counts)
    new = worker(sqlite, clock, gaussian(), half_life=half_life)
    serve(new, clock, normal(48, 30, 50, seed=1))
    assert new.totals().counts.tolist() == [550, 0]
    assert 25 < scale_of(serving.read(sqlite).status()) < 70


def test_families_that_need_no_scale_keep_no_residuals(clock, own_memory):
    policies = (sc.SatThompson(2, 0.5, family=each) for each in ("bernoulli", "revenue"))
    for each in (experiments(None, clock), *(worker(None, clock, policy) for policy in policies)):
        each.sync()
        with pytest.raises(KeyError):
            each._syncer.ledger.replica.layout.places(RESIDUALS)
