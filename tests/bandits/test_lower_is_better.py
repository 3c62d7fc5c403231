"""SatThompson where rewards are harms: against its reference, at rare rates, and in reports."""

import pickle
import random
from dataclasses import replace

import numpy as np
import pytest

import satcore as sc
from reference import harms
from reference.bandits import DRAW
from satcore import logs
from satcore.serving import Recommender
from support import STORED, assert_drawn_from, play, sale, totals_of_rewards
from twins import Twins

REWARDS = {
    "bernoulli": lambda rng, mean: float(rng.random() < mean),
    "gaussian": lambda rng, mean: rng.gauss(mean, 0.5),
    "revenue": lambda rng, mean: sale(rng, mean, 0.6),  # a cost's mean is about 1
}
every_family = pytest.mark.parametrize("family", REWARDS)
rare_families = pytest.mark.parametrize("family", ["bernoulli", "revenue"])


def lower(arms, threshold, family="bernoulli", seed=0, **options):
    return sc.SatThompson(
        arms, threshold, family=family, lower_is_better=True, seed=seed, **options
    )


class Pair(Twins):
    def __init__(self, arms, threshold, **options):
        self.policy = lower(arms, threshold, **options)
        self.reference = harms.rule(arms, threshold, **options)

    def tell_rewards(self, rewards):
        found = totals_of_rewards(rewards)
        amounts = {"nonzero": found.nonzero, "squares": found.squares}
        amounts = amounts if self.reference.family == "revenue" else {}
        self.tell("update_totals", found.arms, found.counts, found.sums, **amounts)


@every_family
@pytest.mark.parametrize("prior", [None, (0.5, 6.0)], ids=str)
@pytest.mark.parametrize(
    "threshold", [0.0, 0.05, 0.3, sc.WithinBest(0.1), sc.AboveControl(0.05, "arm 2")], ids=repr
)
def test_each_choice_follows_the_reference(family, prior, threshold):
    rng = random.Random(f"{family} {prior} {threshold}")
    means = {f"arm {i}": 0.7 if i == 2 else rng.uniform(0.1, 0.75) for i in range(40)}
    pair = Pair(list(means)[:7], threshold, family=family, prior=prior, detect_changes=False)

    def reward_of(arm):
        return REWARDS[family](rng, means[arm])

    def tell_totals(rows):
        pair.tell_rewards({arm: [reward_of(arm) for _ in range(20)] for arm in rows})

    pair.call_at_random(rng, means, reward_of, tell_totals, control="arm 2")


@pytest.mark.parametrize("family", ["bernoulli", "gaussian"])
@pytest.mark.parametrize("threshold", [0.3, sc.WithinBest(0.1)], ids=repr)
def test_each_change_follows_the_reference(family, threshold):
    pair = Pair([0, 1, 2], threshold, family=family, scale=0.5, detect_changes=True)
    rng, means = random.Random(0), [0.1, 0.6, 0.7]
    for step in range(6000):
        arm = pair.select()
        pair.tell("update", arm, REWARDS[family](rng, means[(arm + step // 1500) % 3]))
    status, expected = pair.policy.status(), pair.reference.detector.changes
    assert status.last_change.number == len(expected) >= 2
    assert status.counts == pytest.approx(list(pair.reference.n.values()))


@every_family
@pytest.mark.parametrize(("views", "rate"), [(8, 0.5), (200, 0.2), (8000, 0.001)])
@pytest.mark.parametrize("limits", [{}, {"among": [0, 2, 4]}], ids=str)
def test_draws_follow_the_reference_in_distribution(family, views, rate, limits):
    rng = random.Random(views)
    threshold = -5.0 if family == "gaussian" else 1e-9
    pair = Pair(range(5), threshold, family=family, patience=0, detect_changes=False)
    pair.tell_rewards(
        {arm: [1.0, *(REWARDS[family](rng, rate) for _ in range(views))] for arm in range(5)}
    )
    chances = pair.policy.probabilities(**limits)
    assert pair.reference.chances(list(chances)) == DRAW
    assert_drawn_from([pair.reference.draw(list(chances), rng) for _ in range(3000)], chances)
    assert_drawn_from([pair.policy.select(**limits) for _ in range(6000)], chances)


@rare_families
@pytest.mark.parametrize(
    "threshold", [0.0015, 0.0002, sc.WithinBest(0.1), sc.AboveControl(0.3)], ids=repr
)
def test_it_finds_the_best_of_rare_harms(family, threshold):
    rates, shares = [0.004, 0.003, 0.005, 0.001, 0.003], []
    for seed in range(8):
        policy, rng, late = lower(5, threshold, family, seed), random.Random(seed), 0
        for step in range(100_000):
            arm = policy.select()
            policy.update(arm, REWARDS[family](rng, rates[arm]))
            late += step >= 80_000 and arm == 3
        shares.append(late / 20_000)
    assert np.mean(shares) > 0.75


@every_family
def test_a_rise_is_the_change_that_unseats_an_arm(family):
    policy, rng = lower(2, 0.2, family, scale=0.5), random.Random(0)
    for means in ([0.05, 0.5], [0.5, 0.05]):
        for _ in range(20_000 if means[0] < 0.2 else 1500):
            arm = policy.select()
            policy.update(arm, REWARDS[family](rng, means[arm]))
        assert policy.select() == np.argmin(means)
    assert policy.status().last_change is not None


def test_costs_that_grow_in_size_are_a_change():
    policy = lower(2, 3.0, "revenue")
    policy.update_many([0] * 5000, [1.0] * 5000)
    policy.update_many([0] * 150, [6.0] * 150)
    change = policy.status().last_change
    assert (change.arm, change.after > 3) == (0, True)


@pytest.mark.parametrize("chance", [0.02, 1])
def test_one_large_cost_is_no_change(chance):
    rng = random.Random(0)
    for size in (10, 30, 100, 1000):
        policy = lower(2, 5.0 * chance, "revenue")
        policy.update_many([0] * 20_000, [sale(rng, chance, 0.6) for _ in range(20_000)])
        policy.update(0, size)
        assert policy.status().last_change is None


@pytest.mark.parametrize(
    ("threshold", "level", "state"),
    [
        (0.002, 0.002, "confident"),
        (0.00101, 0.00101, "satisfied"),
        (0.00099, 0.00099, "exploring"),
        (0.0001, 0.0001, "unreachable"),
        (sc.WithinBest(0.1), 0.0011, "satisfied"),
        (sc.AboveControl(0.05), 0.00475, "confident"),
        (sc.AboveControl(0.99), 0.00005, "unreachable"),
    ],
    ids=repr,
)
@rare_families
def test_the_status_is_in_the_rewards_own_unit(family, threshold, level, state):
    policy, plain = lower(3, threshold, family), sc.Thompson(3, family=family)
    events = [5000, 1000, 3]
    for each in (policy, plain):
        each.update_totals([0, 1, 2], [1e6, 1e6, 500], events, nonzero=events, squares=events)
    status, usual = policy.status(), plain.status()
    if state == "unreachable":  # the third arm is too young to be ruled out
        policy.remove_arm(2)
    assert (status.leader, policy.status().state) == (1, state)
    assert policy.threshold == pytest.approx(level)
    for name in ("means", "lower", "upper"):
        assert getattr(status, name).tolist() == getattr(usual, name).tolist()


@every_family
@pytest.mark.parametrize("threshold", [0.1, sc.WithinBest(0.1)], ids=repr)
def test_a_copy_continues_with_the_same_choices(family, threshold, tmp_path):
    policy = lower(4, threshold, family)
    play(policy, 300)
    policy.save(tmp_path / "policy.json")
    copies = pickle.loads(pickle.dumps(policy)), sc.load(tmp_path / "policy.json")
    choices = play(policy, 500)
    assert [play(twin, 500) for twin in copies] == [choices] * 2
    assert "lower_is_better=True" in repr(copies[1])


def test_without_the_option_higher_is_better():
    assert "lower_is_better=False" in repr(sc.load(STORED / "v1/SatThompson.json"))
    rule = sc.SatThompson(2, 0.5)._rule
    older = replace(rule, options={k: v for k, v in rule.options.items() if "lower" not in k})
    assert not older.metric.lower_is_better
    older.make_kernel()


def test_the_option_must_be_a_flag():
    with pytest.raises(TypeError, match="lower_is_better must be True or False"):
        sc.SatThompson(2, 0.5, lower_is_better="yes")


class Own(sc.SatThompson):
    def select(self, **limits):
        return super().select(**limits)


@pytest.mark.parametrize(
    "entrant",
    [
        lambda: lower(2, 0.1),
        lambda: Own(2, 0.1, lower_is_better=True),
        lambda: lambda rng: lower(2, 0.1),
        lambda: Recommender(lower(2, 0.1), window=1, sync_every=1),
    ],
)
def test_an_evaluator_refuses_it(entrant):
    env, traffic = sc.BernoulliBandit([0.1, 0.2]), sc.Traffic(per_second=10)
    with pytest.raises(ValueError, match=r"lower_is_better=True.*1 - x"):
        sc.Evaluator(env, 100, 2, traffic=traffic).run({"harms": entrant()})


def test_a_replay_gives_the_mean_harm():
    rng = np.random.default_rng(0)
    arms = rng.integers(3, size=30_000, dtype=np.int32)
    rewards = rng.random(len(arms)) < np.array([0.3, 0.05, 0.4])[arms]
    log = logs.Log(arms=(0, 1, 2), arm_indices=arms, rewards=1.0 * rewards)
    assert logs.replay(log, lower(log.arms, 0.1)).value == pytest.approx(0.05, abs=0.01)
