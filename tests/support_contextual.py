"""What the tests of contextual policies share."""

import numpy as np
import pytest
from scipy.special import expit

import satcore as sc

ARMS = ["a", "b", "c", "d", "e"]
WIDTH = 3
ITEMS = dict(zip([*ARMS, "new"], np.random.default_rng(0).normal(size=(6, 2)), strict=True))
SHAPES = {
    "own": {},
    "pairs": {"pair_features": 2},
    "items": {"items": ITEMS, "item_features": 2},
    "items and pairs": {"items": ITEMS, "item_features": 2, "pair_features": 2},
}
RULES = {
    "ContextualSatThompson": lambda **options: sc.ContextualSatThompson(ARMS, 0.6, **options),
    "ContextualThompson": lambda **options: sc.ContextualThompson(ARMS, **options),
    "LinUCB": lambda **options: sc.LinUCB(ARMS, **options),
}
# Spreads and means of numbers: a click rate, an income, a year and a time.
UNITS = [(0.002, 0.02), (3000, 10_000), (3, 2020), (1e6, 1.8e9)]
every_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
every_rule = pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
every_family = pytest.mark.parametrize("family", ["bernoulli", "gaussian"])


def request(rng, shape, arms):
    """A context, and pairs if the shape has them."""
    pairs = rng.normal(size=(len(arms), 2)) if "pair_features" in shape else None
    return rng.normal(size=WIDTH), pairs


def chance(context, arm, pair=None):
    item = ITEMS[arm]
    return expit(context[:2] @ item + 0.5 * item[0] - 0.5 + (0 if pair is None else pair[0]))


def play(policy, shape, steps, seed=0):
    rng, choices = np.random.default_rng(seed), []
    for _ in range(steps):
        arms = policy.arms
        context, pairs = request(rng, shape, arms)
        choices.append(arm := policy.select(context, pairs=pairs))
        pair = None if pairs is None else pairs[arms.index(arm)]
        policy.update(context, arm, rng.random() < chance(context, arm, pair), pair=pair)
    return choices


def means_of(policy, context, **options):
    return np.array([each.mean for each in policy.predict(context, **options).values()])
