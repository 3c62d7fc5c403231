"""What the suites of Experiments share: the Upworthy tests, and traffic on a virtual clock."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing import get_context
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd

from bench.common import data_file
from bench.live import Clock
from satcore.serving import Experiments

T = TypeVar("T")
U = TypeVar("U")
Rates: TypeAlias = list[float]

ARMS = "abcdef"
FADE = 0.25  # the share of its first rates that a fading test ends with


def upworthy_tests() -> list[Rates]:
    """Give every second test that has 3 to 6 arms. The others were used for tuning."""
    if (path := data_file("upworthy/tests.csv")) is None:
        return []
    tests = (test for _, test in pd.read_csv(path).groupby("test_id") if 3 <= len(test) <= 6)
    return [(test.clicks / test.impressions).tolist() for test in tests][1::2]


def level_at(progress: float, fades: bool) -> float:
    return math.pow(FADE, progress) if fades else 1.0


def on_all_cores(function: Callable[[T], U], jobs: Iterable[T]) -> list[U]:
    with get_context("fork").Pool() as pool:
        return pool.map(function, jobs, chunksize=1)


class Newsroom:
    """Live tests with known rates. Their window, of one second, is also the time between syncs."""

    def __init__(
        self, make: Callable[..., Experiments], truths: Sequence[Rates], seed: int
    ) -> None:
        self._clock, self._rng = Clock(), np.random.default_rng(seed)
        self.tests = make(window=1, clock=self._clock, seed=seed)
        self.truths = {str(i): dict(zip(ARMS, each, strict=False)) for i, each in enumerate(truths)}
        self.expected_rewards = dict.fromkeys(self.truths, 0.0)
        for id, rates in self.truths.items():
            self.tests.open(id, list(rates))

    def serve(
        self, views: int, between_syncs: int, fades: bool = False, sigma: float | None = None
    ) -> Iterator[int]:
        """Give each test its views, and yield after each sync how many it has had.

        With `sigma`, a reward is a log-normal sale.
        """
        decide, reward = self.tests.decide, self.tests.reward
        for served in range(0, views, between_syncs):
            level = level_at(served / views, fades)
            self._clock.time += 0.5  # so a decision closes at the second sync after it
            for id, rates in self.truths.items():
                decisions = [decide(id) for _ in range(between_syncs)]
                chances = level * np.array([rates[each.arm] for each in decisions])
                self.expected_rewards[id] += chances.sum()
                for i in np.flatnonzero(self._rng.random(between_syncs) < chances).tolist():
                    size = 1.0 if sigma is None else self._rng.lognormal(3, sigma)
                    reward(decisions[i].ticket, size)
            self._clock.time += 0.5
            self.tests.sync()
            yield served + between_syncs
