"""The rules with bounds from the Bernoulli divergence, beyond what every rule is tested for."""

import random

import numpy as np
import pytest
from scipy.optimize import brentq

import satcore as sc
from reference.bandits import kl_height
from support import Variant
from twins import Twins

BERNOULLI = {"family": "bernoulli"}
SATISFICING = [Variant("SatUCB", BERNOULLI), Variant("SatUCBPlus", BERNOULLI)]
each_satisficing = pytest.mark.parametrize("variant", SATISFICING, ids=str)
each_rule = pytest.mark.parametrize("variant", [*SATISFICING, Variant("KLUCB", {})], ids=str)


@each_rule
@pytest.mark.parametrize("threshold", [0.0, 0.035, 0.2, 1.0])
def test_click_rates_choice_by_choice(variant, threshold):
    rng, rates = random.Random(3), [0, 0.005, 0.02, 0.03, 0.031, 0.04]
    twins = Twins(variant, range(6), threshold)
    for _ in range(2500):
        arm = twins.select()
        twins.tell("update", arm, float(rng.random() < rates[arm]))


@each_rule
@pytest.mark.parametrize("rate", [1e-6, 0.03, 0.5, 0.999])
@pytest.mark.parametrize("count", [3, 1e4, 1e9, 1e13])
def test_the_tree_agrees_with_a_scan_where_bounds_are_close(variant, rate, count):
    """The played arm is paid a little less than its mean, so that the lead keeps changing."""
    rng, arms = random.Random(4), list(range(11))
    by_tree, by_scan = (variant.policy(arms, threshold=1.0) for _ in range(2))
    counts = [count + rng.randrange(3) for _ in arms]
    for policy in (by_tree, by_scan):
        policy.update_totals(arms, counts, [rate * each for each in counts])
    for _ in range(1500):
        arm, reward = by_tree.select(), rate * rng.uniform(0.5, 1)
        assert by_scan.select(among=arms) == arm
        by_tree.update(arm, reward)
        by_scan.update(arm, reward)


@pytest.mark.parametrize("mean", [1e-9, 0.03, 0.5, 0.99])
@pytest.mark.parametrize("count", [1, 40, 10**6])
@pytest.mark.parametrize("error", [-1e-9, 1e-9])
def test_a_bound_has_nine_digits(mean, count, error):
    """A rival with one reward is given the mean that puts its bound just above or below."""
    level = np.log(count + 2)
    height = kl_height(mean, level / count) * (1 + error)
    if height > level:
        rival_count = 1
        rival = brentq(lambda m: kl_height(m, level) - height, 0, 0.999, xtol=1e-300)
    else:  # Without a success, the height is ln(t) / n, and the count can be fitted.
        rival = 0

        def gap(n):
            own = np.log(1 + count + n)
            return own / n - kl_height(mean, own / count) * (1 + error)

        rival_count = brentq(gap, 1, 1e12)
    policy = sc.KLUCB(2)
    policy.update_totals([0, 1], [count, rival_count], [count * mean, rival])
    assert policy.select() == (error > 0)


def test_bounds_that_round_to_one_are_told_apart():
    policy = sc.KLUCB(4)
    policy.update_totals(range(4), [1, 1, 1, 10**6], [0.9, 0.95, 0.8, 0])
    assert policy.probabilities() == {0: 0, 1: 1, 2: 0, 3: 0}


def test_arms_that_never_failed_tie_whatever_their_counts():
    policy = sc.KLUCB(3)
    policy.update_totals(range(3), [1, 500, 2], [1, 500, 1.99])
    assert policy.probabilities() == {0: 0.5, 1: 0.5, 2: 0}


@each_satisficing
def test_a_satisfying_arm_comes_before_an_untried_one(variant):
    policy = variant.policy(3, threshold=0.5)
    policy.update(1, 1)
    assert policy.probabilities() == {0: 0, 1: 1, 2: 0}
    policy.update_many([1, 1], [0, 0])
    assert policy.probabilities() == {0: 0.5, 1: 0, 2: 0.5}


@each_rule
def test_other_rewards_are_refused_without_advising_an_option_that_it_lacks(variant):
    policy = variant.policy(2)
    advice = "leave family out" if variant.satisfices else "use Thompson with family='gaussian'"
    with pytest.raises(ValueError, match=advice):
        policy.update(0, 1.01)
    with pytest.raises(ValueError, match=f"row 1.*{advice}"):
        policy.update_many([0, 1], [1, -0.01])
    with pytest.raises(ValueError, match="between 0 and its count"):
        policy.update_totals([0], [10], [11])
    with pytest.raises(ValueError, match=advice):
        sc.Evaluator(sc.GaussianBandit([0, 1]), 10, 1, threshold=0.5).run({"it": policy})
    with pytest.raises(ValueError, match="use a policy that takes family='revenue'"):
        sc.serving.Recommender(policy, window=60, combine="sum")
    recommender = sc.serving.Recommender(policy, window=60, sync_every=None)
    with pytest.raises(ValueError, match="use a policy such as SatThompson with family"):
        recommender.reward(recommender.decide().ticket, 2)
    with pytest.raises(ValueError, match="use a policy that takes family='revenue'"):
        recommender.reward(recommender.decide().ticket, event="second")
    assert not policy.counts.any()


@each_satisficing
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"scale": 1.0}, ValueError, "there is no scale"),
        ({"exploit": "mean"}, ValueError, "always plays the strongest evidence"),
        ({"threshold": 1.01}, ValueError, r"must lie in \[0, 1\], not 1.01.*use no family"),
        ({"threshold": -0.01}, ValueError, r"must lie in \[0, 1\]"),
        ({"threshold": sc.WithinBest(0.1)}, TypeError, "must be a number"),
        ({"family": "gaussian"}, ValueError, "leave it out and give their scale"),
        ({"family": 1}, TypeError, "family"),
    ],
)
def test_options_that_do_not_fit_the_family(variant, options, error, message):
    with pytest.raises(error, match=message):
        getattr(sc, variant.name)(2, **{"threshold": 0.5, **BERNOULLI, **options})


def test_kl_ucb_has_one_family():
    with pytest.raises(ValueError, match="use UCB1 or Thompson"):
        sc.KLUCB(2, family="gaussian")


@each_rule
def test_it_loses_far_fewer_clicks_than_with_the_papers_bounds(variant):
    env = sc.BernoulliBandit(np.linspace(0.005, 0.04, 20))
    wide = Variant(variant.name.replace("KLUCB", "UCB1"), {})
    policies = {"narrow": variant.policy(20, 0.06), "wide": wide.policy(20, 0.06)}
    results = sc.Evaluator(env, 100_000, 4, seed=0, threshold=0.06, workers=1).run(policies)
    narrow, wide = (each.regret[:, -1].mean() for each in results.values())
    assert narrow < 0.5 * wide
