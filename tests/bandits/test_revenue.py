"""The revenue family: its rules against their reference, its units and its bad input."""

import math
import pickle
import random

import numpy as np
import pytest

import satcore as sc
from reference.revenue import RevenueSatThompson
from support import STORED, assert_drawn_from, sale, totals_of_rewards
from twins import Triplets


def triplets(arms, threshold, **options):
    return Triplets(
        sc.SatThompson(arms, threshold, family="revenue", detect_changes=False, **options, seed=0),
        RevenueSatThompson(arms, threshold, **options),
        sc.Thompson(arms, family="revenue", **options),
    )


def tell(update_totals, totals):
    amounts = {"nonzero": totals.nonzero, "squares": totals.squares}
    update_totals(totals.arms, totals.counts, totals.sums, **amounts)


@pytest.mark.parametrize("threshold", [10, 400])
@pytest.mark.parametrize("options", [{}, {"prior": (0.5, 20.0)}], ids=str)
def test_each_choice_follows_the_reference(threshold, options):
    rng = random.Random(f"{threshold} {options}")
    chances = {f"arm {i}": rng.uniform(0.02, 0.4) for i in range(40)}
    three = triplets(list(chances)[:7], threshold, **options)

    def tell_totals(rows):
        rewards = {arm: [sale(rng, chances[arm]) for _ in range(20)] for arm in rows}
        tell(lambda *a, **k: three.tell("update_totals", *a, **k), totals_of_rewards(rewards))

    three.call_at_random(rng, chances, lambda arm: sale(rng, chances[arm]), tell_totals)
    assert (three.picks if threshold == 10 else three.draws) > 10


@pytest.mark.parametrize("views", [3, 60, 3000])
@pytest.mark.parametrize("limits", [{}, {"exclude": [1]}, {"among": [0, 2, 4]}], ids=str)
def test_draws_follow_the_reference_in_distribution(views, limits):
    rng = random.Random(views)
    totals = totals_of_rewards({arm: [sale(rng, 0.1) for _ in range(views)] for arm in range(4)})
    arms = range(5 if views < 1000 or "among" in limits else 4)  # the fifth is untried
    policy, reference = sc.Thompson(arms, family="revenue", seed=0), RevenueSatThompson(arms)
    tell(policy.update_totals, totals)
    tell(reference.update_totals, totals)
    chances = policy.probabilities(**limits)
    assert_drawn_from([reference.draw(list(chances), rng) for _ in range(3000)], chances)
    assert_drawn_from([policy.select(**limits) for _ in range(6000)], chances)


def shop(policy, steps, unit=1, seed=0):
    rng, choices = random.Random(seed), []
    for _ in range(steps):
        choices.append(policy.select())
        policy.update(choices[-1], sale(rng, 0.02 * (1 + choices[-1])) * unit)
    return choices


MAKERS = {
    "Thompson": lambda unit: sc.Thompson(5, family="revenue", seed=0),
    "a number": lambda unit: sc.SatThompson(5, 4 * unit, family="revenue", seed=0),
    "WithinBest": lambda unit: sc.SatThompson(5, sc.WithinBest(0.1), family="revenue", seed=0),
}


@pytest.mark.parametrize("name", MAKERS)
def test_no_choice_depends_on_the_unit(name):
    choices = shop(MAKERS[name](1), 5000)
    for unit in (2.0**-40, 2.0**60, 100):
        assert shop(MAKERS[name](unit), 5000, unit) == choices
    assert np.mean(choices[-1000:]) > 2.5


@pytest.mark.parametrize("name", MAKERS)
def test_a_copy_continues_with_the_same_choices(name, tmp_path):
    policy = MAKERS[name](1)
    for steps in (0, 7, 2000):
        shop(policy, steps, seed=steps)
        policy.save(tmp_path / "policy.json")
        copies = pickle.loads(pickle.dumps(policy)), sc.load(tmp_path / "policy.json")
        choices = shop(policy, 500)
        assert [shop(twin, 500) for twin in copies] == [choices] * 2


def test_a_stored_file_still_opens():
    policy, fresh = sc.load(STORED / "v1-additions/revenue.json"), sc.Thompson(2, family="revenue")
    fresh.update_totals([0, 1], [100, 50], [90, 60], nonzero=[3, 2], squares=[3500, 2000])
    assert policy.means.tolist() == [0.9, 1.2]
    assert policy.probabilities() == pytest.approx(fresh.probabilities())


@pytest.mark.parametrize("rewards", [[1e-300, 0, 5e-324], [1e100, 0, 1e-100], [7, 7, 7]])
@pytest.mark.parametrize("name", MAKERS)
def test_extreme_amounts_leave_sound_chances(name, rewards):
    policy = MAKERS[name](1)
    policy.update_many([0, 1, 0] * 9, rewards * 9)
    assert sum(policy.probabilities().values()) == pytest.approx(1)
    assert policy.select() in policy.arms
    assert not np.isnan(policy.status().upper[:2]).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.update(0, -0.01), "0 or more"),
        (lambda p: p.update(0, math.inf), "reward"),
        (lambda p: p.update_many([0, 1], [5, -5]), r"0 or more"),
        (lambda p: p.update_totals([0], [10], [5]), "nonzero"),
        (lambda p: p.update_totals([0], [10], [-5], nonzero=[1], squares=[25]), "0 or more"),
        (lambda p: p.update_totals([0], [10], [5], nonzero=[11], squares=[25]), "above 0"),
        (lambda p: p.update_totals([0], [10], [5], nonzero=[0], squares=[25]), "above 0"),
        (lambda p: p.update_totals([0], [10], [50], nonzero=[2], squares=[50]), "squares"),
        (lambda p: p.update_totals([0], [10], [5], nonzero=[1, 1], squares=[25]), "nonzero"),
        (lambda p: sc.SatThompson(2, -1, family="revenue"), "0 or more"),
    ],
)
def test_bad_input_changes_nothing(call, message):
    policy = sc.Thompson(2, family="revenue", seed=0)
    policy.update(1, 12.5)
    before = pickle.dumps(policy)
    with pytest.raises(ValueError, match=message):
        call(policy)
    assert pickle.dumps(policy) == before


def test_an_evaluator_runs_it_and_refuses_negative_rewards():
    env = sc.CategoricalBandit([0, 10, 200], [[97, 3, 0], [98, 0, 2]])
    policy = sc.Thompson(2, family="revenue")
    pulls = sc.Evaluator(env, 3000, 4, seed=0).run({"": policy})[""].pulls
    assert pulls[:, 1].mean() > 2000
    with pytest.raises(ValueError, match="0 or more"):
        sc.Evaluator(sc.GaussianBandit([1, 2]), 100, 2).run({"": policy})


def test_status_intervals_hold_the_true_means():
    rng, policy = random.Random(0), sc.SatThompson(2, 1.0, family="revenue")
    for arm, chance in enumerate([0.005, 0.05]):
        policy.update_many([arm] * 40_000, [sale(rng, chance) for _ in range(40_000)])
    status, truth = policy.status(), np.array([0.005, 0.05]) * 30 * math.exp(0.5)
    assert ((status.lower < truth) & (truth < status.upper)).all()
    assert (status.state, status.leader) == ("confident", 1)
