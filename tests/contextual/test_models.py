"""What the models learn, against references."""

import numpy as np
import pytest
from scipy import linalg, optimize
from scipy.special import expit, logit

import satcore as sc
from reference.contextual import Reference
from satcore._core.contextual import solving, vectors
from support_contextual import (
    ARMS,
    ITEMS,
    WIDTH,
    chance,
    every_family,
    every_rule,
    every_shape,
    means_of,
    play,
    request,
)


def twins(shape, family, steps):
    options = {"family": family, "prior_variance": 0.7}
    policy = sc.LinUCB(ARMS, features=WIDTH, **options, **shape)
    own = {name: value for name, value in shape.items() if name != "item_features"}
    reference, rng = Reference([*ARMS, "new"], WIDTH, **options, **own), np.random.default_rng(0)
    for _ in range(steps):
        (context, pairs), arm = request(rng, shape, [0]), str(rng.choice(ARMS[:-1]))
        pair = None if pairs is None else pairs[0]
        reward = float(rng.random() < chance(context, arm, pair))
        for each in (policy, reference):
            each.update(context, arm, reward, pair=pair)
    return policy, reference


@every_shape
@every_family
@pytest.mark.parametrize("steps", [0, 7, 300])
def test_the_means_are_those_of_one_joint_posterior(shape, family, steps):
    """Also for an untried arm, a new one, and after one has been removed."""
    (policy, reference), rng = twins(shape, family, steps), np.random.default_rng(1)
    for change in range(3):
        context, pairs = request(rng, shape, policy.arms)
        expected = reference.scores(context, policy.arms, pairs)[0]
        found = means_of(policy, context, pairs=pairs)
        if family == "gaussian":
            assert found == pytest.approx(expected, abs=1e-10)
        else:
            assert logit(found) == pytest.approx(expected, abs=0.05)
        if change == 0:
            policy.add_arm("new", ITEMS["new"] if "items" in shape else None)
        elif change == 1:
            policy.remove_arm("b")
            model = policy._snapshot()[1]
            solving.solve_later(model)
            solving.solve(model)
            assert model.common_numbers()[4:] == pytest.approx(
                policy._snapshot()[1].common_numbers()[4:]
            )


@every_shape
@pytest.mark.parametrize("steps", [0, 7, 300])
def test_the_deviations_are_exact_without_items_and_close_with_them(shape, steps):
    (policy, reference), rng = twins(shape, "bernoulli", steps), np.random.default_rng(1)
    for _ in range(5):
        context, pairs = request(rng, shape, ARMS)
        bounds = logit([each.interval for each in policy.predict(context, pairs=pairs).values()])
        ratios = np.diff(bounds).ravel() / 2 / 1.959964 / reference.scores(context, ARMS, pairs)[1]
        assert ratios == pytest.approx(np.ones(5), abs=0.3 if "items" in shape and steps else 0.02)


def test_ridge_regression_after_ten_million_updates_with_collinear_features():
    rng, passes = np.random.default_rng(0), 100
    contexts = rng.normal(size=(100_000, 2)) @ [[1, 0, 1, 2], [0, 1, 1, 0]]
    rewards = contexts @ [0.5, -1, 0, 0.25] + 3 + rng.normal(size=len(contexts))
    policy = sc.LinUCB(1, features=4, family="gaussian", prior_variance=2)
    arms = [0] * len(contexts)
    for _ in range(passes):
        policy.update_many(contexts, arms, rewards)
    design = np.column_stack([np.ones(len(contexts)), contexts])
    penalty = np.eye(5) / np.sqrt(2 * passes)
    weights = linalg.lstsq(np.vstack([design, penalty]), np.append(rewards, np.zeros(5)))[0]
    assert policy.counts.tolist() == [10_000_000]
    found = [policy.predict(context)[0].mean for context in contexts[:20]]
    assert found == pytest.approx(design[:20] @ weights, rel=1e-9)


@pytest.mark.parametrize("rate", [0.3, 0.005])
@pytest.mark.parametrize("prior_variance", [None, 1])
def test_the_logistic_model_stays_close_to_a_batch_fit(rate, prior_variance):
    rng, size = np.random.default_rng(0), round(300 / rate)
    design = np.column_stack([np.ones(size), rng.normal(size=(size, 4))])
    clicks = rng.random(size) < expit(design @ [logit(rate), 0.8, -0.5, 0.2, 0])
    policy = sc.ContextualThompson(1, features=4, prior_variance=prior_variance)
    policy.update_many(design[:, 1:], [0] * size, clicks)
    batch = optimize.root(lambda w: design.T @ (clicks - expit(design @ w)) - w / 9, np.zeros(5)).x
    found = [policy.predict(context)[0].mean for context in design[:50, 1:]]
    assert logit(found) == pytest.approx(design[:50] @ batch, abs=0.12)


@pytest.mark.parametrize("is_described", [True, False])
def test_it_learns_at_a_low_click_rate_from_an_income(is_described):
    """Each arm earns 0.5% on average, and the right one for the income earns 0.8%."""
    rng = np.random.default_rng(0)
    incomes = rng.uniform(10_000, 90_000, size=(20_000, 1))
    slopes = (incomes - 50_000) / 40_000 * [-1, 1]
    env = sc.ContextualBandit(incomes, 0.005 * (1 + slopes))
    features = sc.Features.from_sample(incomes) if is_described else 1
    policies = {"": sc.ContextualSatThompson(2, 0.007, features=features)}
    regret = sc.Evaluator(env, 200_000, 4, seed=0).run(policies)[""].regret[:, -1].mean()
    assert regret < 0.2 * (200_000 * 0.0025)


def test_a_new_item_starts_with_what_similar_items_have_earned():
    rng = np.random.default_rng(0)
    items = {f"item {i}": {"kind": "toy" if i % 2 else "tool", "price": i} for i in range(20)}
    policy = sc.ContextualThompson(items, features=1, items=items)
    for _ in range(3000):
        context, arm = rng.normal(size=1), f"item {rng.integers(20)}"
        liked = (items[arm]["kind"] == "toy") == (context[0] < 0)
        policy.update(context, arm, rng.random() < (0.4 if liked else 0.05))
    policy.add_arm("kite", {"kind": "toy", "price": 3})
    young, old = (policy.predict([age])["kite"] for age in (-1, 1))
    assert young.mean > 0.25 > 0.12 > old.mean
    assert young.interval[0] > old.interval[1]


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_linear_model_makes_the_same_choices_in_any_unit(unit):
    def choices(unit):
        policy, rng, made = (
            sc.ContextualThompson(3, features=2, family="gaussian", seed=0),
            np.random.default_rng(0),
            [],
        )
        policy.update([0, 0], 0, unit)
        for context in rng.normal(size=(2000, 2)):
            made.append(arm := policy.select(context))
            policy.update(context, arm, unit * (np.append(context, 0)[arm] + rng.normal()))
        return made

    assert choices(unit) == choices(1)


@pytest.mark.parametrize("family", ["bernoulli", "gaussian"])
@every_shape
def test_huge_and_tiny_features_leave_sound_numbers(family, shape):
    policy, rng = (
        sc.ContextualThompson(ARMS, features=WIDTH, family=family, **shape),
        np.random.default_rng(0),
    )
    for step in range(400):
        context, pairs = request(rng, shape, ARMS)
        context = context[0] * np.array([1e11, 1e11, 1e-300]) * (step % 3)
        chances = policy.probabilities(context, pairs=pairs)
        assert sum(chances.values()) == pytest.approx(1)
        assert np.isfinite(means_of(policy, context, pairs=pairs)).all()
        reward = step % 2 * (1 if family == "bernoulli" else 1e100)
        policy.update(context, ARMS[step % 5], reward, pair=None if pairs is None else pairs[0])


@every_rule
@every_shape
@every_family
def test_every_vector_path_gives_the_same_bits(rule, shape, family):
    outcomes = []
    try:
        for path in reversed(vectors.paths()):
            vectors.use_path(path)
            policy = rule(features=WIDTH, family=family, seed=0, **shape)
            choices = play(policy, shape, 200)
            context, pairs = request(np.random.default_rng(0), shape, ARMS)
            chances = policy.probabilities(context, pairs=pairs)
            outcomes.append((choices, chances, policy._describe()))
    finally:
        vectors.use_path(vectors.paths()[0])
    assert outcomes[0] == outcomes[-1]
    assert vectors.paths()[-1] == "portable"
