"""The contextual rules' choices, against references."""

import random

import numpy as np
import pytest
from scipy.special import logit

import satcore as sc
from reference.contextual import Reference, largest, win_chances
from support import assert_drawn_from
from support_contextual import ARMS, WIDTH, chance, every_rule, every_shape, play, request
from twins import random_limits


@pytest.mark.parametrize("alpha", [0, 0.25, 2])
@pytest.mark.parametrize("shape", [{}, {"pair_features": 2}], ids=str)
def test_linucb_follows_the_reference_choice_by_choice(alpha, shape):
    options = {"family": "gaussian", "prior_variance": 1, **shape}
    policy = sc.LinUCB(ARMS, features=WIDTH, alpha=alpha, seed=0, **options)
    reference, rng = Reference(ARMS, WIDTH, **options), np.random.default_rng(0)
    for step in range(600):
        limits = random_limits(random.Random(step), ARMS)
        named = limits.get("among", ARMS)
        context, pairs = request(rng, shape, named)
        means, deviations = reference.scores(context, named, pairs)
        bounds = dict(zip(named, means + alpha * deviations, strict=True))
        bounds = {arm: bounds[arm] for arm in named if arm not in limits.get("exclude", ())}
        chances = policy.probabilities(context, pairs=pairs, **limits)
        assert {arm for arm in chances if chances[arm]} <= largest(bounds, list(bounds.values()))
        slate = [policy.select(context, pairs=pairs, **limits)]
        if step % 3 == 0:
            slate = policy.slate(context, 3, pairs=pairs, **limits)
            assert len(slate) == min(3, len(bounds))
        for arm in slate:
            assert arm in largest(bounds, list(bounds.values()))
            del bounds[arm]
        pair = None if pairs is None else pairs[named.index(slate[0])]
        reward = float(rng.random() < chance(context, slate[0], pair))
        for each in (policy, reference):
            each.update(context, slate[0], reward, pair=pair)


@pytest.mark.parametrize("shape", [{}, {"pair_features": 2}], ids=str)
@pytest.mark.parametrize("threshold", [None, 0.6])
def test_thompson_rules_follow_the_reference_in_distribution(shape, threshold):
    options = {"family": "bernoulli", "prior_variance": 1, **shape}
    rule, level = (
        (sc.ContextualSatThompson, [threshold]) if threshold else (sc.ContextualThompson, [])
    )
    policy, reference = (
        rule(ARMS, *level, features=WIDTH, **options, seed=0),
        Reference(ARMS, WIDTH, **options),
    )
    rng, settled = np.random.default_rng(0), []
    for step in range(400):
        context, pairs = request(rng, shape, ARMS)
        means, deviations = reference.scores(context, ARMS, pairs)
        chances = policy.probabilities(context, pairs=pairs)
        margin = means.max() - logit(threshold or 1)
        if margin > 0.05:
            assert {arm for arm in ARMS if chances[arm]} <= set(
                np.compress(means > means.max() - 0.05, ARMS)
            )
            assert chances[policy.select(context, pairs=pairs)] == 1
        elif margin < -0.05 and step % 20 == 0:
            draw = (
                (means + 1.75 * deviations, 0.4 * deviations) if threshold else (means, deviations)
            )
            expected = dict(zip(ARMS, win_chances(*draw), strict=True))
            assert chances == pytest.approx(expected, abs=0.01)
            assert_drawn_from([policy.select(context, pairs=pairs) for _ in range(2000)], chances)
        settled.append(margin > 0)
        arm = ARMS[step % 5]
        pair = None if pairs is None else pairs[step % 5]
        reward = float(rng.random() < chance(context, arm, pair))
        for each in (policy, reference):
            each.update(context, arm, reward, pair=pair)
    assert not threshold or 0.2 < np.mean(settled) < 0.9


@every_rule
@every_shape
@pytest.mark.parametrize("limits", [{}, {"exclude": ["a"]}, {"among": ["e", "b", "c"]}], ids=str)
def test_choices_follow_the_probabilities(rule, shape, limits):
    policy = rule(features=WIDTH, seed=0, **shape)
    play(policy, shape, 40)
    for seed in range(3):
        context, pairs = request(np.random.default_rng(seed), shape, limits.get("among", ARMS))
        options = {"pairs": pairs, **limits}
        chances = policy.probabilities(context, **options)
        assert_drawn_from([policy.select(context, **options) for _ in range(1500)], chances)
        assert_drawn_from([policy.slate(context, 2, **options)[0] for _ in range(1500)], chances)


@every_rule
def test_ties_among_fresh_arms_are_broken_evenly(rule):
    policy = rule(features=1, seed=0)
    assert_drawn_from([policy.select([0.3]) for _ in range(10_000)], dict.fromkeys(ARMS, 0.2))


@pytest.mark.parametrize("size", [2, 30, 1500])
@pytest.mark.parametrize("most_views", [3, 300, 30_000])
def test_probabilities_are_close_to_exact_for_uneven_posteriors(size, most_views):
    rng = np.random.default_rng(size)
    policy = sc.ContextualThompson(size, features=0, prior_variance=1)
    views = np.ceil(most_views / np.arange(1, size + 1) ** 1.5).astype(int) + rng.integers(
        30, size=size
    )
    arms = np.repeat(np.arange(size), views)
    policy.update_many(np.zeros((len(arms), 0)), arms, rng.random(len(arms)) < 0.3)
    low, high = logit([each.interval for each in policy.predict([]).values()]).T
    exact = win_chances((low + high) / 2, (high - low) / 2 / 1.959964)
    assert np.abs(np.array([*policy.probabilities([]).values()]) - exact).sum() / 2 < 0.0015


def test_a_request_may_have_a_threshold_of_its_own():
    policy = sc.ContextualSatThompson(2, 0.9, features=0, seed=0)
    policy.update_many(
        np.zeros((40, 0)), [0, 1] * 20, [1, 1, 1, 0, 0, 0, 0, 0] * 4 + [1, 1, 0, 1] * 2
    )
    assert {policy.select([], threshold=0.3) for _ in range(300)} == {0}
    assert {policy.select([]) for _ in range(300)} == {0, 1}
    assert policy.probabilities([], threshold=0.3) == {0: 1, 1: 0}
    with pytest.raises(ValueError, match="LinUCB has no threshold"):
        sc.LinUCB(2, features=0).select([], threshold=0.3)
