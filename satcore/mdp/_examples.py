"""Ready-made communicating models: every state can be reached from every other."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._seeding import Seed, entropy_from
from satcore.mdp._models import DeterministicMDP, Noise, TabularMDP, from_entries

_BYTES_PER_TRANSITION = 64  # while a model is built


def _require_room(transitions: int) -> None:
    check.fits_in_memory(f"{transitions:,} transitions", transitions * _BYTES_PER_TRANSITION)


def _pairs(states: int, actions: int) -> NDArray[np.intp]:
    return np.arange(states * actions).reshape(states, actions, 1)


def river_swim(n_states: int = 6, *, noise: Noise = "bernoulli", seed: Seed = None) -> TabularMDP:
    """Make RiverSwim (Strehl and Littman 2008), whose best reward lies upstream.

    Action 0 drifts left, and pays 0.005 in the first state. Action 1 swims right, mostly in vain,
    and pays 1 in the last. With 6 states the optimal gain is 7203/16805, about 0.43.
    """
    states = check.whole("n_states", n_states, 2)
    _require_room(6 * states)
    chances = np.tile([[1, 0, 0], [0.05, 0.6, 0.35]], (states, 1, 1))  # back, stay, on
    chances[0, 1], chances[-1, 1] = (0, 0.4, 0.6), (0.4, 0.6, 0)
    successors = (np.arange(states)[:, None, None] + [-1, 0, 1]).clip(0, states - 1)
    rewards = np.zeros((states, 2))
    rewards[0, 0], rewards[-1, 1] = 0.005, 1
    return from_entries(_pairs(states, 2), successors, chances, rewards, noise, seed)


def grid_world(
    rows: int = 4,
    columns: int = 4,
    *,
    slip: float = 0.1,
    noise: Noise = "bernoulli",
    seed: Seed = None,
) -> TabularMDP:
    """Make a walled grid, whose state is row * columns + column.

    The actions go up, right, down and left, but with probability `slip` to either side instead. Any
    action in the last cell pays 1, and leads back to the first.
    """
    rows, columns = check.whole("rows", rows, 1), check.whole("columns", columns, 1)
    slip, states = check.real("slip", slip, 0, 1), rows * columns
    _require_room(12 * states)
    row, column = np.divmod(np.arange(states)[:, None, None], columns)
    direction = np.array([[0, 1, 3], [1, 2, 0], [2, 3, 1], [3, 0, 2]])  # as meant, then the sides
    down, right = np.array([[-1, 0, 1, 0], [0, 1, 0, -1]])[:, direction]
    successors = (row + down).clip(0, rows - 1) * columns + (column + right).clip(0, columns - 1)
    rewards = np.zeros((states, 4))
    successors[-1], rewards[-1] = 0, 1
    chances = [1 - slip, slip / 2, slip / 2]
    return from_entries(_pairs(states, 4), successors, chances, rewards, noise, seed)


def _connected_successors(
    n_states: int, n_actions: int, size: int, rng: Generator
) -> NDArray[np.int64]:
    """Uniform, except that one action of each state may follow a tour of them all."""
    states, actions = check.whole("n_states", n_states, 1), check.whole("n_actions", n_actions, 1)
    _require_room(states * actions * size)
    successors = rng.integers(states, size=(states, actions, size))
    tour = rng.permutation(states)
    successors[tour, rng.integers(actions, size=states), 0] = np.roll(tour, -1)
    return successors


def random_mdp(
    n_states: int,
    n_actions: int,
    *,
    successors: int = 5,
    noise: Noise = "bernoulli",
    seed: Seed = None,
) -> TabularMDP:
    """Draw a communicating model with mean rewards uniform in [0, 1].

    Each action has up to `successors` next states, with Dirichlet(1, ..., 1) probabilities.
    """
    rng, size = np.random.default_rng(entropy_from(seed)), check.whole("successors", successors, 1)
    targets = _connected_successors(n_states, n_actions, size, rng)
    chances = rng.dirichlet(np.ones(size), (n_states, n_actions))
    rewards = rng.random((n_states, n_actions))
    return from_entries(_pairs(n_states, n_actions), targets, chances, rewards, noise, seed)


def random_deterministic_mdp(
    n_states: int, n_actions: int, *, noise: Noise = "bernoulli", seed: Seed = None
) -> DeterministicMDP:
    """Draw a communicating deterministic model with mean rewards uniform in [0, 1]."""
    rng = np.random.default_rng(entropy_from(seed))
    next_state = _connected_successors(n_states, n_actions, 1, rng)[:, :, 0]
    return DeterministicMDP(next_state, rng.random(next_state.shape), noise=noise, seed=seed)
