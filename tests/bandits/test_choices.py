"""Every compiled rule against its reference, choice by choice."""

import copy
import random
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import satcore as sc
from reference.bandits import DRAW, uniform
from support import VARIANTS, Variant, assert_drawn_from, every_variant
from twins import Twins

REWARDS = {
    "binary": lambda rng, mean: float(rng.random() < mean),
    "tenths": lambda rng, mean: round(mean * rng.random() + 0.3 * mean, 1) / 1.3,
    "continuous": lambda rng, mean: rng.betavariate(1 + 4 * mean, 1 + 4 * (1 - mean)),
}


@every_variant
@pytest.mark.parametrize("threshold", [0.5, 0.97])
@pytest.mark.parametrize("rewards", REWARDS)
def test_late_feedback_eligibility_and_a_changing_catalogue(variant, threshold, rewards):
    rng = random.Random(f"{variant} {threshold} {rewards}")
    means = {f"arm {i}": rng.uniform(0.05, 0.75) for i in range(40)}
    twins = Twins(variant, list(means)[:7], threshold)

    def tell_totals(rows):
        counts = [rng.choice([0, 0.5, 1, 7, 60]) for _ in rows]
        sums = [count * means[arm] for arm, count in zip(rows, counts, strict=True)]
        twins.tell("update_totals", rows, counts, sums)

    twins.call_at_random(rng, means, lambda arm: REWARDS[rewards](rng, means[arm]), tell_totals)


@every_variant
@pytest.mark.parametrize("threshold", [0.7, 1.0])
def test_a_long_plain_run(variant, threshold):
    """Nothing but select and update, so that the trees are never rebuilt."""
    rng = random.Random(1)
    twins = Twins(variant, range(19), threshold)
    for _ in range(3000):
        arm = twins.select()
        twins.tell("update", arm, float(rng.random() < (arm + 1) / 24))
    twins.compare_statistics()


@pytest.mark.parametrize(
    "variant", [each for each in VARIANTS if "Thompson" not in each.name], ids=str
)
@pytest.mark.parametrize("arms", [2, 33, 300])
@pytest.mark.parametrize("rewards", REWARDS)
def test_trees_and_scans_make_the_same_choices(variant, arms, rewards):
    """With every arm in `among` a rule scans. Even ties and near ties must go the same way."""
    rng = random.Random(arms)
    by_tree, by_scan = (variant.policy(arms, threshold=0.9) for _ in range(2))
    everything = list(range(arms))
    for _ in range(4000):
        arm = by_tree.select()
        assert by_scan.select(among=everything) == arm
        if rng.random() < 0.05:
            arm = rng.randrange(arms)
        reward = REWARDS[rewards](rng, 0.2 + 0.6 * arm / arms)
        by_tree.update(arm, reward)
        by_scan.update(arm, reward)


STATES = {
    "some untried": ([0, 3, 0, 9, 0, 0], [0, 1, 0, 2, 0, 0]),
    "tied above": ([8, 8, 5, 8, 20, 8], [7, 7, 1, 7, 6, 7]),
    "near misses": ([4, 9, 400, 4, 30, 2], [2, 4, 40, 2, 13, 0]),
    "hopeless": ([400, 900, 400, 700, 500, 800], [120, 280, 120, 200, 160, 220]),
}


@every_variant
@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("limits", [{}, {"among": [5, 0, 2, 3]}, {"exclude": [1]}], ids=str)
def test_choices_follow_the_rule_in_distribution(variant, state, limits):
    twins = Twins(variant, range(6), 0.6)
    twins.tell("update_totals", range(6), *STATES[state])
    eligible = twins.eligible(**limits)
    chances = twins.reference.chances(eligible)
    if chances == DRAW:
        rng = random.Random(0)
        chances = twins.policy.probabilities(**limits)
        assert_drawn_from([twins.reference.draw(eligible, rng) for _ in range(3000)], chances)
    elif variant.name == "CandidateSat" and twins.reference.would_sweep(eligible):
        chances = uniform(eligible)  # over whole sweeps
    assert_drawn_from([twins.policy.select(**limits) for _ in range(6000)], chances)


@every_variant
def test_a_slate_repeats_select_without_the_earlier_picks(variant):
    policy = variant.policy(6)
    policy.update_totals(range(6), *STATES["near misses"])
    one_by_one = copy.deepcopy(policy)
    for _ in range(50):
        picks = []
        for _ in range(4):
            picks.append(one_by_one.select(exclude=picks))
        assert policy.slate(4) == picks


@every_variant
def test_select_many_is_repeated_select(variant):
    policy, twin = variant.policy(9), variant.policy(9)
    assert policy.select_many(300) == [twin.select() for _ in range(300)]
    assert policy.select_many(0) == []


@pytest.mark.parametrize("count", [1, 30, 10**6, 10**14])
@pytest.mark.parametrize("error", [-1e-12, 1e-12])
def test_sat_ucl_has_its_quantile_to_twelve_digits(count, error):
    quantile = stats.norm.isf(1 / (np.sqrt(2 * np.pi * np.e) * (count + 2)))
    policy = sc.SatUCL(2, threshold=quantile * (1 + error))
    policy.update_totals([0, 1], [1, count], [0, 99 * count])
    assert policy.probabilities()[0] == (0.5 if error < 0 else 0)


@pytest.mark.parametrize("threshold", [0.0, 1.0])
def test_sat_thompson_at_the_ends_of_the_unit_range(threshold):
    rng = random.Random(2)
    twins = Twins(Variant("SatThompson", {}), range(5), threshold)
    for _ in range(300):
        twins.compare_probabilities()
        twins.tell("update", twins.select(), float(rng.random() < 0.7))


@pytest.mark.parametrize(
    ("options", "means"),
    [
        ({"potential": "exponential", "temperature": 1e-9}, [-1e6, -2e6]),
        ({"potential": "square"}, [-1e-200, -1e90]),
        ({"potential": lambda gap: 0.0 if gap < 2 else np.inf}, [-1.0, -3.0]),
    ],
)
def test_potentials_neither_overflow_nor_vanish(options, means):
    policy = sc.PotentialSat(2, 0.0, seed=0, **options)
    policy.update_many([0, 1], means)
    assert policy.probabilities() == {0: 1, 1: 0}
    assert Counter(policy.select_many(50)) == {0: 50}
