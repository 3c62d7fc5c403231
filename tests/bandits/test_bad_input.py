"""Bad input raises an error that names its cause, and changes nothing."""

import pickle
from contextlib import contextmanager

import numpy as np
import pytest

import satcore as sc
from support import every_rule, play

NAN, INF = float("nan"), float("inf")


@contextmanager
def unchanged(policy):
    before = pickle.dumps(policy)
    yield
    assert pickle.dumps(policy) == before
    assert play(policy, 30) == play(pickle.loads(before), 30)


BAD_CALLS = [
    (lambda p: p.update("a", NAN), ValueError, "finite, not nan"),
    (lambda p: p.update("a", -INF), ValueError, "finite, not -inf"),
    (lambda p: p.update("a", 1e308), ValueError, "within 1e"),
    (lambda p: p.update("a", 10**400), ValueError, "within 1e"),
    (lambda p: p.update("a", "1"), TypeError, "real number, not str"),
    (lambda p: p.update("a", None), TypeError, "real number, not NoneType"),
    (lambda p: p.update("a", np.complex128(1)), TypeError, "real number"),
    (lambda p: p.update("z", 1.0), KeyError, "unknown arm 'z'"),
    (lambda p: p.update(0, 1.0), KeyError, "unknown arm 0"),
    (lambda p: p.update(["a"], 1.0), TypeError, "int or a str, not list"),
    (lambda p: p.update_many(["a", "b"], [1, NAN]), ValueError, "row 1: .*finite"),
    (lambda p: p.update_many(["a", "b", "z"], [1, 1, 1]), KeyError, "row 2: unknown arm 'z'"),
    (lambda p: p.update_many(["a", None], [1, 1]), TypeError, "row 1: "),
    (lambda p: p.update_many(["a", "b"], [1]), ValueError, "2 arms but 1 rewards"),
    (lambda p: p.update_many("ab", [1, 1]), TypeError, "arms must be a list"),
    (lambda p: p.update_totals(["a", "b"], [1, -1], [0, 0]), ValueError, "row 1: a count"),
    (lambda p: p.update_totals(["a", "b"], [1, 1], [0, NAN]), ValueError, "row 1: a sum"),
    (lambda p: p.update_totals(["a"], [0], [1]), ValueError, "row 0: .*sum"),
    (lambda p: p.update_totals(["a", "z"], [1, 1], [0, 0]), KeyError, "row 1: unknown"),
    (lambda p: p.update_totals(["a"], [1e300], [0]), ValueError, "add up to at most"),
    (lambda p: p.update_totals(["a"], [1, 2], [0]), ValueError, "1 arms, 2 counts and 1 sums"),
    (lambda p: p.select(among=[]), ValueError, "no arm is eligible"),
    (lambda p: p.select(exclude=["a", "b", "c"]), ValueError, "no arm is eligible"),
    (lambda p: p.slate(2, among=["a"], exclude=["a"]), ValueError, "no arm is eligible"),
    (lambda p: p.probabilities(among=[]), ValueError, "no arm is eligible"),
    (lambda p: p.select(among=["a", "z"]), KeyError, "unknown arm 'z'"),
    (lambda p: p.select(exclude=["a", "z"]), KeyError, "unknown arm 'z'"),
    (lambda p: p.select(among="ab"), TypeError, "among must be a list"),
    (lambda p: p.slate(-1), ValueError, "k must be at least 0"),
    (lambda p: p.select_many(1.5), TypeError, "n must be an integer"),
    (lambda p: p.select_many(10**15), ValueError, "GiB"),
    (lambda p: p.add_arm("a"), ValueError, "'a' is repeated"),
    (lambda p: p.add_arm(1), TypeError, "all int or all str"),
    (lambda p: p.remove_arm("z"), KeyError, "unknown arm 'z'"),
    (lambda p: p.status(1.0), ValueError, "confidence must lie"),
    (lambda p: p.status(NAN), ValueError, "confidence must be a finite"),
]


@every_rule
def test_bad_calls(variant):
    policy = variant.policy(["a", "b", "c"])
    for call, error, message in BAD_CALLS:
        with unchanged(policy), pytest.raises(error, match=message):
            call(policy)


@pytest.mark.parametrize("policy", [sc.Thompson(2, seed=0), sc.SatThompson(2, 0.5, seed=0)])
@pytest.mark.parametrize("reward", [-0.01, 1.01])
def test_a_bernoulli_policy_refuses_other_rewards(policy, reward):
    with unchanged(policy):
        with pytest.raises(ValueError, match=r"must lie in \[0, 1\].*family='gaussian'"):
            policy.update(0, reward)
        with pytest.raises(ValueError, match="row 1"):
            policy.update_many([0, 1], [1, reward])
        with pytest.raises(ValueError, match="between 0 and its count"):
            policy.update_totals([0], [10], [10 * reward])


@every_rule
@pytest.mark.parametrize(
    ("arms", "error", "message"),
    [
        ([], ValueError, "at least one arm"),
        (0, ValueError, "at least 1"),
        (10**13, ValueError, "GiB"),
        (["a", "b", "a"], ValueError, "'a' is repeated"),
        ([1, "1"], TypeError, "all int or all str"),
        ([1.0], TypeError, "int or a str, not float"),
        ([True, False], TypeError, "not bool"),
        ("abc", TypeError, "arms must be a list"),
        (None, TypeError, "arms must be a list"),
    ],
)
def test_bad_arms(variant, arms, error, message):
    with pytest.raises(error, match=message):
        variant.policy(arms)


@every_rule
def test_bad_thresholds_and_seeds(variant):
    with pytest.raises(ValueError, match="seed must be"):
        variant.policy(2, seed=-1)
    for threshold in (NAN, INF, "0.5", None) if variant.satisfices else ():
        with pytest.raises((ValueError, TypeError), match="threshold must be"):
            variant.policy(2, threshold)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sc.SatUCB(2, 0.5, exploit="best"), "'fraction', 'ucb', 'mean', not 'best'"),
        (lambda: sc.SatUCBPlus(2, 0.5, scale=0), "scale must be above 0"),
        (lambda: sc.UCB1(2, confidence=0.95), "confidence must be one of"),
        (lambda: sc.UncertainUCB(2, 0.5, c1=-1), "c1 must be above 0"),
        (lambda: sc.EpsilonGreedy(2, epsilon=1.5), r"epsilon must lie in \[0, 1\]"),
        (lambda: sc.PotentialSat(2, 0.5, potential="exponential"), "needs a temperature"),
        (lambda: sc.PotentialSat(2, 0.5, temperature=1), "applies only"),
        (lambda: sc.SatThompson(2, 1.5), r"threshold must lie in \[0, 1\]"),
        (lambda: sc.SatThompson(2, 0.5, patience=-1), "patience must lie"),
        (lambda: sc.Thompson(2, prior=(0, 1)), "alpha must be above 0"),
        (lambda: sc.Thompson(2, prior=(1, 1, 1)), "must be a pair"),
        (lambda: sc.Thompson(2, family="gaussian", prior=(0, 0)), "std must be above 0"),
    ],
)
def test_bad_options(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@every_rule
def test_the_last_arm_stays(variant):
    policy = variant.policy(["only"])
    with unchanged(policy), pytest.raises(ValueError, match="'only' is the last"):
        policy.remove_arm("only")


def test_a_policy_is_initialised_exactly_once():
    blank = sc.UCB1.__new__(sc.UCB1)
    for call in (blank.select, blank.status, lambda: blank.update(0, 1), lambda: blank.slate(1)):
        with pytest.raises(ValueError, match="never initialised"):
            call()
    policy = sc.UCB1(3, seed=0)
    with unchanged(policy), pytest.raises(ValueError, match="already initialised"):
        policy.__init__(5, scale=2)


@every_rule
def test_an_argument_that_changes_the_policy_while_it_is_read(variant):
    policy = variant.policy(20)

    def vanishing(*arms):
        yield from arms
        policy.remove_arm(arms[-1])

    class Reward:
        def __float__(self):
            policy.remove_arm(17)
            return 1.0

    with pytest.raises(KeyError, match="19"):
        policy.select(among=vanishing(0, 19))
    with pytest.raises(KeyError, match="18"):
        policy.update_many(vanishing(0, 18), [1, 1])
    with pytest.raises(KeyError, match="17"):
        policy.update(17, Reward())
    assert policy.counts.tolist() == [0] * 17


@pytest.mark.parametrize(
    ("potential", "error", "message"),
    [
        (lambda gap: -1, ValueError, "must be 0 or more"),
        (lambda gap: NAN, ValueError, "is nan"),
        (lambda gap: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_bad_potential(potential, error, message):
    policy = sc.PotentialSat(2, 0.5, potential=potential)
    policy.update_many([0, 1], [0, 0])
    with pytest.raises(error, match=message):
        policy.select()
    policy.update_many([0, 1], [2, 1])
    assert policy.select() == 0


def test_a_potential_that_changes_its_policy():
    def potential(gap):
        if len(policy.arms) > 1:
            policy.remove_arm(policy.arms[-1])
        return gap

    policy = sc.PotentialSat(50, 0.5, potential=potential)
    policy.update_many(range(50), [0] * 50)
    assert policy.select() == 0


@every_rule
@pytest.mark.parametrize("size", [1e100, 1e-300])
def test_extreme_rewards_still_give_a_distribution(variant, size):
    if "Thompson" in variant.name:
        variant = type(variant)(variant.name, {"family": "gaussian"})
    size, low = (min(size, 1), 0) if variant.name in ("SatGittins", "KLUCB") else (size, -size)
    policy = variant.policy(3, threshold=min(size, 1e99))
    policy.update_many([0, 1, 2, 2], [size / 100, low, size, low])
    assert sum(policy.probabilities().values()) == pytest.approx(1)
    assert set(policy.select_many(20)) <= {0, 1, 2}
