"""Learners keep to the allowed actions, however they are told of them."""

import pickle

import gymnasium
import numpy as np
import pytest

import satcore as sc
from satcore import _state, mdp
from support_mdp import Variant, dense, every_rule, every_variant, walk

KEPT = [1, 3]
ALLOWED = np.tile(np.isin(range(4), KEPT), (4, 1))


def widened(small):
    """Give the same task with two more actions, which are forbidden and would pay best."""
    transitions, rewards = dense(small).repeat(2, axis=1), small.rewards.repeat(2, axis=1)
    return mdp.TabularMDP(transitions, np.where(ALLOWED, rewards, 1), allowed=ALLOWED, seed=0)


def masked(variant, allowed=ALLOWED, threshold=0.5):
    return Variant(variant.name, {**variant.options, "allowed": allowed}).learner(4, 4, threshold)


@every_variant
@pytest.mark.parametrize("threshold", [0.5, 0.95])
def test_a_race_is_that_of_the_task_without_the_forbidden_actions(variant, threshold):
    small = variant.model()
    results = [
        sc.MDPEvaluator(model, 3000, 3, threshold, seed=0).run(
            {"it": variant.learner(4, model.n_actions, threshold)}
        )["it"]
        for model in (small, widened(small))
    ]
    for measure in ("regret", "satisficing_regret", "unsatisfying_steps", "window_shortfall"):
        np.testing.assert_allclose(*(getattr(each, measure) for each in results), atol=1e-9)


def test_a_learner_from_a_function_is_given_the_mask_too():
    made = []

    def make(rng):
        made.append(mdp.PSRL(4, 4, seed=rng))
        return made[-1]

    sc.MDPEvaluator(widened(mdp.random_mdp(4, 2, seed=0)), 200, 1, seed=0).run({"it": make})
    assert made[-1].counts[ALLOWED].sum() == 200


@every_rule
def test_the_mask_is_saved_and_pickled(variant, tmp_path):
    learner, model = masked(variant), widened(variant.model())
    state = list(walk(learner, model, 50))[-1][-1]
    learner.save(tmp_path / "it.json")
    futures = []
    for each in (mdp.load(tmp_path / "it.json"), pickle.loads(pickle.dumps(learner)), learner):
        assert each.allowed.tolist() == ALLOWED.tolist()
        futures.append(list(walk(each, widened(variant.model()), 200, state)))
        assert each.policy is None or set(each.policy) <= {-1, *KEPT}
    assert futures[0] == futures[1] == futures[2]


@every_rule
def test_a_mask_that_comes_with_each_state(variant):
    learner, env = variant.learner(4, 4), mdp.to_gymnasium(widened(variant.model()))
    state, info = env.reset(seed=0)
    for _ in range(300):
        action = learner.select(state, info["action_mask"])
        next_state, reward, _, _, info = env.step(action)
        learner.update(state, action, reward, next_state)
        state = next_state
    assert learner.counts[ALLOWED].sum() == 300
    for action in range(4):
        assert learner.select(state, np.arange(4) == action) == action == learner.select(state)


def test_taxis_own_masks():
    from gymnasium.envs.toy_text import TaxiEnv

    env = TaxiEnv()
    model = mdp.from_gymnasium(env, masked=True)
    assert model.allowed.tolist() == [env.action_mask(state).tolist() for state in range(500)]
    assert mdp.solve(model).gain == pytest.approx(7.93 / 13.07)
    assert mdp.from_gymnasium(env).allowed.all()
    space = gymnasium.spaces.Discrete(6)
    reversed_ = gymnasium.wrappers.TransformAction(env, lambda action: 5 - action, space)
    assert (mdp.from_gymnasium(reversed_, masked=True).allowed == model.allowed[:, ::-1]).all()
    with pytest.raises(ValueError, match="FrozenLakeEnv has no action_mask"):
        mdp.from_gymnasium("FrozenLake-v1", masked=True)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mdp.PSRL(4, 2, allowed=ALLOWED), ValueError, r"shape \(4, 4\).*\(4, 2\)"),
        (lambda: mdp.PSRL(4, 4, allowed=ALLOWED & False), ValueError, "state 0 has no allowed"),
        (lambda: mdp.PSRL(4, 2).select(3, [False] * 2), ValueError, "state 3 has no allowed"),
        (lambda: mdp.PSRL(4, 2).select(3, [True]), ValueError, r"shape \(1,\)"),
        (lambda: mdp.PSRL(4, 2).select(3, [0, 1]), TypeError, "booleans"),
        (lambda: mdp.PSRL(4, 2).select(3, np.int8([0, 2])), ValueError, "flags 0 and 1"),
        (
            lambda: sc.MDPEvaluator(widened(mdp.random_mdp(4, 2))).run(
                {"it": mdp.PSRL(4, 4, allowed=~ALLOWED)}
            ),
            ValueError,
            "'it' and the model allow no action in common in state 0",
        ),
    ],
)
def test_bad_masks(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"forbidden": [16]}, "at most 15"),
        ({"forbidden": [4, 5, 6, 7]}, "state 1 has no allowed action"),
        ({"phase": [1], "policy": [1, 1, 2, 1]}, "forbidden action in state 2"),
    ],
)
def test_a_saved_mask_that_makes_no_sense(change, message, tmp_path):
    path = tmp_path / "it.json"
    mdp.PSRL(4, 4, allowed=ALLOWED).save(path)
    body = _state.read(path, "learner")
    _state.write(path, "learner", {**body, "memory": {**body["memory"], **change}})
    with pytest.raises(sc.StateError, match=message):
        mdp.load(path)
