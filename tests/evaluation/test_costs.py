"""Environments with costs, and the cost and the mean reward in their results."""

import pickle

import numpy as np
import pytest

import satcore as sc
from satcore.serving import Recommender

MEANS, COSTS = [0.6, 0.85, 0.95], [1.0, 4.0, 20.0]
STATED = dict(enumerate(COSTS))
ROWS = [[0.0], [1.0]]


class Second:
    def __init__(self, rng):
        pass

    def select(self):
        return 1

    def update(self, arm, reward):
        pass


class OwnPull(sc.DriftingBandit):
    def pull(self, arm):
        return super().pull(arm)

    @property
    def means(self):
        return np.array(MEANS)


ENVIRONMENTS = {
    "bernoulli": lambda costs: sc.BernoulliBandit(MEANS, costs=costs),
    "gaussian": lambda costs: sc.GaussianBandit(MEANS, costs=costs),
    "categorical": lambda costs: sc.CategoricalBandit(MEANS, np.eye(3), costs=costs),
    "drifting": lambda costs: sc.DriftingBandit([MEANS] * 2, [0, 9], costs=costs),
    "contextual": lambda costs: sc.ContextualBandit(ROWS, [MEANS] * 2, costs=costs),
}
every_environment = pytest.mark.parametrize("make", ENVIRONMENTS.values(), ids=ENVIRONMENTS)


@every_environment
@pytest.mark.parametrize("delay", [0, 5])
def test_the_cost_and_the_mean_reward_follow_from_the_pulls(make, delay):
    policies = {"leaps": sc.SatUCB(3, 0.7), "own": Second}
    policies["cheapest"] = sc.Cheapest(STATED, 0.75, family="gaussian")
    results = sc.Evaluator(make(COSTS), 3000, 2, 0.7, seed=0, delay=delay).run(policies)
    for result in results.values():
        assert result.cost[:, -1] == pytest.approx(result.pulls @ COSTS / 3000)
        assert result.mean_reward[:, -1] == pytest.approx(result.pulls @ MEANS / 3000)
    assert results["own"].cost == pytest.approx(4)
    free = sc.Evaluator(make(None), 3000, 2, 0.7, seed=0, delay=delay).run(policies)["leaps"]
    assert (free.cost, free.mean_reward, make(None).costs) == (None, None, None)
    assert free.regret.tolist() == results["leaps"].regret.tolist()


@every_environment
@pytest.mark.parametrize(
    ("costs", "message"),
    [([1, -1, 1], r"costs\[1\]"), ([1, np.nan, 1], r"costs\[1\]"), ([1, 2], "the shape")],
)
def test_bad_costs(make, costs, message):
    with pytest.raises(ValueError, match=message):
        make(costs)


@every_environment
def test_an_environment_keeps_its_own_copy_of_the_costs(make):
    env = make(costs := np.array(COSTS))
    costs[:] = env.costs[:] = 7
    assert (pickle.loads(pickle.dumps(env)).costs == COSTS).all()
    assert env.costs.shape == env.means.shape


def test_costs_by_phase_and_by_row():
    costs = [COSTS, [1, 10, 20]]
    drifting = sc.DriftingBandit([MEANS, MEANS[::-1]], [0, 10], costs=costs)
    result = sc.Evaluator(drifting, 20, 1, checkpoints=[10, 20]).run({"": Second})[""]
    assert result.cost.tolist() == [[4, 7]]
    by_row = sc.ContextualBandit(ROWS, [MEANS, [0, 0.15, 0]], costs=costs)
    result = sc.Evaluator(by_row, 20, 1).run({"": Second})[""]
    assert (result.cost[0, -1], result.mean_reward[0, -1]) == pytest.approx((7, 0.5))


@pytest.mark.parametrize(
    "policy",
    [sc.Cheapest(STATED, 0.75), lambda _: sc.Cheapest(STATED, 0.75)],
    ids=["kernel", "calls"],
)
@pytest.mark.parametrize(
    "env",
    [
        sc.DriftingBandit([MEANS] * 2, [0, 500], costs=[COSTS, [1, 100, 20]]),
        sc.ContextualBandit(ROWS, [MEANS] * 2, costs=[1, 100, 20]),
        lambda rng: OwnPull([MEANS], [0], costs=[1, 100, 20], seed=rng),
    ],
    ids=["drifting", "contextual", "own"],
)
def test_cheapest_learns_the_environments_costs(env, policy):
    result = sc.Evaluator(env, 3000, 2, seed=0).run({"": policy})[""]
    assert (result.pulls[:, 1] < 600).all()


def test_a_context_saves_in_the_compiled_loop_and_through_calls():
    def router(_):
        return sc.ContextualCheapest(STATED, 0.75, features=1)

    env = sc.ContextualBandit(ROWS, [[0.85, 0.85, 0.95], [0.35, 0.85, 0.95]], costs=COSTS)
    policies = {"plain": sc.Cheapest(STATED, 0.75), "compiled": router(None), "calls": router}
    before = pickle.dumps(policies["compiled"])
    results = sc.Evaluator(env, 4000, 2, seed=0).run(policies)
    costs = {name: result.cost[:, -1].mean() for name, result in results.items()}
    assert max(costs["compiled"], costs["calls"]) < 0.85 * costs["plain"]
    assert min(result.mean_reward[:, -1].mean() for result in results.values()) > 0.74
    assert pickle.dumps(policies["compiled"]) == before


def test_a_served_policy_has_a_cost_too():
    env = sc.BernoulliBandit(MEANS, costs=COSTS)
    with Recommender(sc.SatThompson(3, 0.8), window=1) as served:
        result = sc.Evaluator(env, 500, 1, seed=0, traffic=sc.Traffic(50)).run({"": served})[""]
    assert result.cost[:, -1] == pytest.approx(result.pulls @ COSTS / 500)


def test_the_table_shows_both_measures():
    results = sc.Evaluator(sc.BernoulliBandit(MEANS, costs=COSTS), 10, 1).run({"own": Second})
    heading, *_, row = str(results).splitlines()[-3:]
    assert ("Cost" in heading, "Mean reward" in heading) == (True, True)
    assert row.split()[-2:] == ["4.00", "0.850"]


def test_mistakes():
    env, limits = sc.BernoulliBandit(MEANS), {"slow": sc.AtMost(0.1)}
    with pytest.raises(ValueError, match="has limits, but an environment has no other metric"):
        sc.Evaluator(env, 10, 1).run({"": sc.SatThompson(3, 0.5, limits=limits)})
    costs = iter([COSTS, COSTS, None])
    with pytest.raises(ValueError, match="must have costs, or none"):
        sc.Evaluator(lambda _: sc.BernoulliBandit(MEANS, costs=next(costs)), 10, 1).run(
            {"": Second}
        )
