import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components

from satcore import mdp
from support import assert_drawn_from
from support_mdp import dense

ROWS = np.array([[[0.2, 0.8, 0], [0, 0, 1]], [[0.1, 0.3, 0.6], [1, 0, 0]], [[0, 1, 0], [0, 0, 1]]])
MEANS = np.array([[0.25, 1], [0, 0.5], [0.75, 0.1]])


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix, sparse.lil_array])
def test_sparse_and_dense_are_one_model(form):
    model = mdp.TabularMDP(form(ROWS.reshape(6, 3)), MEANS)
    assert (model.n_states, model.n_actions, model.noise) == (3, 2, "bernoulli")
    np.testing.assert_allclose(dense(model), ROWS)
    np.testing.assert_array_equal(dense(model), dense(mdp.TabularMDP(ROWS, MEANS)))


def test_sparse_stays_sparse():
    """Dense, it would take 8 TB."""
    model = mdp.TabularMDP(sparse.eye_array(10**6), np.arange(10**6)[:, None])
    assert model.transitions.nnz == 10**6
    assert mdp.solve(model).gain[-1] == 10**6 - 1


def test_stored_zeros_and_repeated_entries():
    rows = sparse.csr_array(([0.5, 0.0, 0.5, 1.0], [0, 1, 0, 1], [0, 3, 4]), shape=(2, 2))
    assert mdp.solve(mdp.TabularMDP(rows, [[0.1], [0.9]])).gain.tolist() == [0.1, 0.9]


def test_float32_rounding_is_accepted():
    rows = np.random.default_rng(0).random((300, 2, 300), dtype=np.float32)
    rows /= rows.cumsum(axis=2)[:, :, -1:]
    assert np.abs(rows.sum(axis=2, dtype=float) - 1).max() > 1e-7
    np.testing.assert_allclose(
        mdp.TabularMDP(rows, rows[:, :, 0]).transitions.sum(axis=1), 1, 1e-14
    )


def test_steps_follow_the_model():
    model = mdp.TabularMDP(ROWS, MEANS, seed=0)
    for pair in np.ndindex(3, 2):
        rewards, states = zip(*(model.step(*pair) for _ in range(3000)), strict=True)
        assert_drawn_from(states, dict(enumerate(ROWS[pair])))
        assert_drawn_from(rewards, {1: MEANS[pair], 0: 1 - MEANS[pair]})
    noisy = mdp.DeterministicMDP([[0]], [[-3]], noise="gaussian", seed=0)
    assert (
        stats.kstest([noisy.step(0, 0)[0] for _ in range(3000)], stats.norm(-3).cdf).pvalue > 1e-4
    )


def test_a_model_owns_its_arrays_and_its_stream():
    rows, means = ROWS.copy(), MEANS.copy()
    model = mdp.TabularMDP(rows, means, seed=0)
    rows[:] = means[:] = model.rewards[:] = model.transitions.data[:] = 7
    twin = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(dense(twin), ROWS)
    np.testing.assert_array_equal(twin.rewards, MEANS)
    assert [twin.step(1, 0) for _ in range(50)] == [model.step(1, 0) for _ in range(50)]


def changed(value):
    rows = ROWS.copy()
    rows[2, 1, 0] = value
    return rows


def corrupt():
    rows = sparse.csr_array(ROWS.reshape(6, 3))
    rows.indices[-1] = 99
    return rows


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mdp.TabularMDP(ROWS * 0.9, MEANS), "state 0, action 0 add up to 0.9"),
        (lambda: mdp.TabularMDP(changed(1e-3), MEANS), "state 2, action 1 add up to 1.001"),
        (lambda: mdp.TabularMDP(changed(-0.1), MEANS), r"transitions\[2, 1, 0\] must lie"),
        (
            lambda: mdp.TabularMDP(changed(np.nan), MEANS),
            r"transitions\[2, 1, 0\] must be a finite",
        ),
        (
            lambda: mdp.TabularMDP(sparse.csr_array(changed(np.nan).reshape(6, 3)), MEANS),
            "state 2, action 1 leads to state 0 with probability nan",
        ),
        (lambda: mdp.TabularMDP(sparse.csr_array((6, 3)), MEANS), "action 0 add up to 0"),
        (lambda: mdp.TabularMDP(corrupt(), MEANS), "state 2, action 1 leads to no state: 99"),
        (lambda: mdp.TabularMDP(ROWS, MEANS.T), r"shape \(2, 3, 2\), not \(3, 2, 3\)"),
        (lambda: mdp.TabularMDP(sparse.eye_array(3), MEANS), r"shape \(6, 3\), not \(3, 3\)"),
        (lambda: mdp.TabularMDP(ROWS, MEANS * np.nan), r"rewards\[0, 0\] must be a finite"),
        (lambda: mdp.TabularMDP(ROWS, MEANS, noise="pink"), "noise must be one of"),
        (lambda: mdp.TabularMDP(ROWS, 2 * MEANS).step(0, 0), r"bernoulli', rewards\[0, 1\] must"),
        (
            lambda: mdp.DeterministicMDP([[0], [2]], [[0], [0]]),
            r"next_state\[1, 0\] must be at most",
        ),
        (lambda: mdp.DeterministicMDP([[0, 0]], [[0]]), r"shape \(1, 2\), but rewards"),
        (lambda: mdp.river_swim().step(6, 0), "state must be from 0 to 5, not 6"),
        (lambda: mdp.river_swim().step(0, -1), "action must be from 0 to 1, not -1"),
        (lambda: mdp.grid_world(10**7, 10**7), "GiB"),
        (lambda: mdp.from_gymnasium("NoSuch-v0"), "NoSuch"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_examples_communicate():
    models = [mdp.river_swim(2), mdp.grid_world(1, 1), mdp.grid_world(3, 5, slip=0)]
    for seed in range(20):
        models += [mdp.random_mdp(30, 1, successors=2, seed=seed)]
        models += [mdp.random_deterministic_mdp(30, 2, seed=seed)]
    for model in models:
        assert connected_components(dense(model).sum(axis=1), connection="strong")[0] == 1
    assert mdp.solve(models[2]).gain[0] == pytest.approx(1 / 7)
    assert dense(mdp.grid_world(2, 3, slip=0.2))[1, 2].tolist() == [0.1, 0, 0.1, 0, 0.8, 0]


def test_gymnasium_duplicates_add_up_and_endings_restart():
    lake = mdp.from_gymnasium("FrozenLake-v1")
    np.testing.assert_allclose(dense(lake)[0, 0, [0, 4]], [2 / 3, 1 / 3])
    np.testing.assert_allclose(dense(lake)[14, 2, [0, 10, 14]], 1 / 3)
    assert lake.rewards[14, 2] == pytest.approx(1 / 3)
    dry = mdp.from_gymnasium(gymnasium.make("FrozenLake-v1", is_slippery=False))
    assert mdp.solve(dry).gain[0] == pytest.approx(1 / 6)


def test_gymnasium_terminal_states_that_do_not_absorb():
    from gymnasium.envs.toy_text import CliffWalkingEnv, TaxiEnv

    cliff = mdp.from_gymnasium(CliffWalkingEnv(), rescale=True)
    assert dense(cliff)[35, 2, 36] == 1
    assert (cliff.rewards.min(), cliff.rewards.max()) == (0, 1)
    taxi, starts = mdp.from_gymnasium(TaxiEnv()), TaxiEnv().initial_state_distrib
    np.testing.assert_allclose(dense(taxi)[taxi.rewards == 20], np.tile(starts, (4, 1)))
    # An optimal trip takes 13.07 steps on average: the last pays 20, and the others -1.
    assert mdp.solve(taxi).gain @ starts == pytest.approx(7.93 / 13.07)
    with pytest.raises(TypeError, match="no toy-text environment"):
        mdp.from_gymnasium("CartPole-v1")


@pytest.mark.parametrize(
    "model", [mdp.river_swim(), mdp.random_deterministic_mdp(4, 3, noise="gaussian")], ids=repr
)
def test_a_model_as_an_environment(model):
    env = mdp.to_gymnasium(model, start=2)
    check_env(env)
    draws = []
    for seed in range(400):
        assert env.reset(seed=seed) == (2, {})
        draws.append(env.step(1)[0])
    assert_drawn_from(draws, dict(enumerate(dense(model)[2, 1])))
