"""Whatever an error advises for other rewards is then accepted, by every registered policy."""

import inspect
import re

import pytest

import satcore as sc
from satcore._resumable import own_rules

RULES = {"Cheapest": sc.Cheapest, **own_rules(sc.Policy), **own_rules(sc.ContextualPolicy)}
SETTINGS = [{}, *({"family": each} for each in ("bernoulli", "revenue")), {"values": {0: 1, 1: 2}}]


def make(name, options):
    """Make a policy with those options, and with whatever else its class needs."""
    needs = {"threshold": 0.5, "features": 0, "index": max}
    taken = inspect.signature(RULES[name]).parameters
    return RULES[name]({0: 1, 1: 2}, **{k: v for k, v in needs.items() if k in taken} | options)


def cases():
    for name in RULES:
        for options in SETTINGS:
            try:
                make(name, options)
            except (TypeError, ValueError):
                continue
            yield pytest.param(name, options, id=f"{name}-{options}")


def advised(error, name, options):
    """Give each policy that a message advises, as a name and options."""
    advice = re.split("for other rewards|others:|for refunds", str(error))[1:]
    advice = "".join(advice)
    if other := re.search(r"use ([A-Z]\w+)", advice):
        name = other[1]
    found = [{**options, "family": each} for each in re.findall(r"family='(\w+)'", advice)]
    if "leave family out" in advice:
        found.append({key: each for key, each in options.items() if key != "family"})
    if "values=" in advice:
        found.append({**options, "values": {0: 1, 1: 2}})
    return [(name, each) for each in found or [options] * bool(other)]


def update(policy, reward):
    policy.update(*[()] * isinstance(policy, sc.ContextualPolicy), 0, reward)


def update_many(policy, reward):
    policy.update_many(*[[{}]] * isinstance(policy, sc.ContextualPolicy), [0], [reward])


def race(policy, reward):
    env = sc.CategoricalBandit([0, reward], [[1, 1], [1, 2]])
    sc.Evaluator(env, 5, 1, workers=1).run({"it": policy})


@pytest.mark.parametrize("use", [update, update_many, race])
@pytest.mark.parametrize(("name", "options"), list(cases()))
def test_advice_on_a_reward_can_be_followed(name, options, use):
    family = make(name, options)._rule.metric.family
    for reward in (r for r in (-2.0, 3.0) if not family.least <= r <= family.most):
        with pytest.raises(ValueError, match=r"reward|revenue") as caught:
            use(make(name, options), reward)
        ways = advised(caught.value, name, options)
        assert ways or "leave refunds out" in str(caught.value)
        for way in ways:
            use(make(*way), reward)


@pytest.mark.parametrize("threshold", [-2.0, 3.0])
@pytest.mark.parametrize(("name", "options"), list(cases()))
def test_advice_on_a_threshold_can_be_followed(name, options, threshold):
    options = {**options, "threshold": threshold}
    try:
        make(name, options)
    except TypeError:
        assert make(name, {}).threshold is None
    except ValueError as error:
        for way in advised(error, name, options):
            assert make(*way).threshold == threshold


@pytest.mark.parametrize("level", [-2.0, 3.0])
def test_advice_on_a_limit_can_be_followed(level):
    def record(family):
        limits = {"slow": sc.AtMost(0.5, family=family)}
        sc.SatThompson(2, 0.5, limits=limits).record(0, {"slow": level})

    for attempt in (record, lambda family: sc.AtMost(level, family=family)):
        with pytest.raises(ValueError, match="for other values") as caught:
            attempt("bernoulli")
        families = re.findall(r"family='(\w+)'", str(caught.value).split("other values")[1])
        assert len(families) == 1 + (level > 0)
        for family in families:
            attempt(family)


def test_a_rule_for_rates_alone_names_another():
    with pytest.raises(ValueError, match=r"others: use SatThompson with family='gaussian'\. G"):
        sc.Evaluator(sc.GaussianBandit([0, 1])).run({"it": sc.SatGittins(2, 0.4)})
    with pytest.raises(ValueError, match="family must be one of"):
        sc.SatGittins(2, 0.4, family="poisson")
