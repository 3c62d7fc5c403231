"""Forbidden actions, a matrix for each action, and episodic tasks from Gymnasium."""

import pickle

import gymnasium
import numpy as np
import pytest
from scipy import sparse

from reference.planning import optimal_gain
from satcore import mdp
from support_mdp import awkward_model

NEXT = [[0, 1], [1, 2], [2, 2]]
ALLOWED = np.array([[True, True], [True, False], [False, True]])


@pytest.mark.parametrize("form", [np.asarray, lambda p: sparse.csr_array(p.reshape(-1, len(p)))])
def test_solve_keeps_to_the_allowed_actions(form):
    rng = np.random.default_rng(0)
    for _ in range(30):
        transitions, rewards = awkward_model(rng, 5, 3, "multichain")
        allowed = (rng.random((5, 3)) < 0.5) | np.eye(3, dtype=bool)[rng.integers(3, size=5)]
        whole, policies = mdp.TabularMDP(transitions, rewards), np.ndindex((3,) * 5)
        best = np.max([mdp.gain(whole, p) for p in policies if allowed[range(5), p].all()], axis=0)
        transitions[~allowed], rewards[~allowed] = rng.choice([0, np.nan]), -np.inf
        model = pickle.loads(
            pickle.dumps(mdp.TabularMDP(form(transitions), rewards, allowed=allowed))
        )
        solution = mdp.solve(model)
        assert model.allowed.tolist() == allowed.tolist()
        assert allowed[range(5), solution.policy].all()
        np.testing.assert_allclose(solution.gain, best, atol=1e-9)


def test_a_forbidden_action_is_refused():
    rewards = [[0.6, 0.9], [0, np.nan], [1, 0.9]]
    model = mdp.DeterministicMDP([[0, 1], [1, -1], [9, 2]], rewards, allowed=ALLOWED)
    assert mdp.solve(model).gain.tolist() == [0.6, 0, 0.9]
    with pytest.raises(ValueError, match="action 1 is not allowed in state 1"):
        model.step(1, 1)
    with pytest.raises(ValueError, match="action 0 is not allowed in state 2"):
        mdp.gain(model, [0, 0, 0])


@pytest.mark.parametrize(
    ("allowed", "error", "message"),
    [
        (ALLOWED & [True, False], ValueError, "state 2 has no allowed action"),
        (ALLOWED.T, ValueError, r"allowed has the shape \(2, 3\)"),
        (ALLOWED.astype(int), TypeError, "booleans"),
    ],
)
def test_bad_masks(allowed, error, message):
    with pytest.raises(error, match=message):
        mdp.DeterministicMDP(NEXT, np.zeros((3, 2)), allowed=allowed)


@pytest.mark.parametrize("copies", [1, 20])
def test_a_huge_penalty_that_is_paid_once_costs_no_gain(copies):
    next_state = np.vstack([np.array(NEXT) + 3 * i for i in range(copies)])
    rewards = np.tile([[0.6, 0.9], [0, -1e12], [0.5, 0.9]], (copies, 1))
    assert mdp.solve(mdp.DeterministicMDP(next_state, rewards, noise="none")).gain == pytest.approx(
        0.9
    )


@pytest.mark.parametrize(
    ("states", "form"), [(3, sparse.csr_array), (5, sparse.coo_matrix), (5, np.array)]
)
def test_a_list_of_a_matrix_for_each_action(states, form):
    transitions, rewards = awkward_model(np.random.default_rng(0), states, 3, "any")
    model = mdp.TabularMDP([form(transitions[:, action]) for action in range(3)], rewards)
    np.testing.assert_allclose(model.transitions.toarray().reshape(states, 3, states), transitions)
    np.testing.assert_allclose(mdp.solve(model).gain, optimal_gain(transitions, rewards), atol=1e-7)


def test_a_list_of_matrices_that_does_not_fit():
    stay = sparse.eye_array(3)
    with pytest.raises(ValueError, match="2 actions, but transitions is a list of 3"):
        mdp.TabularMDP([stay] * 3, np.zeros((3, 2)))
    with pytest.raises(ValueError, match=r"action 1 has the shape \(2, 2\)"):
        mdp.TabularMDP([stay, sparse.eye_array(2)], np.zeros((3, 2)))


def dry_lake():
    return gymnasium.make("FrozenLake-v1", is_slippery=False)


def test_reward_wrappers_apply_from_the_inside_out():
    env = gymnasium.wrappers.TransformReward(dry_lake(), lambda reward: 5 * reward)
    env = gymnasium.wrappers.TransformReward(env, lambda reward: reward + 1)
    assert mdp.solve(mdp.from_gymnasium(env)).gain[0] == pytest.approx(1 + 5 / 6)


@pytest.mark.parametrize("rescale", [False, True])
def test_where_policies_tie_the_goal_is_reached(rescale):
    from gymnasium.envs.toy_text import CliffWalkingEnv

    env = CliffWalkingEnv()
    model = mdp.from_gymnasium(env, rescale=rescale, end_reward=0)
    policy, state = mdp.solve(model).policy, env.reset()[0]
    ended = []
    for _ in range(13):
        state, _, done, _, _ = env.step(int(policy[state]))
        ended.append(done)
    assert ended == [False] * 12 + [True]


def test_it_says_so_if_staying_is_better_than_ending():
    env = gymnasium.make("FrozenLake-v1", desc=["SG"], is_slippery=False)
    env = gymnasium.wrappers.TransformReward(env, lambda reward: -reward)
    with pytest.warns(UserWarning, match="from state 0 the policy never ends an episode"):
        assert mdp.solve(mdp.from_gymnasium(env)).gain[0] == 0


def test_a_models_environment_can_be_made_from_its_spec():
    spec = mdp.to_gymnasium(mdp.river_swim(), start=2).spec
    assert gymnasium.make(spec, render_mode=None).reset(seed=0)[0] == 2
