"""Races in a ContextualBandit."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import satcore as sc

CONTEXTS = [{"pet": pet, "age": age} for pet in ("cat", "dog") for age in range(5)]
MEANS = [[0.8, 0.1, 0.4] if each["pet"] == "cat" else [0.1, 0.5, 0.4] for each in CONTEXTS]
ENV, FEATURES = sc.ContextualBandit(CONTEXTS, MEANS), sc.Features.from_sample(CONTEXTS)


class Always:
    def __init__(self, rng):
        pass

    def select(self):
        return 2

    def update(self, arm, reward):
        pass


def test_each_regret_is_against_its_row_and_each_row_comes_once_a_pass():
    result = sc.Evaluator(ENV, 30, 3, 0.6, checkpoints=3).run({"": Always})[""]
    passes = np.tile([1, 2, 3], (3, 1))
    assert result.regret == pytest.approx(passes * 5 * (0.4 + 0.1))
    assert result.satisficing_regret == pytest.approx(passes * 5 * (0.2 + 0.1))
    assert result.pulls.tolist() == [[0, 0, 30]] * 3
    relative = sc.Evaluator(ENV, 10, 1, sc.WithinBest(0.25)).run({"": Always})[""]
    assert relative.satisficing_regret[0, -1] == pytest.approx(5 * 0.2)


def test_context_wins_and_the_template_stays_as_it_was():
    policy = sc.ContextualSatThompson(3, 0.45, features=FEATURES)
    before = pickle.dumps(policy)
    results = sc.Evaluator(ENV, 3000, 4, 0.45, seed=0).run(
        {"with": policy, "without": sc.Thompson(3)}
    )
    assert 5 * results["with"].regret[:, -1].mean() < results["without"].regret[:, -1].mean()
    assert pickle.dumps(policy) == before


@pytest.mark.parametrize("delay", [0, 7, 500])
def test_the_compiled_loop_does_what_calls_from_python_do(delay):
    """With a prior that leaves no ties, LinUCB draws nothing."""

    class Own(sc.LinUCB):
        def select(self, context):
            return super().select(context)

    policies = {rule.__name__: rule(3, features=FEATURES) for rule in (sc.LinUCB, Own)}
    for policy in policies.values():
        policy.update_many(CONTEXTS[:6], [0, 1, 1, 2, 2, 2], [0] * 6)
    results = sc.Evaluator(ENV, 300, 2, seed=0, delay=delay).run(policies)
    assert results["Own"].regret.tolist() == results["LinUCB"].regret.tolist()


def test_a_run_depends_only_on_the_seed_and_its_number():
    class Pickling(ThreadPoolExecutor):
        def submit(self, *call):
            return super().submit(*pickle.loads(pickle.dumps(call)))

    def regrets(**options):
        policies = {"a": sc.ContextualThompson(3, features=FEATURES), "b": sc.SatUCB(3, 0.4)}
        results = sc.Evaluator(ENV, 200, 3, seed=0, **options).run(policies)
        return [each.regret[:, -1].tolist() for each in results.values()]

    with Pickling(1) as executor:
        assert regrets(workers=2) == regrets(executor=executor, checkpoints=1)


@pytest.mark.parametrize(
    ("env", "policy", "error", "message"),
    [
        (ENV, sc.LinUCB(2, features=FEATURES), ValueError, "2 arms"),
        (ENV, sc.LinUCB(3, features=5), ValueError, "lacks the feature 'x0'"),
        (ENV, sc.LinUCB(3, features=2), TypeError, "'x0' must be a number"),
        (ENV, sc.LinUCB(3, features=FEATURES, pair_features=1), ValueError, "pair features"),
        (ENV, sc.LinUCB, TypeError, "instance"),
        (sc.BernoulliBandit([0.5]), sc.LinUCB(1, features=1), TypeError, "ContextualBandit"),
    ],
)
def test_a_policy_that_does_not_fit(env, policy, error, message):
    with pytest.raises(error, match=message):
        sc.Evaluator(env, 10, 1).run({"": policy})


def test_noise_gives_gaussian_rewards_in_pull_and_in_a_run():
    env, seen = sc.ContextualBandit([[0.0]], [[0, 0, -40]], noise=3, seed=0), []

    class Noting(Always):
        def update(self, arm, reward):
            seen.append(reward)

    sc.Evaluator(env, 4000, 1, seed=0).run({"": Noting})
    for rewards in (seen, [env.pull(0, 2) for _ in range(4000)]):
        assert (np.mean(rewards), np.std(rewards)) == pytest.approx((-40, 3), abs=0.2)
    assert sc.ContextualBandit([[0.0]], [[-2.5]], noise=0).pull(0, 0) == -2.5


def test_compiled_and_python_runs_learn_the_same_from_gaussian_rewards():
    class Own(sc.LinUCB):
        def select(self, context):
            return super().select(context)

    env = sc.ContextualBandit(CONTEXTS, 10 * np.array(MEANS) - 5, noise=1)
    policies = {r.__name__: r(3, features=FEATURES, family="gaussian") for r in (sc.LinUCB, Own)}
    for policy in policies.values():
        policy.update_many(CONTEXTS[:6], [0, 1, 1, 2, 2, 2], [0] * 6)
    plain = sc.Thompson(3, family="gaussian")
    results = sc.Evaluator(env, 600, 2, seed=0).run({**policies, "plain": plain})
    assert results["Own"].regret.tolist() == results["LinUCB"].regret.tolist()
    assert 3 * results["Own"].regret[:, -1].mean() < results["plain"].regret[:, -1].mean()


@pytest.mark.parametrize(
    "policy",
    [
        sc.Thompson(3),
        sc.Thompson(3, family="revenue"),
        sc.ContextualThompson(3, features=FEATURES),
        sc.ContextualCheapest({0: 1, 1: 2, 2: 3}, 0.5, features=FEATURES),
    ],
)
def test_a_family_that_cannot_take_the_rewards_is_refused(policy):
    def race(means, noise):
        sc.Evaluator(sc.ContextualBandit(CONTEXTS, means, noise=noise), 10, 1).run({"": policy})

    race(MEANS, 0)
    for means, noise in ((MEANS, 0.1), (-np.array(MEANS), 0)):
        with pytest.raises(ValueError, match=r"needs rewards .* give it family='gaussian'"):
            race(means, noise)


@pytest.mark.parametrize(
    ("mean", "noise", "error", "message"),
    [
        (2, None, ValueError, r"must lie in \[0, 1\].* give noise"),
        (np.inf, 1, ValueError, "means.* finite"),
        (0, -1, ValueError, "noise must lie in"),
        (0, np.nan, ValueError, "noise must be a finite"),
        (0, True, TypeError, "noise must be a number"),
        (0, [1, 2], TypeError, "noise must be a number"),
    ],
)
def test_bad_noise(mean, noise, error, message):
    with pytest.raises(error, match=message):
        sc.ContextualBandit([[0.0]], [[mean]], noise=noise)


def test_a_pickle_from_before_noise_is_bernoulli():
    env = sc.ContextualBandit([[0.0]], [[0.5]], seed=0)
    del env._noise
    env = pickle.loads(pickle.dumps(env))
    assert (env.noise, {env.pull(0, 0) for _ in range(50)}) == (None, {0, 1})
    sc.Evaluator(env, 10, 1).run({"": sc.Thompson(1)})


def test_the_environment_by_itself():
    assert ENV.context(9) == {"pet": "dog", "age": 4}
    assert np.mean([ENV.pull(0, 0) for _ in range(3000)]) == pytest.approx(0.8, abs=0.05)
    with pytest.raises(ValueError, match="10 contexts, but means has 1 rows"):
        sc.ContextualBandit(CONTEXTS, [[0.5]])
    with pytest.raises(ValueError, match="means"):
        sc.ContextualBandit([[1]], [[1.5]])
