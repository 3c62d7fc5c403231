"""Races bandit policies in one environment."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias, cast

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._seeding import Seed
from satcore.bandits import Bandit, Policy
from satcore.bandits._environments import require_compiled
from satcore.bandits._policy import rules, runs_compiled
from satcore.bandits._thresholds import (
    AboveControl,
    Threshold,
    WithinBest,
    checked_threshold,
    control_position,
)
from satcore.evaluation import _regret
from satcore.evaluation._plan import Plan
from satcore.evaluation._players import FromFunction, Player, from_template
from satcore.evaluation._progress import Progress
from satcore.evaluation._results import Results, check_names
from satcore.evaluation._schedule import Job, play_all
from satcore.evaluation._world import World, columns

_BYTES_PER_DELAYED_REWARD = 12


Entrant: TypeAlias = Policy[int] | Policy[str] | Policy[int | str] | Callable[[Generator], Player]


@dataclass(frozen=True, eq=False)
class Result:
    """One policy's runs. Each regret is cumulative, with a row a run and a column a step.

    Attributes:
        steps: The steps that were recorded.
        regret: Sums how far the arms played are below the best arm.
        satisficing_regret: Sums how far they are below the threshold (Michel 2024).
        sufficient_regret: Sums how far they are below the worst arm that is strictly above the
            threshold, or below the best arm if none is (Rouyer, Ortner and Auer 2024).
        pulls: How often each arm was played by the horizon, with a row a run.
    """

    steps: NDArray[np.int64]
    regret: NDArray[np.float64]
    satisficing_regret: NDArray[np.float64]
    sufficient_regret: NDArray[np.float64]
    pulls: NDArray[np.int64]


class Evaluator:
    """Simulates runs of bandit policies, in compiled code, on threads.

    A run depends only on the seed and its number: not on `workers`, `executor` or the other
    policies. Memory does not grow with the horizon.

    Args:
        env: The environment. A subclass with its own `pull` is refused.
        horizon: The steps in a run.
        runs: The runs of each policy.
        threshold: The level against which satisficing is measured. Without one it is the best
            mean, so that all three regrets are equal. A relative one gives the level that the true
            means imply. Its control is an arm of the policies, or else a position.
        seed: Whatever `numpy.random.default_rng` takes.
        delay: How many further choices are made before a reward is seen.
        checkpoints: The steps to record, or how many evenly spaced ones. By default at most 200,
            ending at the horizon.
        workers: The number of threads; by default the usable cores.
        executor: Runs the batches instead of those threads. It is left open.
        progress: True for a bar on standard error, or a function of the steps done and in all.

    >>> from satcore import UCB1, BernoulliBandit
    >>> evaluator = Evaluator(BernoulliBandit([0.2, 0.9]), horizon=1000, runs=5, threshold=0.8)
    >>> evaluator.run({"ucb": UCB1(2)})["ucb"].satisficing_regret.shape
    (5, 200)
    """

    def __init__(
        self,
        env: Bandit,
        horizon: int = 10_000,
        runs: int = 100,
        threshold: Threshold | None = None,
        *,
        seed: Seed = None,
        delay: int = 0,
        checkpoints: int | Iterable[int] | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
        progress: Progress = False,
    ) -> None:
        require_compiled(env)
        self._env = env
        self._threshold = None if threshold is None else checked_threshold(threshold)
        self._plan = plan = Plan.checked(
            horizon, runs, seed, checkpoints, workers, executor, progress
        )
        self._world = World(  # `run` puts in the gaps to the threshold
            env._rewards,
            _regret.gaps(env.means, env.means.max()),
            plan.steps,
            plan.horizon,
            check.whole("delay", delay, 0),
            plan.entropy,
        )

    def run(self, policies: Mapping[str, Entrant]) -> Results[Result]:
        """Race the policies, given by name.

        A policy is a template, and is never changed: each run starts from its statistics, with a
        new stream. Its arms match the environment's by position. To race a policy of your own, give
        a function from a `numpy.random.Generator` to a new object with `select` and `update`.
        """
        check_names(policies)
        world = replace(self._world, gaps=_regret.gaps(self._env.means, self._level(policies)))
        jobs = {name: self._job(world, name, entrant) for name, entrant in policies.items()}
        shape = columns(len(world.steps), len(world.gaps))
        waiting = world.delay if world.delay < world.horizon else 0
        outcomes = play_all(jobs, self._plan, shape, waiting * _BYTES_PER_DELAYED_REWARD)
        result = cast("Callable[..., Result]", Result)
        return Results(
            {name: result(world.steps.copy(), *arrays) for name, arrays in outcomes.items()},
            ("regret",) if self._threshold is None else _regret.MEASURES,
        )

    def _level(self, policies: Mapping[str, Entrant]) -> float:
        """Give the level that the threshold has under the true means."""
        threshold, means = self._threshold, self._env.means
        if threshold is None:
            return float(means.max())
        if isinstance(threshold, WithinBest):
            return threshold._level(float(means.max()))
        if not isinstance(threshold, AboveControl):
            return threshold
        catalogues = {each.arms for each in policies.values() if isinstance(each, Policy)}
        named = [arms for arms in catalogues if threshold.control in arms[: len(means)]]
        named = named or [tuple(range(len(means)))]
        positions = {control_position(threshold.control, arms) for arms in named}
        if len(positions) > 1:
            raise ValueError(f"the policies have the control {threshold.control!r} in other places")
        return threshold._level(float(means[positions.pop()]))

    def _job(self, world: World, name: str, entrant: Entrant) -> Job:
        if not isinstance(entrant, Policy):
            if not callable(entrant) or entrant in rules().values():
                raise TypeError(
                    f"the policy {name!r} must be an instance such as UCB1(20), or else a class or "
                    "function that makes a new object with select and update from a "
                    f"numpy.random.Generator, not {entrant!r}"
                )
            return partial(world.python_run, FromFunction(entrant))

        arms, statistics = entrant._snapshot()
        if len(arms) != len(world.gaps):
            raise ValueError(
                f"the policy {name!r} has {len(arms)} arms, "
                f"but the environment has {len(world.gaps)}"
            )
        if not runs_compiled(entrant):
            return partial(world.python_run, partial(from_template, deepcopy(entrant)))
        if entrant._rule.bernoulli and not self._env._in_unit_range:
            raise ValueError(
                f"the policy {name!r} needs rewards in [0, 1], but the environment pays others: "
                "give it family='gaussian'"
            )
        if entrant._rule.revenue and not self._env._pays_revenue():
            raise ValueError(
                f"the policy {name!r} needs rewards of 0 or more, but the environment pays others: "
                "give it family='gaussian'"
            )
        return partial(world.kernel_run, entrant._rule, statistics)
