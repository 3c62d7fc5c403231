"""Users' own indices, environments and MDP learners, in races."""

import copy
import ctypes
import math
import pickle

import numpy as np
import pytest
from scipy import LowLevelCallable

import satcore as sc
from satcore import mdp

MEANS = [0.2, 0.5, 0.6]
ENV = sc.BernoulliBandit(MEANS)
DOUBLES = [ctypes.c_double] * 4


def ucb(count, mean, t):
    return mean + math.sqrt(2 * math.log(t) / count)


def compiled(function, *more):
    return ctypes.CFUNCTYPE(*DOUBLES, *more)(function)


def race(policy, env=ENV, horizon=400, **options):
    return sc.Evaluator(env, horizon, 6, **{"seed": 0, **options}).run({"it": policy})["it"]


def test_an_index_in_python_or_in_c_gives_the_built_in_rules_runs():
    width = ctypes.c_double(2)

    def with_data(count, mean, t, data):
        return mean + math.sqrt(ctypes.c_double.from_address(data).value * math.log(t) / count)

    data = ctypes.cast(ctypes.pointer(width), ctypes.c_void_p)
    indices = (
        ucb,
        LowLevelCallable(compiled(ucb)),
        LowLevelCallable(compiled(with_data, ctypes.c_void_p), data),
    )
    for index in indices:
        policy = copy.deepcopy(sc.IndexPolicy(3, index))
        assert race(policy, delay=2).pulls.tolist() == race(sc.UCB1(3), delay=2).pulls.tolist()


def test_a_compiled_index_respects_eligibility_and_ties():
    policy = sc.IndexPolicy(3, LowLevelCallable(compiled(lambda count, mean, t: mean)), seed=0)
    policy.update_many([0, 1, 2], [0.2, 0.9, 0.2])
    assert (policy.select(), policy.probabilities()[1]) == (1, 1)
    assert policy.probabilities(exclude=[1]) == {0: 0.5, 2: 0.5}
    assert {policy.select(among=[0, 2]) for _ in range(40)} == {0, 2}
    assert policy.slate(3)[0] == 1


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: LowLevelCallable(compiled(f))])
def test_an_index_that_gives_nan_is_named_and_loses_nothing(wrap):
    policy = sc.IndexPolicy(2, wrap(lambda count, mean, t: math.nan if t == 4 else mean))
    policy.update_many([0, 1, 1], [0.25, 1, 1])
    for _ in range(2):
        with pytest.raises(ValueError, match=r"index is NaN at count=1.0, mean=0.25, t=4.0"):
            policy.select()
    policy.update(1, 1)
    assert policy.select() == 1


def test_an_index_that_raises_is_named():
    with pytest.raises(ZeroDivisionError) as caught:
        race(sc.IndexPolicy(3, lambda count, mean, t: 1 / (count - 2)))
    assert "in the index at count=2.0" in caught.value.__notes__[0]
    assert "the policy 'it'" in caught.value.__notes__[1]


def test_an_index_may_change_its_own_policy():
    def meddling(count, mean, t):
        if len(policy.arms) > 2:
            policy.remove_arm(policy.arms[0])
        return mean

    policy = sc.IndexPolicy(40, meddling)
    policy.update_many(range(40), np.arange(40))
    assert (policy.select(), policy.arms) == (39, (38, 39))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sc.IndexPolicy(2, 3), TypeError, "index must be a function"),
        (
            lambda: race(sc.IndexPolicy(3, lambda *_: "high")),
            TypeError,
            "the index must be a real number",
        ),
        (
            lambda: sc.IndexPolicy(2, LowLevelCallable(compiled(max, ctypes.c_int))),
            ValueError,
            "must have the signature",
        ),
        (lambda: sc.IndexPolicy(2, ucb).save("never.json"), ValueError, "cannot be saved"),
        (
            lambda: pickle.dumps(sc.IndexPolicy(2, LowLevelCallable(compiled(ucb)))),
            TypeError,
            "compiled index cannot be pickled",
        ),
    ],
)
def test_bad_indices(call, error, message):
    with pytest.raises(error, match=message):
        call()


class Coins:
    def __init__(self, rng):
        self.rng, self.means = rng, np.array(MEANS)

    def pull(self, arm):
        return self.rng.random() < self.means[arm]


class Tiring(Coins):
    """Its first arm's mean falls by 0.01 with each pull."""

    def pull(self, arm):
        self.means[0] -= 0.01 * (arm == 0)
        return 0.0


class First:
    def __init__(self, rng):
        self.updates = 0

    def select(self):
        return 0

    def update(self, arm, reward):
        self.updates += 1


def test_an_own_environment_gives_the_regret_of_the_built_in_one():
    own, built_in = (
        sc.Evaluator(env, 300, 150, 0.55, seed=0, delay=5).run({"it": sc.Thompson(list("abc"))})[
            "it"
        ]
        for env in (Coins, ENV)
    )
    assert own.regret[:, -1] == pytest.approx(own.pulls @ [0.4, 0.1, 0])
    assert own.satisficing_regret[:, -1] == pytest.approx(own.pulls @ [0.35, 0.05, 0])
    assert own.regret[:, -1].mean() == pytest.approx(built_in.regret[:, -1].mean(), rel=0.12)
    assert (
        race(sc.Thompson(3), Coins).pulls.tolist()
        == race(sc.Thompson(3), Coins, workers=1).pulls.tolist()
    )


def test_regret_follows_means_that_move():
    result = race(First, Tiring, 10, checkpoints=[1, 10])
    assert result.regret == pytest.approx(np.tile([0.4, 4.45], (6, 1)))
    assert result.pulls.tolist() == [[10, 0, 0]] * 6


def test_a_function_may_draw_a_built_in_environment_for_each_run():
    def draw(rng):
        return sc.BernoulliBandit(rng.permutation([0.1, 0.1, 0.9]))

    pulls = race(sc.SatThompson(3, 0.5), draw, 10**12).pulls  # so it is compiled, and leaps
    assert len(set(pulls.argmax(axis=1))) > 1
    assert race(First, draw, 10).regret[:, -1] == pytest.approx(8 * (pulls.argmax(axis=1) != 0))


def changed(**members):
    return type("Changed", (Coins,), members)


@pytest.mark.parametrize(
    ("env", "error", "message"),
    [
        (lambda rng: object(), TypeError, "has no means"),
        (changed(pull=property()), TypeError, "has no pull"),
        (changed(pull=lambda self, arm: math.nan), ValueError, r"reward of pull\(\d\) must be"),
        (changed(pull=lambda self, arm: None), TypeError, r"reward of pull\(\d\) must be"),
        (changed(pull=lambda self, arm: 2.0), ValueError, r"reward must lie in \[0, 1\]"),
        (lambda rng, one=Coins(None): one, ValueError, "same environment twice"),  # noqa: B008
        (
            lambda rng: sc.BernoulliBandit([0.5] * rng.choice([3, 3, 3, 4])),
            ValueError,
            "arms|means",
        ),
        (lambda rng: sc.GaussianBandit(MEANS), ValueError, "needs rewards in"),
        (Coins(None), TypeError, "or a function that makes your own"),
    ],
)
def test_bad_environments(env, error, message):
    with pytest.raises(error, match=message):
        sc.Evaluator(env, 20, 30, seed=0).run({"it": sc.Thompson(3)})


class Swimmer:
    """It wanders for 50 steps, and then always takes one action."""

    action = 1

    def __init__(self, rng):
        self.rng, self.policy, self.steps = rng, None, 0

    def select(self, state):
        return self.rng.integers(2) if self.policy is None else self.policy[state]

    def update(self, state, action, reward, next_state):
        self.steps += 1
        self.policy = [self.action] * 6 if self.steps >= 50 else None


def swim(learner, **options):
    evaluator = sc.MDPEvaluator(mdp.river_swim(), 300, 3, 0.3, seed=0, **options)
    return evaluator.run({"it": learner})["it"]


def test_an_own_learner_is_judged_by_its_policy():
    assert swim(Swimmer).unsatisfying_steps[:, -1].tolist() == [50] * 3
    drifting = swim(type("Drifter", (Swimmer,), {"action": 0}), checkpoints=[50, 300])
    assert drifting.unsatisfying_steps[:, -1].tolist() == [300] * 3
    assert np.diff(drifting.satisficing_regret)[:, 0] == pytest.approx([250 * 0.295] * 3)


def test_a_function_that_makes_a_built_in_learner_matches_its_compiled_run():
    """This learner draws only to break ties, of which the warm start leaves none."""
    model = mdp.random_mdp(4, 2, seed=0)
    template = mdp.UCRL2(4, 2)
    for _ in range(3000):
        for state, action in np.ndindex(4, 2):
            template.update(state, action, *model.step(state, action))
    racers = {"own": lambda rng: copy.deepcopy(template), "compiled": template}
    own, built_in = sc.MDPEvaluator(model, 500, 2, 0.9, seed=0).run(racers).values()
    for measure, values in vars(own).items():
        np.testing.assert_array_equal(values, getattr(built_in, measure))


@pytest.mark.parametrize(
    ("learner", "error", "message"),
    [
        (mdp.UCRL2, TypeError, "must be a learner such as"),
        (First, TypeError, "has no policy"),
        (
            type("Wild", (Swimmer,), {"select": lambda self, state: 2}),
            ValueError,
            "selected action",
        ),
        (
            type("Wild", (Swimmer,), {"action": 7, "select": lambda *_: 0}),
            ValueError,
            "from 0 to 1",
        ),
        (
            type("Wild", (Swimmer,), {"action": 0.5, "select": lambda *_: 0}),
            ValueError,
            "an integer",
        ),
        (lambda rng, one=Swimmer(np.random.default_rng(0)): one, ValueError, "same object twice"),  # noqa: B008
    ],
)
def test_bad_learners(learner, error, message):
    with pytest.raises(error, match=message):
        swim(learner, workers=1)
