"""WithinBest and AboveControl: the rule against its reference, and what the policy reports."""

import copy
import math
import pickle
import random

import numpy as np
import pytest

import satcore as sc
from reference.relative import RELATIVE
from support import STORED, assert_drawn_from, play, sale, totals_of_rewards
from twins import Triplets

THRESHOLDS = [sc.WithinBest(0.1), sc.WithinBest(0.6), sc.AboveControl(0.05, "arm 2")]
MODELS = [
    {"family": "bernoulli"},
    {"family": "bernoulli", "prior": (0.5, 6.0)},
    {"family": "gaussian", "prior": (-0.2, 0.5), "scale": 0.7},
    {"family": "revenue"},
]
REWARDS = {
    "bernoulli": lambda rng, mean: float(rng.random() < mean),
    "gaussian": lambda rng, mean: rng.gauss(2 * mean - 1.2, 0.7),  # most means are negative
    "revenue": sale,
}
every_threshold = pytest.mark.parametrize("threshold", THRESHOLDS, ids=repr)
every_model = pytest.mark.parametrize("model", MODELS, ids=str)


def triplets(arms, threshold, model):
    return Triplets(
        sc.SatThompson(arms, threshold, **model, detect_changes=False, seed=0),
        RELATIVE[model["family"]](arms, threshold, **model),
        sc.Thompson(arms, **model),
    )


@every_threshold
@every_model
def test_each_choice_follows_the_reference(threshold, model):
    rng = random.Random(f"{threshold} {model}")
    means = {f"arm {i}": 0.15 if i == 2 else rng.uniform(0.05, 0.75) for i in range(40)}
    three = triplets(list(means)[:7], threshold, model)

    def reward_of(arm):
        return REWARDS[model["family"]](rng, means[arm])

    def tell_totals(rows):
        found = totals_of_rewards({arm: [reward_of(arm) for _ in range(20)] for arm in rows})
        amounts = {"nonzero": found.nonzero, "squares": found.squares}
        amounts = amounts if model["family"] == "revenue" else {}
        three.tell("update_totals", found.arms, found.counts, found.sums, **amounts)

    three.call_at_random(rng, means, reward_of, tell_totals, control="arm 2")
    assert min(three.draws, three.picks) > 0


@every_threshold
@every_model
def test_a_long_plain_run(threshold, model):
    """Nothing but select and update, so that the trees are seldom rebuilt."""
    rng, means = random.Random(1), {f"arm {i}": (i + 1) / 24 for i in range(19)}
    three = triplets(list(means), threshold, model)
    for step in range(1500):
        arm = three.select()
        three.tell("update", arm, REWARDS[model["family"]](rng, means[arm]))
        if step % 50 == 0:
            three.compare_probabilities()
    three.compare_statistics()


def test_an_unsettled_rule_makes_a_thompson_draw():
    policy, thompson = sc.SatThompson(3, sc.WithinBest(0.01), seed=0), sc.Thompson(3)
    for each in (policy, thompson):
        each.update_totals(range(3), [9000, 9000, 9000], [900, 890, 870])
    assert_drawn_from(policy.select_many(5000), thompson.probabilities())


def test_the_level_follows_the_means():
    within = sc.SatThompson(["old", "b", "c"], sc.WithinBest(0.1))
    above = sc.SatThompson(["old", "b", "c"], sc.AboveControl(0.5))
    assert math.isnan(within.threshold)
    assert within.status().state == "exploring"
    for policy in (within, above):
        policy.update_totals(["b"], [100_000], [3000])
    assert within.threshold == pytest.approx(0.027)
    assert math.isnan(above.threshold)
    for policy in (within, above):
        policy.update_totals(["old", "c"], [100_000, 100_000], [1000, 500])
    assert above.threshold == pytest.approx(0.015)
    assert within.status().state == above.status().state == "confident"
    assert (within.threshold_rule, above.threshold_rule) == (
        sc.WithinBest(0.1),
        sc.AboveControl(0.5),
    )
    assert (sc.SatUCB(2, 0.3).threshold_rule, sc.UCB1(2).threshold_rule) == (0.3, None)


def test_a_level_below_a_negative_best_mean():
    policy = sc.SatThompson(2, sc.WithinBest(0.1), family="gaussian")
    policy.update_many([0, 1], [-10, -20])
    assert policy.threshold == pytest.approx(-11)


def test_the_control_stays_and_keeps_its_part():
    policy = sc.SatThompson(["a", "old", "b"], sc.AboveControl(0, "old"), seed=0)
    policy.update_totals(policy.arms, [10_000] * 3, [50, 100, 200])
    with pytest.raises(ValueError, match="control"):
        policy.remove_arm("old")
    policy.remove_arm("a")
    assert (policy.arms, policy.threshold) == (("old", "b"), 0.01)
    assert policy.probabilities() == {"old": 0, "b": 1}
    with pytest.raises(ValueError, match="control"):
        sc.SatThompson(["a", "b"], sc.AboveControl()).remove_arm("a")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        *((lambda x=x: sc.WithinBest(x), ValueError, "slack") for x in (0, 1, -0.1, math.nan)),
        (lambda: sc.WithinBest("0.1"), TypeError, "slack"),
        (lambda: sc.AboveControl(-0.1), ValueError, "margin"),
        (lambda: sc.AboveControl(0, 1.5), TypeError, "an int or a str"),
        (lambda: sc.SatThompson(["a"], sc.AboveControl(0, "z")), ValueError, "'z' is not one of"),
        (lambda: sc.SatUCB(2, sc.WithinBest(0.1)), TypeError, "SatThompson"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@every_threshold
@every_model
def test_a_copy_continues_with_the_same_choices(threshold, model, tmp_path):
    policy = sc.SatThompson([f"arm {i}" for i in range(12)], threshold, seed=0, **model)
    for steps, removed in ((0, "arm 0"), (7, "arm 1"), (300, "arm 5")):
        play(policy, steps)
        policy.remove_arm(removed)
        play(policy, steps)
        policy.save(tmp_path / "policy.json")
        copies = copy.copy(policy), pickle.loads(pickle.dumps(policy))
        copies += (sc.load(tmp_path / "policy.json"),)
        choices = play(policy, 200)
        for twin in copies:
            assert (repr(twin), twin.threshold_rule) == (repr(policy), threshold)
            assert play(twin, 200) == choices


@pytest.mark.parametrize(
    ("name", "rule", "level"),
    [
        ("WithinBest", sc.WithinBest(0.1), 0.63),
        ("AboveControl", sc.AboveControl(0.5, "7"), 0.3),
    ],
)
def test_stored_files_still_open(name, rule, level):
    policy = sc.load(STORED / f"v1-additions/{name}.json")
    assert (policy.arms, policy.counts.tolist()) == (("007", "7", "é"), [10, 2.5, 0])
    assert (policy.threshold_rule, policy.threshold) == (rule, pytest.approx(level))


@pytest.mark.parametrize(
    ("threshold", "level"), [(sc.WithinBest(0.25), 0.6), (sc.AboveControl(0.5, 1), 0.75)]
)
def test_an_evaluator_measures_against_the_level_of_the_true_means(threshold, level):
    env, policies = sc.BernoulliBandit([0.2, 0.5, 0.8]), {"": sc.SatThompson(3, threshold)}
    relative, fixed = (
        sc.Evaluator(env, 500, 4, each, seed=0).run(policies)[""] for each in (threshold, level)
    )
    assert relative.satisficing_regret == pytest.approx(fixed.satisficing_regret)
    assert 0 < np.median(relative.satisficing_regret[:, -1]) < 10
