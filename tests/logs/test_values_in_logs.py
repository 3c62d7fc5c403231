"""Estimates and replays of the reward times the value."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import satcore as sc
from satcore import logs

pytestmark = pytest.mark.filterwarnings("error::satcore.logs.LogWarning")

PRICES, RATES = {"b": 10.0, "a": 2.0}, {"a": 0.8, "b": 0.5}
METHODS = ["ipw", "snipw", "dm", "dr"]


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    arms = rng.choice(list(PRICES), 2000)
    columns = {"x0": rng.normal(size=2000), "arm": arms, "propensity": 0.5}
    clicks = [int(rng.random() < RATES[arm]) for arm in arms]
    return logs.read(pd.DataFrame({**columns, "reward": clicks}), features=["x0"])


def priced():
    return sc.ContextualSatThompson(list(PRICES), 4.0, features=1, values=PRICES, seed=0)


@pytest.mark.parametrize("method", METHODS)
def test_an_estimate_is_in_the_unit_of_its_policy(log, method):
    (policy := priced()).update_many([[0]] * 80, ["a", "a", "b", "b"] * 20, [1, 1, 0, 1] * 20)
    found, plain = (logs.estimate(log, policy, method, **e) for e in ({}, {"values": None}))
    assert (found.value, found.unit) == (pytest.approx(5, rel=0.1), "reward times value")
    assert (plain.value, plain.unit) == (pytest.approx(0.5, rel=0.1), "reward")
    assert found == logs.estimate(log, policy, method, values=PRICES)
    assert found.to_frame()["unit"].tolist() == [found.unit]


def test_a_replay_is_in_the_unit_of_its_policy(log):
    found, plain = logs.replay(log, priced()), logs.replay(log, priced(), values=None)
    rows = found.matched_rows
    assert rows.tolist() == plain.matched_rows.tolist()
    prices = np.array([PRICES[arm] for arm in log.arms])[log.arm_indices]
    assert found.value == pytest.approx(np.mean((log.rewards * prices)[rows]))
    assert (plain.value, plain.unit) == (log.rewards[rows].mean(), "reward")
    assert "mean reward times value 4." in repr(found)


def test_any_policy_can_be_measured_with_values(log):
    found = logs.replay(log, sc.SatThompson(["a", "b"], 0.7, seed=0), values=PRICES)
    assert (found.value, found.unit) == (pytest.approx(1.6, rel=0.15), "reward times value")


@pytest.mark.parametrize("judge", [logs.estimate, logs.replay])
def test_bad_values_are_refused(log, judge):
    with pytest.raises(ValueError, match="plays 'b', whose value is missing"):
        judge(log, priced(), values={"a": 1})
    with pytest.raises(ValueError, match="'auto', not 'none'"):
        judge(log, priced(), values="none")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("has_amounts", [False, True])
def test_an_arm_that_is_not_played_leaves_the_interval_alone(log, method, has_amounts):
    if has_amounts:
        log = replace(log, rewards=log.rewards * np.random.default_rng(1).lognormal(size=len(log)))
    plain = logs.estimate(log, {"a": 1}, method)
    found = logs.estimate(log, {"a": 1}, method, values={"a": 2, "b": 8000})
    assert found.interval == pytest.approx(2 * np.array(plain.interval), rel=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_the_interval_allows_for_a_dear_arm_that_has_not_sold(log, method):
    """At a rate of 1 in 1,000, more than a third of such logs have no sale of it."""
    unsold = replace(log, rewards=log.rewards * (log.arm_indices == log.arms.index("a")))
    found = logs.estimate(unsold, {"a": 0.5, "b": 0.5}, method, values={"a": 1, "b": 1000})
    assert found.interval[0] < (0.8 + 1) / 2 < found.interval[1] < 5


def test_a_target_that_is_worth_nothing(log):
    assert logs.estimate(log, {"a": 1}, values={"a": 0}).interval == (0, 0)
