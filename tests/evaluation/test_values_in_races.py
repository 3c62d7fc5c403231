"""Races in which a policy has values, so that all are measured by the reward times the value."""

import numpy as np
import pytest

import satcore as sc
from satcore.serving import Recommender

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PRICES = {"pen": 1.0, "lamp": 10.0, "mug": 4.0}  # in an order that is not the sorted one
MEANS, EARNED = np.array([0.8, 0.3, 0.5]), np.array([0.8, 3.0, 2.0])
ENV = sc.ContextualBandit([[0.0], [1.0]], [MEANS] * 2, costs=[1, 2, 3])


class Own(sc.ContextualSatThompson):
    def select(self, context):
        return super().select(context)


def priced(values=PRICES, rule=sc.ContextualSatThompson):
    return rule(list(values), 2.5, features=1, values=values, seed=0)


def served(policy):
    return Recommender(policy, window=1, sync_every=2, secret="key", seed=0)


def race(policies, threshold=2.5, env=ENV):
    return sc.Evaluator(env, 600, 2, threshold, seed=0, traffic=sc.Traffic(20)).run(policies)


@pytest.mark.parametrize(
    "make",
    [priced, lambda: priced(rule=Own), lambda: served(priced())],
    ids=["compiled", "subclass", "served"],
)
def test_one_policy_with_values_sets_the_unit_of_all(make):
    results = race(
        {
            "clicks": sc.ContextualSatThompson(3, 0.7, features=1, seed=0),
            "priced": make(),
            "plain": sc.SatThompson(3, 0.7, seed=0),
            "served": served(sc.SatThompson(3, 0.7, seed=0)),
            "made": lambda rng: priced(),
        }
    )
    for each in results.values():
        assert each.unit == "reward times value"
        assert each.regret[:, -1] == pytest.approx(each.pulls @ [2.2, 0, 1])
        assert each.satisficing_regret[:, -1] == pytest.approx(each.pulls @ [1.7, 0, 0.5])
        assert each.sufficient_regret[:, -1] == pytest.approx(each.pulls @ [2.2, 0, 1])
        assert each.mean_reward[:, -1] == pytest.approx(each.pulls @ EARNED / 600)
        assert each.cost[:, -1] == pytest.approx(each.pulls @ [1, 2, 3] / 600)
    assert results["priced"].regret[:, -1].max() < results["clicks"].regret[:, -1].min() / 3


def test_values_change_the_measure_of_a_rival_and_not_its_choices():
    rival = {"rival": sc.SatThompson(3, 0.7, seed=0)}
    alone, beside = (race(rival | more)["rival"] for more in ({}, {"priced": priced()}))
    assert alone.pulls.tolist() == beside.pulls.tolist()
    assert alone.unit == "reward"
    assert alone.regret[:, -1] == pytest.approx(alone.pulls @ (0.8 - MEANS))


@pytest.mark.parametrize(
    ("threshold", "level"), [(sc.WithinBest(0.2), 2.4), (sc.AboveControl(0.1, "mug"), 2.2)]
)
def test_a_relative_threshold_follows_the_values(threshold, level):
    found = race({"": priced()}, threshold)[""]
    assert found.satisficing_regret[:, -1] == pytest.approx(found.pulls @ (level - EARNED).clip(0))


def test_the_table_and_the_plot_name_the_unit():
    results = race({"": priced()})
    assert "Regret (reward times value)" in repr(results)
    assert "Cost (" not in repr(results)
    pyplot = pytest.importorskip("matplotlib.pyplot")
    figure = results.plot("regret")
    assert figure.axes[0].get_ylabel() == "Regret (reward times value)"
    pyplot.close(figure)


def test_a_race_has_one_unit():
    for other in (priced(PRICES | {"mug": 5.0}), served(priced(dict(sorted(PRICES.items()))))):
        with pytest.raises(ValueError, match="'a' and 'b' have different values"):
            race({"a": priced(), "b": other})
    with pytest.raises(ValueError, match="give the policy itself"):
        race({"made": lambda rng: priced()})
    with pytest.raises(ValueError, match="has 2 arms, but the environment has 3"):
        race({"short": priced({"pen": 1.0, "lamp": 10.0})})
    with pytest.raises(TypeError, match="needs a ContextualBandit"):
        race({"priced": priced()}, env=sc.BernoulliBandit(MEANS))
