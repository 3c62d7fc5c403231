"""Rates that move, so that the leader falls below a threshold of 3%."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import satcore as sc

THRESHOLD = 0.03
PHASES = 200


class Scenario(NamedTuple):
    name: str
    env: sc.DriftingBandit

    def unavoidable(self, horizon: int) -> float:
        """Give the satisficing regret of always playing the best arm."""
        lengths = np.diff(self.env.starts, append=horizon)
        return float(lengths @ (THRESHOLD - self.env.means.max(axis=1)).clip(min=0))


def scenarios(horizon: int, rates: NDArray[np.float64], days: int) -> Iterator[Scenario]:
    """`rates` are those at the start, in rising order. Only the last reaches the threshold."""
    progress = (np.arange(PHASES)[:, None] + 0.5) / PHASES
    swapped = np.array([rates[-1], *rates[1:-1], rates[0]])
    for name, means in {
        "Swap": np.where(progress < 0.5, rates, swapped),
        "Slow crossing": rates + (swapped - rates) * progress,
        "Shared fade": rates * 0.25**progress,
        "Daily cycle": rates * (0.8 + 0.5 * np.cos(2 * np.pi * days * progress)),
    }.items():
        yield Scenario(name, sc.DriftingBandit(means, np.arange(PHASES) * horizon // PHASES))


def tuned_on(horizon: int) -> Iterator[Scenario]:
    return scenarios(horizon, np.array([*np.linspace(0.005, 0.025, 9), 0.06]), days=4)


def held_out(horizon: int) -> Iterator[Scenario]:
    return scenarios(horizon, np.array([*np.linspace(0.01, 0.02, 29), 0.045]), days=7)
