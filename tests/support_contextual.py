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


def _item_numbers(width):
    return dict(zip(ARMS, np.random.default_rng(0).normal(size=(5, width)), strict=True))


# The options of policies with a vector, and with a category that grows.
SHOPS = {
    "values": {"values": dict(zip(ARMS, [1, 1.1, 1, 1.2, 1], strict=True))},
    "revenue": {"family": "revenue"},
    "held": {"items": _item_numbers(6)},
    "held revenue": {"items": _item_numbers(6), "family": "revenue"},
    "large and held": {"items": _item_numbers(20)},
}
_VISITS = np.random.default_rng(0).random((1000, 5))


def _visitor(step):
    land = f"n{int(_VISITS[step, 3] * (3 + step // 250))}"
    return {"land": land, "taste": _VISITS[step, :3]}


def shop(kind):
    features = sc.Features.from_sample([_visitor(step) | {"land": "de"} for step in range(9)])
    return sc.ContextualSatThompson(ARMS, 0.3, features=features, seed=0, **SHOPS[kind])


def trade(policy, start, end):
    """Give the choices at those of 1,000 steps. The rewards stop at the 700th."""
    choices = []
    for step in range(start, end):
        choices.append(arm := policy.select(context := _visitor(step)))
        rate = (0.7 if arm == "b" else 0.2) * (step < 700)
        policy.update(context, arm, (_VISITS[step, 4] < rate) * (0.9 + 0.1 * _VISITS[step, 0]))
    return choices
