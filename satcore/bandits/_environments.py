"""Bandit environments: a reward distribution for each arm."""

import math
from typing import TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore import _checks as check
from satcore._core.rewards import (
    BernoulliRewards,
    CategoricalRewards,
    GaussianRewards,
    Rewards,
    Steps,
)
from satcore._memory import array_fits
from satcore._seeding import Role, Seed, private_stream


class Bandit:
    """The base of the environments. Arms are positions, from 0.

    `seed` governs only `pull`: an `Evaluator` gives each run a stream of its own. `costs` has
    what a pull of each arm costs, and gives an evaluator's results their `cost` and `mean_reward`.
    The evaluator also tells a `Cheapest` each step's cost, so that it follows changing prices.
    """

    _costs: NDArray[np.float64] | None = None

    def __init__(self) -> None:
        raise TypeError("Bandit is a base class: use one such as BernoulliBandit")

    def _set_up(
        self, rewards: Rewards, means: NDArray[np.float64], costs: ArrayLike | None, seed: Seed
    ) -> None:
        self._rewards = rewards
        self._means, self._costs = means, costs_like(means, costs)
        self._stream = private_stream(seed, Role.ENVIRONMENT)

    def _phase_starts(self) -> NDArray[np.int64]:
        return np.zeros(1, np.int64)

    @property
    def means(self) -> NDArray[np.float64]:
        """A copy of each arm's mean reward."""
        return self._means.copy()

    @property
    def costs(self) -> NDArray[np.float64] | None:
        """A copy of the costs, in the shape of the means, or None without any."""
        return None if self._costs is None else self._costs.copy()

    def _reward_range(self) -> tuple[float, float]:
        """Give the lowest and the highest reward."""
        return 0, 1

    def pull(self, arm: int) -> float:
        """Draw a reward of the arm at that position."""
        return self._rewards.pull(arm, self._stream)

    def __repr__(self) -> str:
        if "_means" not in vars(self):
            return object.__repr__(self)
        return f"{type(self).__name__}(<{self._means.shape[-1]} arms>)"


class BernoulliBandit(Bandit):
    """Each arm pays 1 with its mean as the probability, and 0 otherwise.

    >>> BernoulliBandit([0.0, 1.0]).pull(1)
    1.0
    """

    def __init__(
        self, means: ArrayLike, *, costs: ArrayLike | None = None, seed: Seed = None
    ) -> None:
        chances = check.reals("means", means, 1, 0, 1)
        self._set_up(BernoulliRewards(chances[:, None]), chances, costs, seed)


class GaussianBandit(Bandit):
    """Each arm pays its mean plus normal noise. `std` is one number, or one for each arm.

    >>> GaussianBandit([0.5, 2.0], std=0.0).pull(1)
    2.0
    """

    def __init__(
        self,
        means: ArrayLike,
        std: ArrayLike = 1.0,
        *,
        costs: ArrayLike | None = None,
        seed: Seed = None,
    ) -> None:
        centres = check.reals("means", means, 1)
        array_fits("std", std)
        if np.ndim(std) == 0:
            spreads = np.full(len(centres), check.real("std", std, 0))
        else:
            spreads = check.reals("std", std, 1, 0)
        if len(spreads) != len(centres):
            raise ValueError(f"there are {len(centres)} means but {len(spreads)} values of std")
        rewards = GaussianRewards(np.column_stack([centres, spreads]))
        self._set_up(rewards, centres, costs, seed)

    def _reward_range(self) -> tuple[float, float]:
        centres, spreads = self._rewards.parameters().T
        return (-math.inf, math.inf) if spreads.any() else (centres.min(), centres.max())


class CategoricalBandit(Bandit):
    """Each arm pays one of `values`, with chances in proportion to its row of `weights`.

    `weights` has a row for each arm and a column for each value. Counts of votes will do.

    >>> CategoricalBandit(values=[1, 2, 3], weights=[[2, 1, 1], [0, 0, 7]]).means
    array([1.75, 3.  ])
    """

    def __init__(
        self,
        values: ArrayLike,
        weights: ArrayLike,
        *,
        costs: ArrayLike | None = None,
        seed: Seed = None,
    ) -> None:
        payouts = check.reals("values", values, 1)
        rows = check.reals("weights", weights, 2, 0)
        if rows.shape[1] != len(payouts):
            raise ValueError(
                f"there are {len(payouts)} values, but each row of weights has {rows.shape[1]}"
            )
        cumulative = rows.cumsum(axis=1)
        totals = cumulative[:, -1:]
        if not totals.all():
            raise ValueError(f"row {totals.argmin()} of weights is all 0")
        table = np.hstack([cumulative / totals, np.broadcast_to(payouts, rows.shape)])
        # Summed exactly, so that a mean does not depend on the machine's BLAS.
        means = np.array([math.fsum(row) for row in (rows * payouts).tolist()]) / totals[:, 0]
        self._set_up(CategoricalRewards(table), means, costs, seed)

    def _reward_range(self) -> tuple[float, float]:
        cumulative, payouts = np.split(self._rewards.parameters(), 2, axis=1)
        paid = payouts[np.diff(cumulative, prepend=0) > 0]
        return paid.min(), paid.max()


class DriftingBandit(Bandit):
    """Bernoulli arms whose means change at given steps.

    Args:
        means: A row for each phase, and a column for each arm.
        starts: For each phase, the number of steps before it: 0, and then rising. The last phase
            never ends. Each call of `pull` is a step, and each run of an `Evaluator` starts at 0.
        costs: One for each arm, or a row of them for each phase.

    >>> env = DriftingBandit([[1.0, 0.0], [0.0, 1.0]], starts=[0, 2])
    >>> [env.pull(0) for _ in range(3)]
    [1.0, 1.0, 0.0]
    """

    def __init__(
        self,
        means: ArrayLike,
        starts: ArrayLike,
        *,
        costs: ArrayLike | None = None,
        seed: Seed = None,
    ) -> None:
        chances = check.reals("means", means, 2, 0, 1)
        steps = check.wholes("starts", starts, 1)
        if len(steps) != len(chances):
            raise ValueError(
                f"means has {len(chances)} rows, one for each phase, but starts has {len(steps)}"
            )
        if steps[0] != 0:
            raise ValueError(f"the first phase must start at 0, not at {steps[0]}")
        if (out_of_order := np.diff(steps) <= 0).any():
            i = out_of_order.argmax()
            raise ValueError(
                f"the phases are out of order: starts[{i + 1}] is {steps[i + 1]}, "
                f"which is not after {steps[i]}"
            )
        self._set_up(BernoulliRewards(chances.reshape(-1, 1)), chances, costs, seed)
        self._starts, self._steps = steps, Steps(steps)

    @property
    def means(self) -> NDArray[np.float64]:
        """A copy of the means, with a row for each phase."""
        return self._means.copy()

    @property
    def starts(self) -> NDArray[np.int64]:
        """A copy of each phase's number of earlier steps."""
        return self._starts.copy()

    def _phase_starts(self) -> NDArray[np.int64]:
        return self._starts

    def pull(self, arm: int) -> float:
        """Draw a reward of the arm at that position, under the means in force, and move on."""
        return self._steps.pull(self._rewards, arm, self._stream)


def costs_like(means: NDArray[np.float64], costs: ArrayLike | None) -> NDArray[np.float64] | None:
    """Check the costs of each arm, or of each row and arm, and give them in the means' shape."""
    if costs is None:
        return None
    array_fits("costs", costs)
    given = check.reals("costs", costs, 2 if means.ndim == np.ndim(costs) == 2 else 1, 0, 1e100)
    if given.shape not in (means.shape, means.shape[-1:]):
        raise ValueError(f"costs has the shape {given.shape}, but means has {means.shape}")
    return np.array(np.broadcast_to(given, means.shape), order="C")


def is_compiled(env: object) -> TypeGuard[Bandit]:
    """Tell whether a compiled simulation can draw an environment's rewards."""
    is_set_up = isinstance(env, Bandit) and "_rewards" in vars(env)
    return is_set_up and getattr(type(env), "pull", None) in (Bandit.pull, DriftingBandit.pull)


def require_compiled(env: object) -> None:
    """Refuse an environment whose rewards a compiled simulation cannot draw."""
    if not isinstance(env, Bandit):
        raise TypeError(
            "env must be an environment such as BernoulliBandit, or a function that makes your "
            f"own from a numpy.random.Generator, not {env!r}"
        )
    name = type(env).__name__
    if "_rewards" not in vars(env):
        raise TypeError(
            f"{name} has no reward distributions to simulate: a subclass must extend "
            "BernoulliBandit, GaussianBandit or CategoricalBandit, and call its __init__"
        )
    if not is_compiled(env):
        raise TypeError(
            f"{name} has its own pull, which a simulation would skip: give a function that makes "
            "it from a numpy.random.Generator, or give its rewards as a CategoricalBandit"
        )
