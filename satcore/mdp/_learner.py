"""The members that every learner has."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore import _checks as check
from satcore._core.mdp.agent import LearnerCore
from satcore._core.mdp.learner import LearnerKernel
from satcore._core.mdp.masks import checked_mask
from satcore._core.stream import Stream
from satcore._resumable import Resumable, call_text, load_as, rule_name, rule_named
from satcore._seeding import Role, Seed, private_stream
from satcore._state import Body, FilePath

_BYTES_PER_PAIR = 100  # about the least that any rule takes, once it has tried the pair
_BYTES_PER_STATE = 300


def checked_size(n_states: int, n_actions: int, bytes_per_transition: int = 0) -> tuple[int, int]:
    states, actions = check.whole("n_states", n_states, 1), check.whole("n_actions", n_actions, 1)
    per_pair = _BYTES_PER_PAIR + states * bytes_per_transition
    check.fits_in_memory(
        f"a learner for {states:,} states and {actions:,} actions",
        states * (_BYTES_PER_STATE + actions * per_pair),
    )
    return states, actions


class Learner(LearnerCore, Resumable):
    """The base of the MDP learners. States and actions are numbered from 0.

    Call `select(state)` and then `update(state, action, reward, next_state)` at each step. A
    learner plays one policy for a whole episode, and breaks ties between actions at random, afresh
    in each. An episode that "ends on doubling" ends just before it would play some pair of a state
    and an action more often than all earlier episodes did, or twice if they never did.

    Every learner takes `seed`, as a bandit policy does, and `allowed`: booleans of the shape
    (n_states, n_actions), such as a model's `allowed`. It never chooses or plans with another
    action. `MDPEvaluator` gives it the model's by itself.
    """

    _KIND = "learner"
    # Makes a kernel. Its arguments are the constructor's, checked and in plain form.
    _rule: partial[LearnerKernel]

    def __init__(self) -> None:
        raise TypeError("Learner is a base class: use one of its rules, such as SatPSRL")

    def _set_up(
        self,
        kernel: Callable[..., LearnerKernel],
        size: tuple[int, int],
        seed: Seed,
        allowed: ArrayLike | None,
        **options: object,
    ) -> None:
        rule = partial(kernel, *size, **options)
        mask = None if allowed is None else checked_mask(allowed, size)
        self._start(start_kernel(rule, private_stream(seed, Role.POLICY), None, mask))
        self._rule = rule

    @property
    def n_states(self) -> int:
        """The number of states."""
        return int(self._rule.args[0])

    @property
    def n_actions(self) -> int:
        """The number of actions in each state."""
        return int(self._rule.args[1])

    @property
    def threshold(self) -> float | None:
        """The gain that is good enough, or None for a baseline."""
        return self._rule.keywords.get("threshold")

    @property
    def allowed(self) -> NDArray[np.bool_]:
        """A copy of the flags of the actions that it may choose, by state and action."""
        return self._mask()

    @property
    def counts(self) -> NDArray[np.float64]:
        """A copy of the visits, by state and action."""
        return self._tallies()[0].reshape(self._rule.args)

    @property
    def means(self) -> NDArray[np.float64]:
        """A copy of the mean rewards by state and action, which are NaN for an untried pair."""
        visits, sums = self._tallies()
        return (sums / np.where(visits, visits, np.nan)).reshape(self._rule.args)

    @property
    def policy(self) -> NDArray[np.int64] | None:
        """A copy of the episode's action in each state, or -1 where it does not lead.

        It is None before the first `select`, and while the learner only gathers samples.
        """
        return self._followed_policy()

    def __repr__(self) -> str:
        if "_rule" not in vars(self):
            return object.__repr__(self)
        size = f"<{self.n_states} states, {self.n_actions} actions>"
        return call_text(self, size, self._rule.keywords)

    def _describe(self) -> Body:
        memory, stream = self._saved()
        return {
            "rule": rule_name(Learner, self),
            "options": {
                "n_states": self.n_states,
                "n_actions": self.n_actions,
                **self._rule.keywords,
            },
            "memory": memory,
            "stream": stream,
        }

    def _resume(self, body: Body) -> None:
        options, memory = body["options"], body["memory"]
        if options["n_states"] != len(memory["policy"]) or (
            len(memory["policy"]) * check.whole("n_actions", options["n_actions"], 1)
            != len(memory["sums"])
        ):  # checked first, so that a small file cannot claim a lot of memory
            raise ValueError("its statistics do not have the size that it states")
        constructor: Callable[..., Learner] = rule_named(Learner, body["rule"])
        rule = constructor(**options)._rule
        self._start(start_kernel(rule, Stream.from_state(body["stream"]), memory))
        self._rule = rule


def start_kernel(
    rule: Callable[[], LearnerKernel],
    stream: Stream,
    memory: Body | None,
    allowed: NDArray[np.bool_] | None = None,
) -> LearnerKernel:
    kernel = rule()
    kernel.attach(stream)
    if memory is not None:
        kernel.restore(memory)
    if allowed is not None:
        kernel.restrict(allowed)
    return kernel


def load(path: FilePath, *, seed: Seed = None) -> Learner:
    """Read a learner that `save` wrote. One that was seeded continues with the same choices.

    Any other takes a fresh random stream, and `seed` starts a given one; an episode under way keeps
    its policy. A damaged or newer file raises `StateError`.
    """
    return load_as(Learner, path, seed)
