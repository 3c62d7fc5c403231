"""detect_changes in a bare policy, and the environment whose means move."""

import copy
import dataclasses
import json
import pickle
import random

import numpy as np
import pytest

import satcore as sc
from support import STORED, Variant, sale
from twins import Twins

WATCHING = [
    Variant("SatThompson", {}),
    Variant("SatThompson", {"family": "gaussian", "scale": 0.5}),
    Variant("SatGittins", {}),
]
every_watcher = pytest.mark.parametrize("variant", WATCHING, ids=str)


def run(policy, env, steps):
    for _ in range(steps):
        arm = policy.select()
        policy.update(arm, env.pull(arm))


@pytest.mark.parametrize(
    "variant", [*WATCHING, Variant("SatThompson", {"family": "gaussian", "scale": 0.35})], ids=str
)
@pytest.mark.parametrize("threshold", [0.6, 0.99])
def test_each_choice_and_each_change_follows_the_reference(variant, threshold):
    rng, twins = random.Random(0), Twins(variant, range(5), threshold)
    for phase in range(8):
        means = [0.3, 0.2, 0.4, 0.1, 0.3]
        means[phase % 2] = 0.9 if phase < 6 else 0.05
        for _ in range(400):
            arm = twins.select()
            twins.tell("update", arm, float(rng.random() < means[arm]))
        twins.tell("update_totals", [2, 3], [40, 40], [16, 4])
        if phase == 4:
            twins.tell("remove_arm", 4)
        twins.compare_statistics()
        assert twins.policy.status().counts == pytest.approx(list(twins.reference.n.values()))
    changes, last = twins.reference.detector.changes, twins.policy.status().last_change
    assert last.number == len(changes) >= 4
    assert (last.arm, last.at, last.before, last.after) == pytest.approx(changes[-1])


@pytest.mark.parametrize("rule", [sc.SatThompson, sc.SatGittins])
@pytest.mark.parametrize("good_run", [10**4, 10**7])
def test_a_fall_is_noticed_soon_however_long_the_good_run(rule, good_run):
    policy = rule(3, 0.03)
    policy.update_totals(range(3), [good_run, 5000, 5000], [0.06 * good_run, 50, 25])
    env = sc.BernoulliBandit([0.005, 0.01, 0.05])  # the arm that looked worst is now the best
    pulls = sc.Evaluator(env, 10_000, 21, seed=0).run({"it": policy})["it"].pulls
    assert np.median(pulls[:, 0]) < 1000
    assert np.median(pulls[:, 2]) > 8000


@pytest.mark.parametrize("threshold", [0.4, sc.WithinBest(0.1)], ids=repr)
def test_revenue_and_moving_thresholds_leave_a_fallen_arm(threshold):
    rng = random.Random(0)
    policy = sc.SatThompson(2, threshold, family="revenue", seed=0)
    for chances, steps in (([0.05, 0.002], 30_000), ([0.002, 0.04], 8000)):
        for _ in range(steps):
            arm = policy.select()
            policy.update(arm, sale(rng, chances[arm]))
    assert policy.status().last_change.arm == 0
    assert policy.probabilities()[1] > 0.9
    assert copy.deepcopy(policy).select_many(50) == policy.select_many(50)


def test_the_default_policy_drops_an_arm_that_has_died():
    policy = sc.SatThompson(3, 0.03, seed=0)
    run(policy, sc.BernoulliBandit([0.06, 0.01, 0.01], seed=0), 30_000)
    before = policy.counts
    run(policy, sc.BernoulliBandit([0, 0.04, 0.01], seed=0), 30_000)
    dead, good, _ = policy.counts - before
    assert dead < 2000 < 25_000 < good
    assert policy.status().leader == 1


@pytest.mark.parametrize("std", [1.5, 30])
def test_gaussian_rewards_wider_than_the_scale_raise_an_alarm_only_when_they_fall(std):
    policy = sc.SatThompson(1, 0, family="gaussian")
    rng = np.random.default_rng(0)
    policy.update_many([0] * 20_000, rng.normal(std, std, 20_000))
    assert policy.status().counts[0] > 19_900
    policy.update_many([0] * 500, rng.normal(-std, std, 500))
    assert policy.status().counts[0] < 500
    assert policy.status().last_change.after < 0


def test_gaussian_totals_wider_than_the_scale_do_the_same():
    policy = sc.SatThompson(1, 0, family="gaussian")
    sums = np.random.default_rng(0).normal(100, 30 * np.sqrt(100), 200)
    policy.update_totals([0] * 200, [100] * 200, sums)
    assert policy.status().counts[0] > 19_000
    policy.update_totals([0], [100], [-6000])
    assert policy.status().means[0] < -10


def test_an_arm_that_was_left_is_noticed_to_rise():
    policy = sc.SatThompson(2, 0.5)
    policy.update_totals([0, 1], [10**6, 10**6], [10**5, 2 * 10**5])
    policy.update_many([0] * 40, [1, 1, 1, 0] * 10)
    status = policy.status()
    assert (status.last_change.arm, status.counts[1], policy.select()) == (0, 10**6, 0)


def test_a_shared_cycle_costs_less_each_time():
    rates, day = np.array([0.01, 0.02, 0.025, 0.06]), 100_000
    env = sc.DriftingBandit([rates, rates / 4] * 6, np.arange(12) * day // 2)
    policy = sc.SatThompson(4, 0.03)
    regret = sc.Evaluator(env, 6 * day, 10, seed=0, checkpoints=6).run({"it": policy})["it"].regret
    daily = np.diff(regret.mean(axis=0), prepend=0)
    assert daily[2:].mean() < daily[0] / 2
    assert daily.sum() < 0.02 * 6 * day * env.means.max(axis=1).mean()


@every_watcher
def test_steady_rates_raise_no_alarm(variant):
    for seed in range(10):
        policy = variant.policy(4, 0.31, seed)
        run(policy, sc.BernoulliBandit([0.1, 0.29, 0.3, 0.31], seed=seed), 5000)
        assert policy.status().last_change is None


@every_watcher
def test_resumption_is_exact_across_a_change(variant, tmp_path):
    env = sc.DriftingBandit([[0.9, 0.1], [0.1, 0.9], [0.9, 0.1]], [0, 300, 600], seed=0)
    policy = variant.policy(2)
    run(policy, env, 603)
    policy.save(tmp_path / "policy.json")
    resumed = sc.load(tmp_path / "policy.json")
    run(resumed, pickle.loads(pickle.dumps(env)), 300)
    run(policy, env, 300)
    assert resumed._describe() == policy._describe()
    assert (resumed.status().last_change.number, resumed.counts.sum()) == (2, 903)


def test_a_change_outlives_its_arm():
    policy = sc.SatThompson(["a", "b", "c"], 0.5)
    policy.update_many(["b"] * 300, [1] * 200 + [0] * 100)
    policy.remove_arm("a")
    assert policy.status().last_change.arm == "b"
    policy.remove_arm("b")
    assert policy.status().last_change.arm is None


def test_a_stored_file_still_opens():
    policy = sc.load(STORED / "v1-additions/changed.json")
    assert policy.counts.tolist() == [300, 1000]
    assert (policy.status().last_change.arm, policy.status().counts[1]) == ("a", 8)


@pytest.mark.parametrize("detect_changes", [False, True])
def test_a_saved_policy_states_and_keeps_its_setting(detect_changes, tmp_path):
    path = tmp_path / "policy.json"
    sc.SatThompson(1, 0.5, detect_changes=detect_changes).save(path)
    assert json.loads(path.read_text())["body"]["options"]["detect_changes"] is detect_changes
    policy = sc.load(path)
    policy.update_many([0] * 300, [1] * 200 + [0] * 100)
    assert (policy.status().last_change is not None) == detect_changes


@pytest.fixture
def pickled():
    """What satcore 0.2.0 pickled. The file never changes."""
    return pickle.loads((STORED / "v1-additions/statuses.pickle").read_bytes())


def test_a_policy_that_was_pickled_without_the_option_does_not_detect(pickled):
    policy = copy.deepcopy(pickled["policy"])
    policy.update_many(["a"] * 100, [0] * 100)
    assert (policy.status().last_change, policy.status().counts[0]) == (None, 400)


def test_pickled_statuses_open_whole(pickled):
    steady, changed, served = (pickled[name] for name in ("steady", "changed", "served"))
    assert type(steady) is type(changed) is sc.Status
    assert (steady.last_change, steady.state, steady.counts[0]) == (None, "confident", 300)
    assert dataclasses.astuple(changed.last_change) == ("a", 206, 200 / 206, 0, 1)
    assert (served.last_change.at, served.recent_mean) == (1_800_000_077, 0.5)
    for status in (steady, changed, served):
        assert repr(dataclasses.replace(status)) == repr(status)


def test_regret_is_against_the_means_in_force():
    env = sc.DriftingBandit([[0.5, 0.9], [0.7, 0.2], [0.1, 0.4]], [0, 10, 30])

    class First:
        def __init__(self, rng): ...
        def select(self):
            return 0

        def update(self, arm, reward): ...

    result = sc.Evaluator(env, 50, 1, 0.6, checkpoints=[5, 10, 31, 50]).run({"it": First})["it"]
    assert result.regret[0] == pytest.approx([2, 4, 4.3, 10])
    assert result.satisficing_regret[0] == pytest.approx([0.5, 1, 1.5, 11])
    assert result.pulls.tolist() == [[50, 0]]
    moving = sc.Evaluator(env, 50, 1, sc.WithinBest(0.5)).run({"it": First})["it"]
    assert moving.satisficing_regret[0, -1] == pytest.approx(2)


@pytest.mark.parametrize("delay", [0, 3])
def test_a_compiled_run_draws_from_each_phase(delay):
    env = sc.DriftingBandit([[1, 0], [0, 1]], [0, 500])
    policy = sc.SatThompson(2, 0.9)
    pulls = sc.Evaluator(env, 1000, 3, seed=0, delay=delay).run({"it": policy})["it"].pulls
    assert (abs(pulls - 500) < 15).all()


@pytest.mark.parametrize(
    ("means", "starts", "message"),
    [
        ([[0.1], [0.2], [0.3]], [0, 9, 9], r"out of order: starts\[2\] is 9"),
        ([[0.1], [0.2]], [5, 9], "must start at 0"),
        ([[0.1], [0.2]], [0], "2 rows, one for each phase, but starts has 1"),
        ([[0.1], [1.2]], [0, 1], r"means\[1, 0\] must lie in"),
        ([0.1, 0.2], [0, 1], "2-dimensional"),
        ([[0.1], [0.2]], [0, 1.5], "must be an integer"),
    ],
)
def test_bad_phases(means, starts, message):
    with pytest.raises(ValueError, match=message):
        sc.DriftingBandit(means, starts)
