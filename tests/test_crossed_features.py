"""Crosses the rows of "What combines" in docs/policies.md, and checks the exceptions."""

from functools import cache, partial
from itertools import product

import numpy as np
import pytest

import satcore as sc
from satcore import logs
from support_combinations import (
    ARMS,
    SIDES,
    Bare,
    embedding,
    make,
    race,
    races,
    recommender,
    reloaded,
    served,
    uniform_log,
)


class Case:
    """A world with two sides. Each has its own best arm, which the context or the pairs reveal.

    With values or revenue, the arm "a" has the more clicks on both sides, but "b" earns more on its
    own. `means` are those of the rewards, by side and arm, and `earned` are those times any values.
    """

    def __init__(self, unit, kind, form):
        self.unit, self.form, self.rng = unit, form, np.random.default_rng(0)
        is_priced = unit in ("values", "revenue")
        self.rates = np.array([[0.9, 0.02], [0.7, 0.6]] if is_priced else [[0.9, 0.1], [0.1, 0.9]])
        self.prices = np.array([2.0, 10.0] if is_priced else [1.0, 1.0])
        self.earned = self.rates * self.prices
        self.means = self.earned if unit == "revenue" else self.rates
        options = {"family": unit}
        if unit == "values":
            options = {"values": dict(zip(ARMS, self.prices.tolist(), strict=True))}
        if form == "items":
            options["items"] = {"a": {"kind": "toy"}, "b": {"kind": "tool"}}
        threshold = {
            "fixed": 1.7 if is_priced else 0.7,
            "best": sc.WithinBest(0.05),
            "control": sc.AboveControl(0.1, "a"),
        }[kind]
        sample = [self.context(i % 2) for i in range(100)] if form != "grows" else {"x": ["de"]}
        features, pairs = sc.Features.from_sample(sample), int(form == "pairs")
        self.policy = make(
            "ContextualSatThompson", threshold, features, pair_features=pairs, **options
        )

    def context(self, side):
        if self.form == "vectors":
            return {"x": embedding(side, self.rng)}
        return (
            {"x": ("fr", "it")[side]}
            if self.form == "grows"
            else SIDES[side * (self.form != "pairs")]
        )

    def pairs(self, side):
        return (
            np.log(self.rates[side] / (1 - self.rates[side]))[:, None]
            if self.form == "pairs"
            else None
        )

    def reward(self, side, arm):
        place = ARMS.index(arm)
        if self.unit == "gaussian":
            return self.rng.normal(self.means[side, place], 0.3)
        size = self.prices[place] if self.unit == "revenue" else 1.0
        return size * (self.rng.random() < self.rates[side, place])

    def play(self, playing, steps=800):
        """Give the share of the best arms in the second half."""
        hits = [
            playing.step(self.context(side), partial(self.reward, side), pairs=self.pairs(side))
            == ARMS[side]
            for side in self.rng.integers(2, size=steps).tolist()
        ]
        return np.mean(hits[steps // 2 :])

    def env(self):
        """No environment pays sales, so revenue is exact. With costs, results have mean rewards."""
        noise = {"gaussian": 0.3, "revenue": 0}.get(self.unit)
        contexts = [self.context(i % 2) for i in range(100)]
        return sc.ContextualBandit(
            contexts, np.tile(self.means, (50, 1)), noise=noise, costs=[1, 1]
        )

    def log(self):
        sides, arms = self.rng.integers(2, size=2000).tolist(), self.rng.choice(ARMS, 2000)
        contexts = [np.asarray(self.context(side)["x"]).tolist() for side in sides]
        return uniform_log({"x": contexts}, arms, list(map(self.reward, sides, arms)))

    def is_near_the_best(self, earned):
        """Tell whether that is well above what the best fixed arm earns."""
        best, fixed = self.earned.max(axis=1).mean(), self.earned.mean(axis=0).max()
        return (best + fixed) / 2 < earned < 1.1 * best


@cache
def log_of(unit, form):
    return Case(unit, "fixed", form).log()


UNITS, KINDS = ["bernoulli", "gaussian", "values", "revenue"], ["fixed", "best", "control"]
each_case = pytest.mark.parametrize(
    ("unit", "kind", "form"), list(product(UNITS, KINDS, ["items", "pairs", "vectors", "grows"]))
)


@each_case
def test_bare_and_saved(unit, kind, form, tmp_path):
    case = Case(unit, kind, form)
    assert case.play(Bare(case.policy)) > 0.85
    copy = reloaded(case.policy, tmp_path)
    for side in (0, 1):
        request = {"context": case.context(side), "pairs": case.pairs(side)}
        assert copy.probabilities(**request) == case.policy.probabilities(**request)
    contexts = [case.context(i % 2) for i in range(200)]
    if form == "pairs":
        with pytest.raises(TypeError, match="call select for each row"):
            copy.select_many(contexts)
    else:
        assert np.mean(np.array(copy.select_many(contexts).arms) == ARMS * 100) > 0.85


@each_case
def test_served(unit, kind, form):
    case = Case(unit, kind, form)
    assert case.play(served(case.policy)) > 0.85


@each_case
@pytest.mark.parametrize("wrap", [lambda policy: policy, recommender], ids=["raced", "rehearsed"])
def test_in_an_evaluator(unit, kind, form, wrap):
    case = Case(unit, kind, form)
    if form == "pairs":
        with pytest.raises(ValueError, match=r"pair features.*loop of your own"):
            race(wrap(case.policy), case.env())
    else:
        assert case.is_near_the_best(race(wrap(case.policy), case.env()).mean_reward[0, -1])


@each_case
def test_replayed_and_estimated(unit, kind, form):
    case = Case(unit, kind, form)
    log = log_of(unit, form)
    if form == "pairs":
        for judge in (logs.replay, logs.estimate):
            with pytest.raises(ValueError, match="an array of each row's probability"):
                judge(log, case.policy)
        return
    assert case.is_near_the_best(logs.replay(log, case.policy).value)
    case.play(Bare(case.policy), 400)
    assert case.is_near_the_best(logs.estimate(log, case.policy, "dr").value)


def test_the_other_exceptions():
    with pytest.raises(ValueError, match="learns the values from the amounts"):
        make("ContextualSatThompson", family="revenue", values={"a": 1, "b": 2})
    limited = make("SatThompson", limits={"slow": sc.AtMost(0.2)})
    for judge in (races, partial(logs.replay, log_of("bernoulli", "items"))):
        with pytest.raises(ValueError, match="calls record"):
            judge(limited)
    with pytest.raises(ValueError, match="calls record"):
        races(recommender(limited))
    harmful = make("SatThompson", lower_is_better=True)
    for entrant in (harmful, recommender(harmful)):
        with pytest.raises(ValueError, match="1 - x"):
            races(entrant)


def test_a_subclass_replays_vectors():
    class Own(sc.ContextualSatThompson):
        def select(self, context):
            return super().select(context)

    case = Case("bernoulli", "fixed", "vectors")
    policy = Own(ARMS, 0.7, features=case.policy.features, seed=0)
    assert case.is_near_the_best(logs.replay(case.log(), policy).value)
