"""Starts the runs of bandit policies in one environment."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from satcore._core.contextual.simulation import ItemRun
from satcore._core.rewards import Rewards
from satcore._core.simulation.bandit import KernelRun, PythonRun
from satcore._core.statistics import Statistics
from satcore._core.stream import Stream
from satcore._seeding import Role, generator_of_run, stream_of_run
from satcore.bandits._rule import RuleSpec
from satcore.contextual import ContextualPolicy
from satcore.contextual._spec import ContextualSpec
from satcore.evaluation._contextual_runs import ContextualRuns
from satcore.evaluation._players import Player, billing, labels_of, without_contexts
from satcore.evaluation._regret import MEASURES
from satcore.evaluation._schedule import Column, Runnable
from satcore.evaluation._traffic import Traffic

RunArguments: TypeAlias = tuple[
    Rewards, Stream, NDArray[np.float64], NDArray[np.int64], int, int, NDArray[np.int64]
]


class Template(Protocol):
    """What a race needs of a Recommender. It can be sent to another process."""

    @property
    def rule(self) -> RuleSpec | ContextualSpec: ...
    @property
    def arms(self) -> tuple[int | str, ...]: ...
    @property
    def values(self) -> tuple[float, ...] | None: ...
    def doubts(self, traffic: Traffic, horizon: int) -> list[str]: ...
    def start_run(
        self, traffic: Traffic, world: "World | ContextualRuns", number: int
    ) -> Runnable: ...


@runtime_checkable
class Served(Protocol):
    """A Recommender. That class is in a later layer, so it is known here by this method."""

    def _as_template(self) -> Template: ...


@dataclass(frozen=True)
class World:
    """All that a run needs besides its policy, in a form that can go to another process.

    The rewards and the gaps have a row for each arm, in each of the phases that `starts` lists.
    The gaps already allow for any `values`.
    """

    rewards: Rewards
    gaps: NDArray[np.float64]
    steps: NDArray[np.int64]
    horizon: int
    delay: int
    entropy: int
    starts: NDArray[np.int64] = field(default_factory=lambda: np.zeros(1, np.int64))
    values: tuple[float, ...] | None = None

    @property
    def size(self) -> int:
        """The number of arms."""
        return len(self.gaps) // len(self.starts)

    def kernel_run(self, rule: RuleSpec, start: Statistics, number: int) -> KernelRun:
        stream = stream_of_run(self.entropy, Role.POLICY, number)
        return KernelRun(*self.arguments(number), rule.make_kernel(), start, stream)

    def model_run(self, template: ContextualPolicy[Any], number: int) -> ItemRun:
        arms, model, spec = template._moment()
        stream = stream_of_run(self.entropy, Role.POLICY, number)
        return ItemRun(*self.arguments(number), model, spec.terms(arms), stream)

    def python_run(self, factory: Callable[[Generator], Player], number: int) -> PythonRun:
        player = factory(generator_of_run(self.entropy, Role.POLICY, number))
        labels, called = labels_of(player, self.size), without_contexts(player, self.values)
        return PythonRun(*self.arguments(number), called, labels, billing(player))

    def served_run(self, template: Template, traffic: Traffic, number: int) -> Runnable:
        return template.start_run(traffic, replace(self, delay=0), number)

    def arguments(self, number: int) -> RunArguments:
        """Give what every kind of run takes first."""
        stream = stream_of_run(self.entropy, Role.ENVIRONMENT, number)
        return self.rewards, stream, self.gaps, self.steps, self.horizon, self.delay, self.starts


def columns(checkpoints: int, arms: int, has_costs: bool = False) -> list[Column]:
    """Give the columns of a run's outcome: each measure, and then the pulls."""
    return [*[(checkpoints, np.float64)] * (len(MEASURES) + 2 * has_costs), (arms, np.int64)]
