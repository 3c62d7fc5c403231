"""What each slot of a deployment's slates is worth, and what it has earned."""

import math
from typing import NamedTuple

import numpy as np

from satcore._stats.families import Floats
from satcore.serving import Deployment
from satcore.serving._accumulators.slots import exposures_at, weights_of

_MOST_ROWS = 12  # of which the last has all the slots from there on


class Slot(NamedTuple):
    """A row of the report's table. `share` is that of all the rewards, or NaN if it has none."""

    name: str
    weight: float
    views: float
    mean: float
    share: float


class Slots(NamedTuple):
    """Each slot's weight, and its closed decisions and their rewards in all the segments.

    A deployment that has shown no slate has no slots.
    """

    weights: Floats
    views: Floats
    rewards: Floats

    @classmethod
    def of(cls, deployment: Deployment) -> "Slots":
        replica = deployment._replica
        views, rewards = np.array(replica.head.slot_totals, np.float64).reshape(-1, 2).T
        weights = weights_of(replica.settings.position_weights, replica.slot_rewards)
        return cls(exposures_at(weights, np.arange(len(views), dtype=np.uint32)), views, rewards)

    @property
    def worths(self) -> Floats:
        """What each slot's arm adds to the mean reward served, for each unit of its own mean."""
        if not len(self.views):
            return np.ones(1)
        return np.asarray(self.weights * self.views / self.views.sum())

    def rows(self) -> list[Slot]:
        """List the slots. They have shares of the rewards only if none has lost on the whole."""
        size, found = len(self.views), []
        whole = float(self.rewards.sum()) if (self.rewards >= 0).all() else 0
        for first in range(min(size, _MOST_ROWS)):
            is_rest = first == _MOST_ROWS - 1 and size > _MOST_ROWS
            own = slice(first, size if is_rest else first + 1)
            views, rewards = float(self.views[own].sum()), float(self.rewards[own].sum())
            weight = np.average(self.weights[own], weights=self.views[own] if views else None)
            mean, share = (rewards / each if each else math.nan for each in (views, whole))
            name = f"{first + 1}{' and later' * is_rest}"
            found.append(Slot(name, float(weight), views, mean, share))
        return found
