"""The regret measures of a bandit: each sums how far the arms played are below a level."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore.bandits._thresholds import AboveControl, Threshold, WithinBest, control_position

MEASURES = ("regret", "satisficing_regret", "sufficient_regret")
WITH_COSTS = ("cost", "mean_reward")  # A run sums these too, after those, if there are costs.


def _levels(means: NDArray[np.float64], threshold: ArrayLike) -> NDArray[np.float64]:
    """Give each row of means its level under each of MEASURES."""
    best, thresholds = means.max(axis=1, keepdims=True), np.reshape(threshold, (-1, 1))
    least_sufficient = np.where(means > thresholds, means, best).min(axis=1, keepdims=True)
    return np.hstack([best, thresholds, least_sufficient])


def gaps(means: NDArray[np.float64], threshold: ArrayLike) -> NDArray[np.float64]:
    """A row for each arm, with its gap under each of MEASURES.

    If the means have a row for each phase, each with its threshold, the phases follow each other.
    """
    means = np.atleast_2d(means)
    levels = _levels(means, threshold)[:, None]
    return (levels - means[:, :, None]).clip(min=0).reshape(-1, len(MEASURES))


@dataclass(frozen=True)
class Levels:
    """An evaluator's threshold, with the arms of the policies, among which a control is found.

    With `values`, a race is measured by each arm's mean times its value.
    """

    threshold: Threshold | None
    catalogues: Collection[tuple[int | str, ...]] = ()
    values: tuple[float, ...] | None = None

    def measured(self, means: NDArray[np.float64]) -> NDArray[np.float64]:
        return means if self.values is None else means * np.array(self.values)

    def under(self, means: NDArray[np.float64]) -> list[float]:
        """Give the level that the threshold has under each row of true means."""
        threshold, size = self.threshold, means.shape[1]
        if threshold is None:
            return list(means.max(axis=1).tolist())
        if isinstance(threshold, WithinBest):
            return list(map(threshold._level, means.max(axis=1).tolist()))
        if not isinstance(threshold, AboveControl):
            return [threshold] * len(means)
        named = [arms for arms in self.catalogues if threshold.control in arms[:size]]
        named = named or [tuple(range(size))]
        positions = {control_position(threshold.control, arms) for arms in named}
        if len(positions) > 1:
            raise ValueError(f"the policies have the control {threshold.control!r} in other places")
        return list(map(threshold._level, means[:, positions.pop()].tolist()))

    def gaps(
        self, means: NDArray[np.float64], costs: NDArray[np.float64] | None = None
    ) -> NDArray[np.float64]:
        """Give each arm's gaps, and with costs its cost and its mean, for each phase in turn."""
        means = self.measured(np.atleast_2d(means))
        found = gaps(means, self.under(means))
        return found if costs is None else np.column_stack([found, costs.ravel(), means.ravel()])

    def by_row(self, means: NDArray[np.float64]) -> NDArray[np.float64]:
        """For each row of a contextual environment, its level under each of MEASURES.

        No level is above the row's best mean, since no policy could reach it.
        """
        return _levels(means, np.minimum(means.max(axis=1), self.under(means)))
