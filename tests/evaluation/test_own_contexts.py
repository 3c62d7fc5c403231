"""Users' own contextual classes, and linear bandits."""

import pickle

import numpy as np
import pytest

import satcore as sc

SIDES = sc.ContextualBandit([[0.0, 7.0], [1.0, 7.0]], means=[[1, 0], [0, 1]])


def race(policy, env=SIDES, horizon=40, runs=1, **options):
    return sc.Evaluator(env, horizon, runs, seed=0, **options).run({"it": policy})["it"]


def player(select, update):
    return lambda rng: type("Own", (), {"select": select, "update": update})()


SELECTS = {
    "first": lambda self, x: int(x[0]),
    "optional": lambda self, x=None: int(x[0]),
    "keyword": lambda self, *, context: int(context[0]),
    "late": lambda self, k=1, context=None: int(context[0]),
    "open": lambda self, *given: int(given[0][0]),
}
UPDATES = {
    "first": lambda note: lambda self, x, a, r: note(x, a, r),
    "second": lambda note: lambda self, arm, context, reward: note(context, arm, reward),
    "last": lambda note: lambda self, arm, reward, context=None: note(context, arm, reward),
    "keyword": lambda note: lambda self, a, r, w=1, *, context: note(context, a, r),
}


@pytest.mark.parametrize("select", SELECTS)
@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("delay", [0, 3])
def test_a_class_gets_the_context_of_each_choice(select, update, delay):
    seen = []
    note = UPDATES[update](lambda x, arm, reward: seen.append((*x.tolist(), arm, reward)))
    assert race(player(SELECTS[select], note), delay=delay).regret[0, -1] == 0
    assert (len(seen), set(seen)) == (40 - delay, {(0, 7, 0, 1), (1, 7, 1, 1)})


@pytest.mark.parametrize("update", [lambda *given: None, lambda self, arm, reward, weight=1: None])
def test_a_class_may_take_the_context_only_to_choose(update):
    assert race(player(SELECTS["first"], update)).regret[0, -1] == 0


@pytest.mark.parametrize("select", [lambda self: 0, lambda self, among=None: among or 0])
def test_a_class_without_a_context_gets_none(select):
    seen = []
    result = race(player(select, lambda self, *given: seen.append(given)))
    assert (result.regret[0, -1], set(seen)) == (20, {(0, 0), (0, 1)})


def test_a_class_that_changes_its_context_changes_no_other():
    def select(self, context):
        arm = int(context[0])
        context[0] = 9
        return arm

    seen = []
    race(player(select, lambda self, context, arm, reward: seen.append(context[0] - arm)))
    assert seen == [0] * 40


def test_a_subclass_gets_the_context_that_its_model_has_no_use_for():
    class Own(sc.LinUCB):
        def select(self, context):
            return super().select((), among=[int(context[0])])

        def update(self, context, arm, reward):
            super().update((), arm, reward)

    assert race(Own(2, features=0)).regret[0, -1] == 0


def test_a_wrapper_learns_what_the_policy_itself_does():
    contexts = [{"pet": pet} for pet in ("cat", "dog")]
    env, features = (
        sc.ContextualBandit(contexts, np.eye(2) * 0.8),
        sc.Features.from_sample(contexts),
    )

    class Wrapper:
        def __init__(self, rng):
            self.inner = sc.ContextualThompson(2, features=features, seed=rng)

        def select(self, context):
            return self.inner.select(context)

        def update(self, context, arm, reward):
            self.inner.update(context, arm, reward)

    wrapped, bare = (race(p, env, 200, 3, delay=5) for p in (Wrapper, lambda r: Wrapper(r).inner))
    assert wrapped.regret.tolist() == bare.regret.tolist()
    assert wrapped.regret[:, -1].max() < 20


class Coins:
    def __init__(self, rng):
        self.means = [0.0, 1.0]

    def pull(self, arm):
        return self.means[arm]


COINS = sc.BernoulliBandit([0, 1])


def test_an_optional_context_is_left_out_where_there_is_none():
    own = player(lambda self, context=None: int(context is None), UPDATES["last"](lambda *_: None))
    assert race(own, COINS).regret[0, -1] == 0


@pytest.mark.parametrize("env", [COINS, Coins])
@pytest.mark.parametrize(
    "policy",
    [
        player(SELECTS["first"], lambda *given: None),
        sc.LinUCB(2, features=1),
        lambda rng: sc.LinUCB(2, features=1),
    ],
)
def test_a_policy_that_needs_contexts_is_refused_without_them(env, policy):
    with pytest.raises(TypeError, match="is contextual, so it needs a ContextualBandit"):
        race(policy, env)


def test_an_update_whose_context_has_no_clear_place_is_refused():
    with pytest.raises(TypeError, match=r"has update\(arm, x, reward\).* call it context"):
        race(player(SELECTS["first"], lambda self, arm, x, reward: None))


@pytest.mark.parametrize("env", [COINS, Coins, SIDES])
@pytest.mark.parametrize(
    ("choice", "cause"), [(0.3, "not continuous"), (None, "cannot stop"), ([0, 1], "one arm")]
)
def test_a_choice_that_is_no_arm_is_refused_with_its_cause(env, choice, cause):
    with pytest.raises(KeyError, match=cause):
        race(player(lambda self: choice, lambda *given: None), env)


def test_vector_rewards_are_refused_with_their_cause():
    class Means(Coins):
        def __init__(self, rng):
            self.means = [[0.5, 0.5], [0.5, 0.4]]

    class Pulls(Coins):
        def pull(self, arm):
            return np.zeros(2)

    for env in (Means, Pulls):
        with pytest.raises((TypeError, ValueError), match="a reward is one number"):
            race(sc.UCB1(2), env)


ARMS = np.random.default_rng(0).normal(size=(50, 3))
MEANS = ARMS @ [0.3, 0.2, -0.1]
LINEAR = sc.GaussianBandit(MEANS, std=0.5)


class Noisy:
    def __init__(self, rng):
        self.rng, self.means = rng, MEANS

    def pull(self, arm):
        return self.rng.normal(MEANS[arm], 0.5)


def lin_ucb(rule=sc.LinUCB, **options):
    return rule(50, features=0, items=dict(enumerate(ARMS)), family="gaussian", **options)


@pytest.mark.parametrize(
    "env", [LINEAR, Noisy, lambda rng: LINEAR, sc.ContextualBandit([[1.0]], [MEANS], noise=0.5)]
)
def test_a_linear_bandit(env):
    policies = {"linear": lin_ucb(), "made": lambda rng: lin_ucb(), "ucb": sc.UCB1(50, scale=0.5)}
    results = sc.Evaluator(env, 500, 4, 0.4, seed=0).run(policies)
    for each in results.values():
        assert each.regret[:, -1] == pytest.approx(each.pulls @ (MEANS.max() - MEANS))
        assert each.satisficing_regret[:, -1] == pytest.approx(each.pulls @ (0.4 - MEANS).clip(0))
    linear, made, ucb = (each.regret[:, -1].mean() for each in results.values())
    assert max(linear, made) < ucb / 2


@pytest.mark.parametrize("delay", [0, 4])
def test_a_compiled_linear_run_is_that_of_calls_from_python(delay):
    class Own(sc.LinUCB):
        def select(self, context):
            return super().select(context)

    env = sc.DriftingBandit([(MEANS > 0) * 0.9, (MEANS < 0) * 0.9], [0, 100])
    policy = lin_ucb()
    before = pickle.dumps(policy)
    compiled, called = (race(each, env, 300, 2, delay=delay) for each in (policy, lin_ucb(Own)))
    assert compiled.regret.tolist() == called.regret.tolist()
    assert pickle.dumps(policy) == before


@pytest.mark.parametrize("env", [sc.BernoulliBandit([0.9, 0.5]), Coins, lambda rng: COINS])
def test_values_measure_a_race_without_contexts(env):
    worths = np.array([1, 10]) * (env(None) if callable(env) else env).means
    policies = {"priced": sc.LinUCB(2, features=0, values={0: 1, 1: 10}), "plain": sc.UCB1(2)}
    for each in sc.Evaluator(env, 100, 2, seed=0).run(policies).values():
        assert each.regret[:, -1] == pytest.approx(each.pulls @ (worths.max() - worths))
        assert each.unit == "reward times value"
    with pytest.raises(ValueError, match="values that the race is not measured in"):
        race(lambda rng: policies["priced"], env)


def test_a_router_without_features_races_as_the_plain_one():
    env, costs = sc.BernoulliBandit([0.7, 0.9], costs=[1, 3]), {0: 2, 1: 2}
    plain = race(sc.Cheapest(costs, 0.6), env, 500)
    assert race(sc.ContextualCheapest(costs, 0.6, features=0), env, 500).cost.tolist() == (
        plain.cost.tolist()
    )
    assert race(lambda rng: sc.ContextualCheapest(costs, 0.6, features=0), env, 500).cost[0, -1] < 2


def test_an_update_that_names_the_reward_before_the_arm_is_refused():
    class Swapped:
        def __init__(self, rng):
            pass

        def select(self, context):
            return 1

        def update(self, context, reward, arm):
            pass

    evaluator = sc.Evaluator(sc.ContextualBandit(np.eye(2), np.eye(2)), 5, 1, seed=0)
    with pytest.raises(TypeError, match="the arm before the reward"):
        evaluator.run({"it": Swapped})
