"""MDPs with finitely many states and actions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, SupportsIndex, TypeAlias, cast, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore import _checks as check
from satcore._core.mdp.model import checked_model
from satcore._core.mdp.world import World
from satcore._seeding import Role, Seed, private_stream
from satcore.mdp._allowed import stand_in, stand_in_rows, stand_ins_for
from satcore.mdp._time_limit import TimeLimit

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray, spmatrix

Noise: TypeAlias = Literal["bernoulli", "gaussian", "none"]


class _Rows(NamedTuple):
    offsets: NDArray[np.int64]
    successors: NDArray[np.int64]
    chances: NDArray[np.float64]


def _dense_rows(transitions: ArrayLike, states: int, actions: int) -> _Rows:
    table = check.reals("transitions", transitions, 3, 0)
    if table.shape != (states, actions, states):
        raise ValueError(
            f"rewards has {states} states and {actions} actions, so transitions must have the "
            f"shape {(states, actions, states)}, not {table.shape}"
        )
    positions = np.flatnonzero(table).astype(np.int64)
    offsets = positions.searchsorted(states * np.arange(states * actions + 1)).astype(np.int64)
    return _Rows(offsets, positions % states, table.ravel()[positions])


def _sparse_rows(transitions: "csr_array", states: int, actions: int) -> _Rows:
    if transitions.shape != (states * actions, states):
        raise ValueError(
            f"rewards has {states} states and {actions} actions, so sparse transitions must have "
            f"the shape {(states * actions, states)}, not {transitions.shape}"
        )
    rows = transitions.tocsr()
    if rows.dtype.kind not in "biuf":
        raise TypeError(f"transitions must be real numbers, not {rows.dtype}")
    return _Rows(
        np.ascontiguousarray(rows.indptr, np.int64),
        np.ascontiguousarray(rows.indices, np.int64),
        np.ascontiguousarray(rows.data, np.float64),
    )


def _rows_by_action(matrices: Sequence["sparray | spmatrix"], states: int, actions: int) -> _Rows:
    from scipy.sparse import csr_array, vstack

    if len(matrices) != actions:
        raise ValueError(
            f"rewards has {actions} actions, but transitions is a list of {len(matrices)} matrices"
        )
    parts = [csr_array(cast("csr_array", matrix)) for matrix in matrices]
    for action, part in enumerate(parts):
        if part.shape != (states, states):
            raise ValueError(
                f"rewards has {states} states, but the matrix of action {action} has the shape "
                f"{part.shape}"
            )
    by_state = np.arange(states * actions).reshape(actions, states).T.ravel()
    return _sparse_rows(vstack(parts, format="csr")[by_state], states, actions)


def _rows_of(
    transitions: object, stand_ins: NDArray[np.intp] | None, shape: tuple[int, int]
) -> _Rows:
    if hasattr(transitions, "tocsr"):
        return _sparse_rows(cast("csr_array", transitions), *shape)
    if _is_by_action(transitions, *shape):
        return _rows_by_action(cast("Sequence[sparray]", transitions), *shape)
    if stand_ins is not None and np.shape(cast("ArrayLike", transitions))[:2] == shape:
        transitions = stand_in(np.asarray(transitions), stand_ins)
    return _dense_rows(cast("ArrayLike", transitions), *shape)


def _is_by_action(transitions: object, states: int, actions: int) -> bool:
    """Tell whether a list has a matrix for each action.

    If S = A, a list of dense ones has always meant a matrix for each state, and still does.
    """
    if not isinstance(transitions, list | tuple) or not transitions:
        return False
    if any(hasattr(matrix, "tocsr") for matrix in transitions):
        return True
    return len(transitions) == actions != states and np.shape(transitions[0]) == (states, states)


class TabularMDP:
    """An MDP with S states and A actions, both numbered from 0. It never changes.

    Args:
        transitions: The next state's probabilities: an array of shape (S, A, S), or a SciPy sparse
            one of shape (S * A, S), with the row state * A + action. A row may be off by the
            rounding of float32, and is then normalised. A list with an (S, S) matrix for each
            action will do too. If S = A, those must be sparse, or the list is read as (S, A, S).
        rewards: The mean rewards, of shape (S, A).
        noise: How a reward is drawn: "bernoulli", for which simulation needs means in [0, 1];
            "gaussian", with std 1; or "none".
        seed: Governs only `step`: an evaluator gives each run a stream of its own.
        allowed: Booleans of shape (S, A): which actions each state has. The others' transitions
            and rewards are ignored. `solve` never picks them, and `step` and `gain` refuse them.
            In `transitions` and `rewards` they are the state's first allowed action.

    >>> model = TabularMDP([[[0, 1]], [[0.5, 0.5]]], [[0.3], [0.9]], noise="none")
    >>> model.step(0, 0)
    (0.3, 1)
    """

    # For a model that lacks them, as one that was pickled by satcore 0.1.0 does.
    _stand_ins: NDArray[np.intp] | None = None  # for each pair, the action that is really taken
    _endings: NDArray[np.float64] | None = None  # each pair's chance of ending an episode
    _time_limit: TimeLimit | None = None
    _needs_clock = False  # whether steps that never meet the time limit would be another task

    def __init__(
        self,
        transitions: "ArrayLike | sparray | spmatrix | Sequence[sparray | spmatrix]",
        rewards: ArrayLike,
        *,
        noise: Noise = "bernoulli",
        seed: Seed = None,
        allowed: ArrayLike | None = None,
    ) -> None:
        means = self._checked_rewards(rewards, allowed)
        rows = _rows_of(transitions, self._stand_ins, (len(means), means.shape[1]))
        self._set_up(rows, means, noise, seed)

    def _checked_rewards(
        self, rewards: ArrayLike, allowed: ArrayLike | None
    ) -> NDArray[np.float64]:
        if allowed is not None:
            self._stand_ins = stand_ins_for(allowed, rewards)
            rewards = stand_in(np.asarray(rewards), self._stand_ins)
        return check.reals("rewards", rewards, 2)

    def _set_up(self, rows: _Rows, means: NDArray[np.float64], noise: Noise, seed: Seed) -> None:
        states, actions = means.shape
        if self._stand_ins is not None:
            rows = _Rows(*stand_in_rows(*rows, self._stand_ins))
        model = checked_model(states, actions, *rows, means.ravel())
        self._world = World(model, check.one_of("noise", noise, get_args(Noise)))
        self._means = means
        self._in_unit_range = bool(means.min() >= 0 and means.max() <= 1)
        self._stream = private_stream(seed, Role.ENVIRONMENT)

    @property
    def n_states(self) -> int:
        """The number of states."""
        return self._world.model.states

    @property
    def n_actions(self) -> int:
        """The number of actions in each state."""
        return self._world.model.actions

    @property
    def noise(self) -> Noise:
        """How a reward is drawn around its mean."""
        return cast("Noise", self._world.noise_name)

    @property
    def rewards(self) -> NDArray[np.float64]:
        """A copy of the mean rewards, of shape (S, A)."""
        return self._means.copy()

    @property
    def allowed(self) -> NDArray[np.bool_]:
        """Which actions each state has, of shape (S, A)."""
        if self._stand_ins is None:
            return np.ones(self._means.shape, bool)
        return np.asarray(self._stand_ins == np.arange(self.n_actions))

    @property
    def transitions(self) -> "csr_array":
        """A sparse copy of the probabilities, of shape (S * A, S)."""
        from scipy.sparse import csr_array

        offsets, successors, chances, _ = self._world.model.arrays()
        return csr_array((chances, successors, offsets), shape=(self._means.size, self.n_states))

    def step(self, state: SupportsIndex, action: SupportsIndex) -> tuple[float, int]:
        """Draw the reward and the next state."""
        self._require_drawable()
        if self._stand_ins is not None:
            self._require_allowed(
                [check.whole("state", state, 0, self.n_states - 1)],
                [check.whole("action", action, 0, self.n_actions - 1)],
            )
        return self._world.step(state, action, self._stream)

    def _require_allowed(self, states: ArrayLike, actions: ArrayLike) -> None:
        if self._stand_ins is not None:
            pairs = np.array([states, actions])
            if (is_replaced := self._stand_ins[*pairs] != pairs[1]).any():
                state, action = pairs[:, is_replaced.argmax()]
                raise ValueError(
                    f"action {action} is not allowed in state {state}: a learner keeps to the "
                    "allowed actions if it is made with allowed=model.allowed"
                )

    def _require_drawable(self) -> None:
        if self._needs_clock:
            raise ValueError(
                "the wrapper TimeLimit changes this task's best gain, and a model's steps have no "
                "clock: step the environment itself, or make it with max_episode_steps=-1 for the "
                "task without a limit"
            )
        if not self._in_unit_range and self.noise == "bernoulli":
            check.reals("with noise='bernoulli', rewards", self._means, 2, 0, 1)

    def __repr__(self) -> str:
        size = f"<{self.n_states} states, {self.n_actions} actions>"
        return f"{type(self).__name__}({size}, noise={self.noise!r})"


class DeterministicMDP(TabularMDP):
    """An MDP in which each action has one next state. Its arrays have the shape (S, A).

    >>> DeterministicMDP([[0, 1], [0, 1]], [[0, 1], [0, 0]]).step(0, 1)
    (1.0, 1)
    """

    def __init__(
        self,
        next_state: ArrayLike,
        rewards: ArrayLike,
        *,
        noise: Noise = "bernoulli",
        seed: Seed = None,
        allowed: ArrayLike | None = None,
    ) -> None:
        means = self._checked_rewards(rewards, allowed)
        if self._stand_ins is not None and np.shape(next_state) == means.shape:
            next_state = stand_in(np.asarray(next_state), self._stand_ins)
        successors = check.wholes("next_state", next_state, 2, 0, len(means) - 1)
        if successors.shape != means.shape:
            raise ValueError(
                f"next_state has the shape {successors.shape}, but rewards has {means.shape}"
            )
        offsets = np.arange(means.size + 1, dtype=np.int64)
        self._set_up(_Rows(offsets, successors.ravel(), np.ones(means.size)), means, noise, seed)

    @property
    def next_state(self) -> NDArray[np.int64]:
        """A copy of each action's next state, of shape (S, A)."""
        return self._world.model.arrays()[1].reshape(self._means.shape)


def require_model(model: object) -> None:
    if not isinstance(model, TabularMDP):
        raise TypeError(f"model must be a TabularMDP or a DeterministicMDP, not {model!r}")


def require_compiled(model: TabularMDP) -> None:
    """Refuse a model whose steps a compiled simulation cannot draw."""
    require_model(model)
    if type(model).step is not TabularMDP.step:
        raise TypeError(
            f"{type(model).__name__} has its own step, which a simulation would skip: call it in a "
            "loop of your own, or put its changes in the transitions and rewards"
        )
    model._require_drawable()


def from_entries(
    pairs: ArrayLike,
    successors: ArrayLike,
    chances: ArrayLike,
    rewards: NDArray[np.float64],
    noise: Noise,
    seed: Seed,
    allowed: ArrayLike | None = None,
) -> TabularMDP:
    """Make a model from three arrays that broadcast. The chances of repeated entries add up."""
    from scipy.sparse import coo_array

    rows, columns, values = map(np.ravel, np.broadcast_arrays(pairs, successors, chances))
    transitions = coo_array((values, (rows, columns)), shape=(rewards.size, len(rewards)))
    return TabularMDP(transitions, rewards, noise=noise, seed=seed, allowed=allowed)
