"""Transitions that are stacked by action give the right model, or are refused."""

import numpy as np
import pytest
from gymnasium.envs.toy_text import CliffWalkingEnv, TaxiEnv
from scipy import sparse

from satcore import mdp
from support_mdp import dense


def forest(states):
    """Give the forest of pymdptoolbox, which grows unless it burns or is cut."""
    moves, ages = np.zeros((states, 2, states)), np.arange(states)
    moves[:, :, 0] = 0.1, 1
    moves[ages, 0, np.minimum(ages + 1, states - 1)] = 0.9
    return moves


def shuffled(moves):
    order = np.random.default_rng(0).permutation(len(moves))
    return moves[order][:, :, order]


def stacked(table):
    return sparse.csr_array(table.reshape(-1, table.shape[-1]))


def objects(table):
    matrices = np.empty(len(table), object)
    matrices[:] = list(map(sparse.csr_array, table))
    return matrices


TASKS = {
    "small forest": forest(3),
    "forest": forest(400),
    "river": dense(mdp.river_swim()),
    "grid": dense(mdp.grid_world()),
    "shuffled grid": shuffled(dense(mdp.grid_world(9, 9))),
    "cliff": dense(mdp.from_gymnasium(CliffWalkingEnv())),
    "taxi": dense(mdp.from_gymnasium(TaxiEnv())),
}


@pytest.mark.parametrize("name", TASKS)
def test_a_stack_by_action_is_noticed_and_either_advice_works(name):
    moves = TASKS[name]
    rewards, by_action = np.zeros(moves.shape[:2]), stacked(moves.swapaxes(0, 1))
    with pytest.raises(ValueError, match=r"layout='by_action'.*layout='by_state'"):
        mdp.TabularMDP(by_action, rewards)
    np.testing.assert_allclose(dense(mdp.TabularMDP(by_action, rewards, layout="by_action")), moves)
    assert (
        abs(mdp.TabularMDP(by_action, rewards, layout="by_state").transitions - by_action).max()
        < 1e-9
    )
    np.testing.assert_allclose(dense(mdp.TabularMDP(stacked(moves), rewards)), moves)


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist])
def test_a_cube_by_action_is_noticed(form):
    moves = 0.8 * np.eye(6)[np.add.outer(range(6), [0, 1, -1, 3, 2, -2]) % 6] + 0.2 / 6
    with pytest.raises(ValueError, match="look stacked by action"):
        mdp.TabularMDP(form(moves.swapaxes(0, 1)), np.zeros((6, 6)))
    np.testing.assert_allclose(dense(mdp.TabularMDP(form(moves), np.zeros((6, 6)))), moves)


def test_random_models_by_state_are_not_refused():
    for seed in range(100):
        model = mdp.random_mdp(4 + seed % 20, 2 + seed % 3, successors=1 + seed % 4, seed=seed)
        mdp.TabularMDP(model.transitions, model.rewards)


@pytest.mark.parametrize(
    ("states", "form", "layout"),
    [
        (5, np.array, None),
        (3, objects, None),
        (3, np.array, "by_action"),
        (5, stacked, "by_action"),
        (5, np.vstack, "by_action"),
    ],
)
@pytest.mark.parametrize("forbids", [False, True])
def test_each_form_by_action_is_the_same_model(states, form, layout, forbids):
    whole = mdp.random_mdp(states, 3, seed=0)
    allowed = ~np.eye(states, 3, 1, dtype=bool) | (not forbids)
    moves = np.where(allowed[:, :, None], dense(whole), np.nan)
    model = mdp.TabularMDP(
        form(moves.swapaxes(0, 1)), whole.rewards, allowed=allowed, layout=layout
    )
    np.testing.assert_allclose(dense(model)[allowed], moves[allowed])


@pytest.mark.parametrize(
    ("transitions", "layout", "message"),
    [
        (np.vstack(forest(3)), None, r"shape \(6, 3\) fit two layouts: give layout="),
        (forest(3), "by_action", "have the layout 'by_state'"),
        (forest(3), "rows", "layout must be one of"),
        ([sparse.eye_array(3)] * 2, "by_state", "leave out layout"),
    ],
)
def test_bad_layouts(transitions, layout, message):
    with pytest.raises(ValueError, match=message):
        mdp.TabularMDP(transitions, np.zeros((3, 2)), layout=layout)


def test_a_list_of_as_many_square_arrays_as_states_needs_its_layout():
    wait, cut = np.array([[0.1, 0.9], [0.1, 0.9]]), np.array([[1.0, 0], [1, 0]])
    rewards = [[0, 0], [1, 0.5]]
    with pytest.raises(ValueError, match="one for each state or for each action"):
        mdp.TabularMDP([wait, cut], rewards)
    forest = mdp.TabularMDP([wait, cut], rewards, layout="by_action")
    assert mdp.solve(forest).gain.max() == pytest.approx(0.9)
