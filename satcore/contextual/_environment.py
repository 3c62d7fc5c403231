"""An environment whose arms' means depend on a context."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore import _checks as check
from satcore._seeding import Role, Seed, entropy_from, seed_of_run
from satcore.bandits._environments import costs_like
from satcore.contextual._columns import Context, Contexts, columns_of


class ContextualBandit:
    """Rows of contexts, in each of which an arm pays 1 with its mean there, and 0 otherwise.

    An `Evaluator` goes through all the rows in random order, and then starts another pass. Regret
    is against each row's best mean, and satisficing regret against the smaller of that mean and the
    threshold. `seed` governs only `pull`.

    Args:
        contexts: A row for each context: a 2-D array, a frame or dicts.
        means: A row for each context, and a column for each arm.
        noise: A standard deviation, for Gaussian rewards: an arm then pays its mean, which may be
            any number, plus normal noise. With 0 it pays the mean itself.
        costs: What a pull costs: one for each arm, or for each row and arm. An evaluator's results
            then have `cost` and `mean_reward`, and the two cheapest policies learn these costs.

    >>> env = ContextualBandit([[0.0], [1.0]], means=[[1, 0], [0, 1]])
    >>> env.pull(row=1, arm=1)
    1.0
    """

    _costs: NDArray[np.float64] | None = None
    _noise: float | None = None  # Pickles of earlier releases have neither.

    def __init__(
        self,
        contexts: Contexts,
        means: ArrayLike,
        *,
        noise: float | None = None,
        costs: ArrayLike | None = None,
        seed: Seed = None,
    ) -> None:
        self._noise = None if noise is None else check.real("noise", noise, 0)
        columns, centres = columns_of(contexts, "contexts"), check.reals("means", means, 2)
        if noise is None:
            try:
                check.reals("means", centres, 2, 0, 1)
            except ValueError as error:
                raise ValueError(f"{error}: for Gaussian rewards, give noise") from None
        if columns.rows != len(centres):
            raise ValueError(
                f"there are {columns.rows:,} contexts, but means has {len(centres):,} rows"
            )
        self._contexts, self._means, self._costs = columns, centres, costs_like(centres, costs)
        self._rng = np.random.default_rng(seed_of_run(entropy_from(seed), Role.ENVIRONMENT, 0))

    @property
    def means(self) -> NDArray[np.float64]:
        """A copy of each arm's mean reward in each row."""
        return self._means.copy()

    @property
    def costs(self) -> NDArray[np.float64] | None:
        """A copy of each arm's cost in each row, or None without any."""
        return None if self._costs is None else self._costs.copy()

    @property
    def noise(self) -> float | None:
        """The standard deviation of Gaussian rewards, or None for Bernoulli ones."""
        return self._noise

    def context(self, row: int) -> Context:
        """Give the context of the row of that number, from 0."""
        return self._contexts.row(check.whole("row", row, 0, len(self._means) - 1))

    def pull(self, row: int, arm: int) -> float:
        """Draw a reward of the arm at that position, in the row of that number."""
        rows, arms = self._means.shape
        place = check.whole("row", row, 0, rows - 1), check.whole("arm", arm, 0, arms - 1)
        if self._noise is None:
            return float(self._rng.random() < self._means[place])
        return float(self._rng.normal(self._means[place], self._noise))

    def _reward_range(self) -> tuple[float, float]:
        """Give the lowest and the highest reward."""
        if self._noise is None:
            return 0, 1
        return (-math.inf, math.inf) if self._noise else (self._means.min(), self._means.max())

    def _require_built_in(self) -> None:
        """Refuse a subclass whose rewards a compiled simulation cannot draw."""
        if "_means" not in vars(self) or type(self).pull is not ContextualBandit.pull:
            raise TypeError(
                f"{type(self).__name__} must call ContextualBandit's __init__ and keep its pull, "
                "which a simulation would skip"
            )

    def __repr__(self) -> str:
        if "_means" not in vars(self):
            return object.__repr__(self)
        rows, arms = self._means.shape
        return f"{type(self).__name__}(<{rows:,} rows>, <{arms:,} arms>)"
