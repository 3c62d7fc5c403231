"""What SatGittins has besides the shared contract: its index, its prior and moving thresholds."""

import random
from itertools import product

import numpy as np
import pytest
from scipy import stats

import satcore as sc
from reference import gittins
from reference.relative import RelativeGittins
from satcore._core.models.gittins import shortfall_of
from twins import Twins

SHAPES = [0.5, 1, 3, 40, 2500, 3e9]
HORIZONS = [1, 30, 1e4, 1e9]


@pytest.mark.parametrize("threshold", [1e-4, 0.03, 0.5, 0.949, 1])
def test_the_search_finds_the_root_of_the_index_equation(threshold):
    for alpha, beta, horizon in product(SHAPES[:-1], SHAPES[:-1], HORIZONS):
        expected = gittins.shortfall(alpha, beta, threshold, horizon)
        found = shortfall_of((alpha, beta), threshold, horizon)
        assert found == pytest.approx(expected, rel=2e-3, abs=1e-11), (alpha, beta, horizon)


def exact_excess(alpha, beta, x):
    tail = stats.beta.sf
    return alpha / (alpha + beta) * tail(x, alpha + 1, beta) - x * tail(x, alpha, beta)


@pytest.mark.parametrize(
    ("alpha", "beta", "threshold"), [(2, 3, 0.9), (1, 30, 0.05), (30, 1000, 0.04), (300, 2, 1)]
)
def test_the_approximation_is_as_close_as_a_horizon_that_is_off_by_half(alpha, beta, threshold):
    longer, shorter = (
        gittins.shortfall(alpha, beta, threshold, horizon, exact_excess) for horizon in (450, 200)
    )
    assert longer < shortfall_of((alpha, beta), threshold, 300) < shorter


@pytest.mark.parametrize("threshold", [0, 1e-300, 0.3, 1 - 1e-16, 1])
def test_an_index_is_in_range_at_every_extreme(threshold):
    for belief, horizon in product(product([*SHAPES, 1e15], repeat=2), [*HORIZONS, 1e18]):
        assert 0 <= shortfall_of(belief, threshold, horizon) <= threshold


def test_the_prior_is_learned_from_the_arms():
    rng = np.random.default_rng(0)
    policy, counts = sc.SatGittins(5000, 0.5), np.full(5000, 100)
    policy.update_totals(range(5000), counts, rng.binomial(counts, rng.beta(3, 27, 5000)))
    extras = policy._snapshot()[1].extras
    assert (extras["alpha"], extras["beta"]) == pytest.approx((3, 27), rel=0.15)


def test_a_large_catalogue_need_not_be_tried_in_full():
    env = sc.BernoulliBandit(np.random.default_rng(0).beta(2, 18, 5000))
    racers = {"gittins": sc.SatGittins(5000, 0.6), "thompson": sc.SatThompson(5000, 0.6)}
    ours, theirs = sc.Evaluator(env, 10_000, 10, seed=0).run(racers).values()
    assert (ours.pulls > 0).mean() < 0.5
    assert ours.regret[:, -1].mean() < 0.7 * theirs.regret[:, -1].mean()


def test_a_run_does_not_depend_on_its_horizon():
    env, policy = sc.BernoulliBandit(np.linspace(0.1, 0.5, 30)), {"it": sc.SatGittins(30, 0.6)}
    short, long = (
        sc.Evaluator(env, horizon, 5, seed=1, checkpoints=[2000]).run(policy)["it"].regret
        for horizon in (2000, 50_000)
    )
    assert short.tolist() == long.tolist()


@pytest.mark.parametrize(
    "threshold", [sc.WithinBest(0.1), sc.AboveControl(0.05, "arm 2")], ids=repr
)
def test_each_choice_under_a_moving_threshold_follows_the_reference(threshold):
    rng = random.Random(repr(threshold))
    means = {f"arm {i}": 0.15 if i == 2 else rng.uniform(0.05, 0.75) for i in range(40)}
    twins, arms = Twins.__new__(Twins), list(means)[:7]
    twins.policy = sc.SatGittins(arms, threshold, seed=0)
    twins.reference = RelativeGittins(arms, threshold)

    def tell_totals(rows):
        twins.tell("update_totals", rows, [20] * len(rows), [20 * means[arm] for arm in rows])

    twins.call_at_random(rng, means, lambda arm: rng.random() < means[arm], tell_totals, "arm 2")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"threshold": 1.5}, ValueError, r"must lie in \[0, 1\].*use SatThompson"),
        ({"family": "gaussian"}, ValueError, "for family='gaussian', use SatThompson"),
        ({"detect_changes": "no"}, TypeError, "detect_changes must be True or False"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        sc.SatGittins(3, **{"threshold": 0.5, **options})
