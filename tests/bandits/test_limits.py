"""SatThompson with limits: against its reference, in a run, and in its status."""

import pickle
import random
from collections import Counter

import pytest

import satcore as sc
from reference import limits as reference
from twins import Twins

LIMITS = {
    "bounce": sc.AtMost(0.3),
    "order": sc.AtLeast(20, family="revenue"),
    "mood": sc.AtLeast(-1, family="gaussian"),
}
BOUNCE = {"bounce": LIMITS["bounce"]}


class Measured(Twins):
    """Records some metrics with each reward, and counts the choices by what the limits left."""

    def __init__(self, arms, threshold, limits, measure):
        options = {"limits": limits, "detect_changes": False}
        self.policy = sc.SatThompson(arms, threshold, **options, seed=0)
        self.reference = reference.SatThompson(arms, threshold, **options)
        self.measure, self.cases = measure, Counter()

    def tell(self, method, *arguments):
        super().tell(method, *arguments)
        if method == "update":
            super().tell("record", arguments[0], self.measure(arguments[0]))

    def check(self, arm, eligible):
        within = self.reference.within_limits(eligible)
        assert arm in within
        self.cases["closest" if self.reference.breach(arm) else len(within) < len(eligible)] += 1
        return super().check(arm, eligible)

    def compare_probabilities(self, **only):
        super().compare_probabilities(**only)
        found = self.policy.probabilities(**only)
        within = self.reference.within_limits(self.eligible(**only))
        assert sum(found[arm] for arm in within) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("threshold", [0.4, 0.97])
@pytest.mark.parametrize("names", [*([name] for name in LIMITS), list(LIMITS)], ids=str)
def test_each_choice_is_the_references(threshold, names):
    rng = random.Random(f"{threshold} {names}")
    means = {f"arm {i}": rng.uniform(0.05, 0.75) for i in range(8)}
    harms = dict(zip(means, [0.9, 0.1, 1, 0.6, 0.3, 0.8, 0, 0.95], strict=True))

    def measure(arm):
        values = {
            "bounce": float(rng.random() < harms[arm]),
            "order": rng.expovariate(1 / (31 - 30 * harms[arm])),
            "mood": rng.gauss(-3 * harms[arm], 1),
        }
        return {name: values[name] for name in names if rng.random() < 0.8}

    def tell_totals(rows):
        twins.tell("update_totals", rows, [7] * len(rows), [7 * means[arm] for arm in rows])

    twins = Measured(list(means)[:5], threshold, {name: LIMITS[name] for name in names}, measure)
    twins.call_at_random(rng, means, lambda arm: float(rng.random() < means[arm]), tell_totals)
    assert twins.cases.keys() == {"closest", True, False}


def run(policy, arms, steps, seed=0):
    """`arms` has each one's chance of a reward, and that of a bounce."""
    rng, choices = random.Random(seed), []
    for _ in range(steps):
        choices.append(arm := policy.select())
        policy.update(arm, rng.random() < arms[arm][0])
        policy.record(arm, {"bounce": rng.random() < arms[arm][1]})
    return choices


ARMS = {"plain": (0.1, 0.1), "loud": (0.6, 0.6), "calm": (0.4, 0.1)}


@pytest.mark.parametrize("threshold", [0.3, sc.WithinBest(0.1), sc.AboveControl(0.5)], ids=str)
def test_it_settles_on_a_good_arm_that_keeps_the_limit(threshold):
    policy = sc.SatThompson(ARMS, threshold, limits=BOUNCE, seed=0)
    assert run(policy, ARMS, 4000).count("calm") > 3600
    status = policy.status()
    assert (status.leader, status.limits["bounce"].state) == ("calm", "kept")
    assert status.state in ("satisfied", "confident")
    if isinstance(threshold, sc.WithinBest):
        assert policy.threshold == pytest.approx(0.9 * policy.means[2])


def test_the_limits_come_before_the_reward():
    policy = sc.SatThompson(ARMS, 0.5, limits=BOUNCE, seed=0)
    assert run(policy, ARMS, 4000).count("calm") > 3600
    assert policy.status().leader == "calm"
    assert policy.status().state in ("exploring", "unreachable")


def test_if_every_arm_breaks_a_limit_the_closest_is_played_and_none_leads():
    arms = {"a": (0.9, 0.9), "b": (0.1, 0.5), "c": (0.9, 0.8)}
    policy = sc.SatThompson(arms, 0.5, limits=BOUNCE, seed=0)
    assert run(policy, arms, 4000).count("b") > 3600
    status = policy.status()
    assert (status.leader, status.state) == (None, "unreachable")
    assert status.limits["bounce"].state == "unreachable"


def test_an_arm_that_starts_to_break_a_limit_is_left_and_one_that_was_unlucky_comes_back():
    arms = {"a": (0.6, 0.1), "b": (0.2, 0.1)}
    policy = sc.SatThompson(arms, 0.5, limits=BOUNCE, seed=0)
    for _ in range(4):
        policy.record("a", {"bounce": 1})
    assert policy.select() == "b"
    assert run(policy, arms, 5000).count("a") > 4000
    assert run(policy, arms | {"a": (0.6, 0.7)}, 2000).count("a") < 200


def test_an_arm_is_not_confident_before_it_surely_keeps_the_limit():
    policy = sc.SatThompson(["a", "b"], 0.3, limits=BOUNCE)
    policy.update_totals(["a"], [1000], [600])
    assert (policy.status().state, policy.status().limits["bounce"].state) == (
        "satisfied",
        "at risk",
    )
    for _ in range(200):
        policy.record("a", {"bounce": 0})
    assert (policy.status().state, policy.status().limits["bounce"].state) == ("confident", "kept")


def test_a_copy_keeps_the_metrics(tmp_path):
    policy = sc.SatThompson(ARMS, 0.5, limits={"bounce": sc.AtMost(0.3, missing="ignore")}, seed=0)
    run(policy, ARMS, 200)
    policy.remove_arm("plain")
    policy.save(tmp_path / "policy.json")
    copies = [sc.load(tmp_path / "policy.json"), pickle.loads(pickle.dumps(policy))]
    choices = run(policy, ARMS, 300)
    for twin in copies:
        assert run(twin, ARMS, 300) == choices
        assert repr(twin.status()) == repr(policy.status())
