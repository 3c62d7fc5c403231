"""Gains in a task whose episodes are cut off after a number of steps.

Every episode starts alike, so a policy's gain is an episode's mean reward over its mean length.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._stats.families import Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Actions: TypeAlias = NDArray[np.int64]

_TOLERANCE = 1e-10  # of the largest reward
_NEGLIGIBLE = 1e-18  # a chance that an episode is still going on
_MOST_SINGLE_CHANGES = 32  # that one round of the search tries


@dataclass(frozen=True, eq=False)
class TimeLimit:
    """An episodic task with S states and A actions.

    Attributes:
        steps: After how many an episode is cut off.
        starts: Each state's chance of being an episode's first.
        going_on: The chances of the transitions that do not end an episode, of shape (S * A, S).
        rewards: The mean rewards, of shape (S, A).
    """

    steps: int
    starts: Floats
    going_on: "csr_array"
    rewards: Floats

    def __post_init__(self) -> None:
        check.fits_in_memory(
            f"a time limit of {self.steps:,} steps", 8 * self.steps * len(self.starts)
        )

    def gain(self, policy: Actions) -> float:
        visits = np.sum(self._visits(policy), axis=0)
        return float(visits @ self.rewards[np.arange(len(policy)), policy] / visits.sum())

    def surplus(self, policy: Actions, gain: float) -> Floats:
        """Give what an episode from each state earns beyond the gain of its steps."""
        (first,) = deque(self._values(self.steps, gain, policy), 1)
        return first[np.arange(len(policy)), policy]

    def improved(self, policy: Actions) -> Actions:
        """Change a policy's actions for as long as that raises its gain.

        The best action may depend on the time that is left, which a policy does not see. So this is
        a local search. It ends at once if even a policy that saw the time could do no better.
        """
        gain, tolerance = self.gain(policy), _TOLERANCE * np.abs(self.rewards).max()
        while not self.is_beyond_reach(gain + tolerance):
            gains = ((self.gain(each), each) for each in self._neighbours(policy, gain))
            if (better := next((g for g in gains if g[0] > gain + tolerance), None)) is None:
                break
            gain, policy = better
        return policy

    def is_beyond_reach(self, gain: float) -> bool:
        """Tell whether no policy earns more than this gain, even one that sees the time."""
        (first,) = deque(self._values(self.steps, gain, None), 1)
        return bool(self.starts @ first.max(axis=1) <= 0)

    def _neighbours(self, policy: Actions, gain: float) -> Iterator[Actions]:
        """Give the policy with all the changes that promise a gain, and then with one at a time."""
        visits, states = self._visits(policy), np.arange(len(policy))
        promises = np.zeros_like(self.rewards)
        for now, values in zip(visits[::-1], self._values(len(visits), gain, policy), strict=True):
            promises += now[:, None] * (values - values[states, policy, None])
        yield np.where(promises.max(axis=1) > 0, promises.argmax(axis=1), policy)
        for pair in np.argsort(-promises, axis=None, kind="stable")[:_MOST_SINGLE_CHANGES]:
            state, action = divmod(pair, promises.shape[1])
            if promises[state, action] > 0:
                yield np.where(states == state, action, policy)

    def _visits(self, policy: Actions) -> list[Floats]:
        """Give each state's chance at each step of an episode."""
        moves = self.going_on[np.arange(len(policy)) * self.rewards.shape[1] + policy].T
        visits = [self.starts]
        while len(visits) < self.steps and visits[-1].sum() > _NEGLIGIBLE:
            visits.append(moves @ visits[-1])
        return visits

    def _values(self, steps: int, gain: float, policy: Actions | None) -> Iterator[Floats]:
        """Give each pair's surplus over the gain with 1 step left, then with 2, and so on.

        The later steps follow the policy, or with None are the best.
        """
        later, states = np.zeros(len(self.starts)), np.arange(len(self.starts))
        for _ in range(steps):
            values = self.rewards - gain + (self.going_on @ later).reshape(self.rewards.shape)
            later = values.max(axis=1) if policy is None else values[states, policy]
            yield values
