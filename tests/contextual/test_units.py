"""Contexts are read rightly in any order, unit and spelling, with the default options."""

import copy
import json

import numpy as np
import pytest
from scipy.special import expit

import satcore as sc
from reference.contextual import Reference
from satcore import contextual
from satcore.contextual._packing import packings
from support import STORED
from support_contextual import ARMS, ITEMS, SHAPES, UNITS, WIDTH, every_shape, means_of


def fitted(rows, rewards):
    policy = sc.ContextualSatThompson(1, 0.05, features=sc.Features.from_sample(rows[:500]))
    policy.update_many(rows, [0] * len(rows), rewards)
    return lambda context: policy.predict(context)[0].mean


@pytest.mark.parametrize("direction", [1, -1])
def test_a_table_sorted_by_reward(direction):
    rng = np.random.default_rng(0)
    contexts = rng.normal(size=(10_000, 2))
    clicks = rng.random(10_000) < expit(contexts[:, 0] - 3)
    order = np.argsort(clicks)[::direction]
    assert fitted(contexts[order], clicks[order])([0, 0]) == pytest.approx(expit(-3), rel=0.15)


@pytest.mark.parametrize("first", [0, 1])
def test_a_sorted_table_in_parts_is_refused_and_a_rare_reward_is_not(first):
    policy = sc.ContextualSatThompson(2, 0.05, features=0)
    policy.update_many([[]] * 2000, [0] * 2000, [first] * 2000)
    with pytest.raises(ValueError, match=r"sorted by reward.*in one call"):
        policy.update_many([[]] * 100, [0] * 100, [1 - first] * 100)
    assert policy.counts.tolist() == [2000, 0]
    policy.update_many([[]] * 103, [0] * 3 + [1] * 100, [1 - first] * 103)
    assert policy.counts.tolist() == [2003, 100]


@pytest.mark.parametrize("kind", ["flag", "count", "amount"])
def test_dicts_that_leave_out_their_zeros(kind):
    rng = np.random.default_rng(0)
    values = {"flag": 1, "count": 1 + rng.poisson(0.5, 8000), "amount": rng.exponential(1, 8000)}
    numbers = values[kind] * (rng.random(8000) < 0.3)
    mean = fitted([{"n": n} if n else {} for n in numbers], rng.random(8000) < expit(numbers - 2))
    assert mean({}) == mean({"n": 0}) == mean({"n": None}) == pytest.approx(expit(-2), rel=0.1)
    assert mean({"n": 1}) == pytest.approx(expit(-1), rel=0.1)


@pytest.mark.parametrize(
    "sample",
    [
        [{"n": 20}, {"n": 40}, {}],
        [{"n": 1}, {"n": 3}, {"n": None}, {}],
        [{"n": 0}, {"n": 1}, {}],
        [{"n": 1}, {"n": 3}],
    ],
    ids=["far from 0", "says None", "has its zeros", "has no gap"],
)
def test_other_gaps_are_the_mean(sample):
    assert sc.Features.from_sample(sample).encode({}).tolist() == [0]


def test_a_category_in_another_case_or_width():
    features = sc.Features.from_sample({"c": ["de", "Straße", "7", "True", "aB", "Ab"]})

    def category(value):
        return ("other", *features.categories["c"])[features.encode([value]).argmax()]

    given = ["DE", " De", "\uff24\uff25", "STRASSE", "7.0", True, "aB", "Ab", "AB", "dk"]
    expected = ["de", "de", "de", "Straße", "7", "True", "aB", "Ab", "other", "other"]
    assert list(map(category, given)) == expected


def clicks_earned(shape, scale, shift):
    """The share of the best choices' clicks, with every number in these units."""
    rng, tastes = np.random.default_rng(0), np.array([ITEMS[arm] for arm in ARMS])
    contexts, pairs = rng.normal(size=(2000, WIDTH)), rng.normal(size=(2000, 5, 2))
    has_pairs = "pair_features" in shape
    means = expit(contexts[:, :2] @ tastes.T + has_pairs * pairs[..., 0] - 2)
    if "items" in shape:
        shape = {**shape, "items": {arm: ITEMS[arm] * scale + shift for arm in ARMS}}
    policy, earned = sc.ContextualSatThompson(ARMS, 0.6, features=WIDTH, seed=0, **shape), 0
    for context, rows, chances in zip(
        contexts * scale + shift, pairs * scale + shift, means, strict=True
    ):
        place = ARMS.index(policy.select(context, pairs=rows if has_pairs else None))
        click = rng.random() < chances[place]
        policy.update(context, ARMS[place], click, pair=rows[place] if has_pairs else None)
        earned += chances[place]
    return earned / means.max(axis=1).sum()


@every_shape
@pytest.mark.parametrize("units", UNITS, ids=str)
def test_numbers_in_any_units_earn_as_much(shape, units):
    assert clicks_earned(shape, *units) > 0.93 * clicks_earned(shape, 1, 0) > 0.8


@every_shape
def test_after_changes_of_scale_the_means_are_those_of_the_scaled_numbers(shape):
    """The reference is given the numbers as the model scales them in the end, and its prior."""
    rng, width = np.random.default_rng(0), shape.get("pair_features", 0)
    policy = sc.ContextualThompson(ARMS, features=WIDTH, family="gaussian", **shape)
    inputs = rng.normal(size=(300, 5)) * [0.002, 1, 3, 3000, 0.01] + [0.02, 0, 2020, 1e4, 0]
    inputs[100:] *= [1, 30, 1, 1, 50]
    inputs, arms, rewards = inputs[:, : WIDTH + width], rng.choice(ARMS, 300), rng.normal(size=300)
    policy.update_many(inputs[:, :WIDTH], arms, rewards, pairs=inputs[:, WIDTH:] if width else None)
    model = policy._snapshot()[1]
    common = packings(model)[0].parts(model.common_numbers())
    scaled = (inputs - common["centres"][1:]) * common["factors"][1:]
    assert np.abs(np.log(scaled.std(axis=0))).max() < np.log(4.5)

    items = dict(zip(ARMS, model.items()[:, 1:], strict=True)) if "items" in shape else None
    reference = Reference(ARMS, WIDTH, 1, "gaussian", items, width)
    variances = np.append(common["prior_variance"], np.tile(common["own_prior_variance"], 5))
    centres = np.append(0 * common["prior_variance"], np.tile(common["own_prior_mean"], 5))
    reference.precision, reference.moments = np.diag(1 / variances), centres / variances
    for row, arm, reward in zip(scaled, arms, rewards, strict=True):
        reference.update(row[:WIDTH], arm, reward, row[WIDTH:])
    expected = reference.scores(scaled[0, :WIDTH], ARMS, scaled[:5, WIDTH:])[0]
    for each in (policy, copy.copy(policy)):
        found = means_of(each, inputs[0, :WIDTH], pairs=inputs[:5, WIDTH:] if width else None)
        assert found == pytest.approx(expected, abs=1e-7)


def test_numbers_that_need_no_scaling_get_none():
    rng = np.random.default_rng(0)
    policy = sc.ContextualThompson(ARMS, features=WIDTH, **SHAPES["pairs"])
    contexts = np.column_stack([rng.normal(size=999), np.ones(999), rng.random(999) < 0.01])
    arms, pairs = rng.choice(ARMS, 999), rng.normal(size=(999, 2))
    policy.update_many(contexts, arms, rng.random(999) < 0.3, pairs=pairs)
    assert "centres" not in policy._describe()["common"]


def test_a_stored_file_with_scaled_numbers_still_opens():
    path = STORED / "v2/scaled.json"
    policy = contextual.load(path)
    assert policy.features.encode({}).tolist() == [-1]
    assert means_of(policy, {}, pairs=[[0.018], [0.022]]) == pytest.approx(
        [0.212971297, 0.749076108]
    )
    assert policy._describe()["common"] == json.loads(path.read_text())["body"]["common"]
