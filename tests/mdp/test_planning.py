import numpy as np
import pytest
from scipy import sparse

import satcore as sc
from reference.planning import optimal_gain, policy_gain
from satcore import mdp
from support import assert_answers_ctrl_c
from support_mdp import awkward_model, dense


def assert_certifies_itself(model, solution, tolerance=1e-9):
    """The multichain optimality equations, which only an optimal gain can satisfy."""
    shape, states = model.rewards.shape, np.arange(model.n_states)
    drift = (model.transitions @ solution.gain).reshape(shape) - solution.gain[:, None]
    advantage = model.rewards + (model.transitions @ solution.bias).reshape(shape)
    advantage -= (solution.gain + solution.bias)[:, None]
    slack = tolerance * (1 + np.abs(solution.bias).max())
    assert drift.max() < tolerance
    assert advantage[drift > -1e-14].max() < slack
    assert np.abs(drift[states, solution.policy]).max() < tolerance
    assert np.abs(advantage[states, solution.policy]).max() < slack
    assert solution.bias[0] == 0
    np.testing.assert_allclose(mdp.gain(model, solution.policy), solution.gain, atol=tolerance)


@pytest.mark.parametrize("kind", ["any", "periodic", "multichain"])
def test_against_a_linear_program(kind):
    rng, uneven = np.random.default_rng(0), 0
    for _ in range(150):
        states, actions = rng.integers(3, 40), rng.integers(1, 4)
        transitions, rewards = awkward_model(rng, states, actions, kind)
        model = mdp.TabularMDP(transitions, rewards)
        solution, best = mdp.solve(model), optimal_gain(transitions, rewards)
        np.testing.assert_allclose(solution.gain, best, atol=1e-7)
        np.testing.assert_allclose(
            policy_gain(transitions, rewards, solution.policy), best, atol=1e-7
        )
        assert_certifies_itself(model, solution)
        other = rng.integers(actions, size=states)
        expected = policy_gain(transitions, rewards, other)
        np.testing.assert_allclose(mdp.gain(model, other), expected, atol=1e-11)
        uneven += np.ptp(best) > 1e-6
    assert uneven >= 5 or kind == "periodic"


@pytest.mark.parametrize("scale", [1, 1e-9, 1e6, 1e99])
def test_river_swim_at_any_scale(scale):
    river = mdp.river_swim()
    solution = mdp.solve(mdp.TabularMDP(river.transitions, river.rewards * scale))
    np.testing.assert_allclose(solution.gain, scale * 7203 / 16805, rtol=1e-14)
    assert solution.policy.tolist() == [1] * 6


@pytest.mark.parametrize(
    "model",
    [
        mdp.river_swim(600),
        mdp.river_swim(10_000),
        mdp.grid_world(30, 40),
        mdp.grid_world(30, 40, slip=0),
        mdp.random_mdp(5000, 4, seed=0),
        mdp.random_mdp(2000, 2, successors=2, seed=0),
    ],
    ids=repr,
)
def test_large_and_slowly_mixing_models(model):
    solution = mdp.solve(model)
    assert_certifies_itself(model, solution)
    assert np.ptp(solution.gain) < 1e-12


@pytest.mark.parametrize("kind", ["any", "periodic", "multichain"])
def test_longer_models_against_a_linear_program(kind):
    """They are long enough for improvements to be carried on between evaluations."""
    rng = np.random.default_rng(1)
    for _ in range(25):
        transitions, rewards = awkward_model(rng, rng.integers(40, 120), 3, kind)
        solution = mdp.solve(mdp.TabularMDP(transitions, rewards))
        np.testing.assert_allclose(solution.gain, optimal_gain(transitions, rewards), atol=1e-7)


@pytest.mark.parametrize("crossing", [1e-4, 1e-9])
def test_weakly_joined_halves_against_a_dense_solution(crossing):
    """Their chain fills in, and so ends in a dense matrix."""
    halves = [dense(mdp.random_mdp(150, 2, seed=seed)) * (1 - crossing) for seed in range(2)]
    transitions = np.zeros((300, 2, 300))
    transitions[:150, :, :150], transitions[150:, :, 150:] = halves
    transitions[range(300), :, np.roll(range(300), 150)] = crossing
    rewards = np.random.default_rng(0).random((300, 2))
    model = mdp.TabularMDP(transitions, rewards)
    solution = mdp.solve(model)
    assert_certifies_itself(model, solution)
    system = np.eye(300) - transitions[range(300), solution.policy]
    system[:, 0] = 1
    expected = np.linalg.solve(system, rewards[range(300), solution.policy])[0]
    np.testing.assert_allclose(solution.gain, expected, rtol=1e-6)


def test_a_better_end_far_down_a_corridor_is_found():
    """Each state may stay for 0.5 or walk on, and only the last pays 1."""
    states = np.arange(50_000)
    rewards = np.tile([0.5, 0], (len(states), 1))
    rewards[-1] = 1
    model = mdp.DeterministicMDP(np.column_stack([states, (states + 1).clip(max=49_999)]), rewards)
    assert mdp.solve(model).gain.min() == 1


def test_a_large_tangle_that_leaks_slowly_into_two_others():
    """Elimination would fill in, and plain iteration would take a billion sweeps."""
    parts = [mdp.random_mdp(4000, 1, seed=seed) for seed in range(3)]
    blocks = [[None] * 3 for _ in parts]
    for i, part in enumerate(parts):
        blocks[i][i] = part.transitions * (1 - 4e-9 * (i == 0))
    blocks[0][1], blocks[0][2] = (leak * sparse.eye_array(4000) for leak in (1e-9, 3e-9))
    rewards = np.vstack([part.rewards + i for i, part in enumerate(parts)])
    gains = mdp.solve(mdp.TabularMDP(sparse.block_array(blocks), rewards)).gain.reshape(3, -1)
    first, second = (mdp.solve(parts[i]).gain[0] + i for i in (1, 2))
    expected = [[(first + 3 * second) / 4], [first], [second]]
    np.testing.assert_allclose(gains, np.broadcast_to(expected, gains.shape), rtol=1e-11)


def test_a_tiny_probability_decides_the_long_run():
    transitions = [[[1, 0, 0], [1, 1e-30, 0], [1, 1e-30, 3e-30]], [[0, 1, 0]] * 3, [[0, 0, 1]] * 3]
    model = mdp.TabularMDP(transitions, [[0.5, 0, 1], [0.6] * 3, [0.2] * 3])
    assert mdp.solve(model).gain.tolist() == [0.6, 0.6, 0.2]
    assert mdp.gain(model, [2, 0, 0])[0] == pytest.approx(0.3)


@pytest.mark.parametrize(("states", "chance"), [(14, 0.1), (8, 0.01), (4, 1e-6), (60, 0.1)])
@pytest.mark.parametrize(("settle", "wander", "end"), [(0.5, 0, 1), (0.5, 0.9, 0.1)])
def test_a_long_ladder_of_small_chances_decides_the_long_run(states, chance, settle, wander, end):
    """State 0 may stay, or climb a ladder from which it all but always falls back."""
    transitions, rewards = np.zeros((states, 2, states)), np.full((states, 2), float(wander))
    for state in range(states - 1):
        transitions[state, :, [0, state + 1]] = [[1 - chance], [chance]]
    transitions[0, 0], transitions[-1, :, -1] = np.eye(states)[0], 1
    rewards[0, 0], rewards[-1] = settle, end
    solution = mdp.solve(mdp.TabularMDP(transitions, rewards))
    assert solution.gain[0] == pytest.approx(max(settle, end), abs=1e-12)


def test_rare_transitions_against_every_policy():
    rng = np.random.default_rng(0)
    for _ in range(300):
        weights = 10.0 ** rng.choice([0, -7], (6, 2, 6)) * (rng.random((6, 2, 6)) < 0.2)
        weights[..., 0] += weights.sum(axis=2) == 0
        weights[4:] = np.eye(6)[4:, None]
        model = mdp.TabularMDP(weights / weights.sum(axis=2, keepdims=True), rng.random((6, 2)))
        best = np.max([mdp.gain(model, policy) for policy in np.ndindex((2,) * 6)], axis=0)
        np.testing.assert_allclose(mdp.solve(model).gain, best, atol=1e-7)


def test_a_huge_penalty_does_not_blur_the_rest():
    base = mdp.random_mdp(50, 3, seed=1)
    model = mdp.TabularMDP(dense(base), np.where([True, True, False], base.rewards, -1e15))
    without = mdp.TabularMDP(dense(base)[:, :2], base.rewards[:, :2])
    np.testing.assert_allclose(mdp.solve(model).gain, mdp.solve(without).gain, rtol=1e-11)


def test_a_deterministic_models_gain_is_its_best_cycles_mean():
    model = mdp.random_deterministic_mdp(3000, 3, seed=0)
    sources = np.arange(3000).repeat(3)
    cycle = sc.max_mean_cycle(sources, model.next_state.ravel(), model.rewards.ravel())
    np.testing.assert_allclose(mdp.solve(model).gain, cycle.mean, rtol=1e-12)


@pytest.mark.parametrize(
    ("policy", "message"),
    [([0, 2, 0], r"policy\[1\] must be at most 1"), ([0, 0], "2 actions for 3 states")],
)
def test_bad_policies(policy, message):
    with pytest.raises(ValueError, match=message):
        mdp.gain(mdp.river_swim(3), policy)


def test_a_long_solve_answers_ctrl_c():
    assert_answers_ctrl_c("model = sc.mdp.grid_world(700, 700)", "sc.mdp.solve(model)")
