"""The level against which a race measures satisficing."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from satcore.bandits._thresholds import AboveControl, Threshold, WithinBest, control_position
from satcore.evaluation import _regret


@dataclass(frozen=True)
class Levels:
    """An evaluator's threshold, with the arms of the policies, among which a control is found."""

    threshold: Threshold | None
    catalogues: Collection[tuple[int | str, ...]] = ()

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

    def gaps(self, means: NDArray[np.float64]) -> NDArray[np.float64]:
        """Give each arm's gaps. If the means have a row for each phase, do so for each in turn."""
        means = np.atleast_2d(means)
        return _regret.gaps(means, self.under(means))
