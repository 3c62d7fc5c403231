"""MDPs with finitely many states and actions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, SupportsIndex, TypeAlias, cast, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore import _checks as check
from satcore._core.mdp.model import checked_model
from satcore._core.mdp.world import World
from satcore._seeding import Role, Seed, private_stream
from satcore.mdp._allowed import stand_in, stand_in_pairs, stand_ins_for
from satcore.mdp._time_limit import TimeLimit
from satcore.mdp._transitions import Layout, Rows, rows_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray, spmatrix

Noise: TypeAlias = Literal["bernoulli", "gaussian", "none"]


class TabularMDP:
    """An MDP with S states and A actions, both numbered from 0. It never changes.

    Args:
        transitions: The next state's probabilities: an array of shape (S, A, S) or (A, S, S); a
            SciPy sparse one of shape (S * A, S); or a list with an (S, S) matrix for each action. A
            row's sum may be off by 1e-5, and the row is then normalised.
        rewards: The mean rewards, of shape (S, A).
        noise: How a reward is drawn: "bernoulli", for which simulation needs means in [0, 1];
            "gaussian", with std 1; or "none".
        seed: Governs only `step`: an evaluator gives each run a stream of its own.
        allowed: Booleans of shape (S, A) that say which actions each state has. The transitions and
            rewards of a forbidden action are ignored, and the model reports those of the state's
            first allowed action in their place. `solve` never picks a forbidden action, and `step`
            and `gain` refuse one.
        layout: The order of `transitions`, where its shape does not tell. "by_state" means the
            shape (S, A, S), or the row state * A + action. "by_action" means the shape (A, S, S),
            or the row action * S + state, as `vstack` gives.

    Without `layout`, a sparse array, or a dense one with S = A, is read by state, but is refused if
    it looks stacked by action. That check misses random models and some very small ones, so always
    give `layout="by_action"` for such a stack. A dense array of shape (S * A, S) needs `layout`,
    and so does a list of dense arrays when S = A.

    >>> model = TabularMDP([[[0, 1]], [[0.5, 0.5]]], [[0.3], [0.9]], noise="none")
    >>> model.step(0, 0)
    (0.3, 1)
    """

    # For a model that lacks them, as one that was pickled by satcore 0.1.0 does.
    _stand_ins: NDArray[np.intp] | None = None  # for each pair, the action that is really taken
    _endings: NDArray[np.float64] | None = None  # each pair's chance of ending an episode
    _end_reward = 0.0
    _end_reward_is_given = False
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
        layout: Layout | None = None,
    ) -> None:
        means = self._checked_rewards(rewards, allowed)
        self._set_up(rows_of(transitions, layout, self._mask(means.shape)), means, noise, seed)

    def _checked_rewards(
        self, rewards: ArrayLike, allowed: ArrayLike | None
    ) -> NDArray[np.float64]:
        if allowed is not None:
            self._stand_ins = stand_ins_for(allowed, rewards)
            rewards = stand_in(np.asarray(rewards), self._stand_ins)
        return check.reals("rewards", rewards, 2)

    def _set_up(self, rows: Rows, means: NDArray[np.float64], noise: Noise, seed: Seed) -> None:
        states, actions = means.shape
        if self._stand_ins is not None:
            rows = rows.taken(stand_in_pairs(self._stand_ins))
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
        return self._mask(self._means.shape)

    def _mask(self, shape: tuple[int, ...]) -> NDArray[np.bool_]:
        if self._stand_ins is None:
            return np.ones(shape, bool)
        return np.asarray(self._stand_ins == np.arange(shape[1]))

    @property
    def end_reward(self) -> float:
        """What `from_gymnasium` added for ending an episode, before any rescaling."""
        return self._end_reward

    @property
    def transitions(self) -> "csr_array":
        """A sparse copy of the probabilities, of shape (S * A, S), in the layout "by_state"."""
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
                "clock: step the environment itself, or give from_gymnasium the task without that "
                "wrapper, such as gymnasium.make(id, max_episode_steps=-1)"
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
        self._set_up(Rows(offsets, successors.ravel(), np.ones(means.size)), means, noise, seed)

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
            "loop of your own, or put its changes in the transitions and rewards of a plain "
            "TabularMDP"
        )
    model._require_drawable()


def with_rewards(
    model: TabularMDP, rewards: ArrayLike, allowed: ArrayLike | None = None
) -> TabularMDP:
    """Make a plain model with the transitions of another."""
    return TabularMDP(model.transitions, rewards, allowed=allowed, layout="by_state")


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
    return TabularMDP(
        transitions, rewards, noise=noise, seed=seed, allowed=allowed, layout="by_state"
    )
