"""Races bandit policies in one environment."""

import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Executor
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeGuard, cast

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._resumable import Resumable, own_rules
from satcore._seeding import Seed
from satcore._stats.metrics import Unit, unit_of
from satcore.bandits import Bandit, Policy
from satcore.bandits._alternatives import refuse_experiments, require_rewards
from satcore.bandits._environments import require_compiled
from satcore.bandits._limits import refuse_limits
from satcore.bandits._policy import runs_compiled
from satcore.bandits._rule import RuleSpec
from satcore.bandits._thresholds import Threshold, checked_threshold
from satcore.contextual import ContextualBandit, ContextualCheapest, ContextualPolicy
from satcore.contextual import _policy as contextual
from satcore.contextual._spec import ContextualSpec
from satcore.evaluation._contextual_runs import ContextualRuns
from satcore.evaluation._own_environments import Environment, OwnWorlds, shape_of
from satcore.evaluation._plan import Plan
from satcore.evaluation._players import (
    ContextualPlayer,
    FromFunction,
    Player,
    from_template,
    frozen,
    needs_contexts,
    needs_no_context,
    require_higher_is_better,
    values_of,
)
from satcore.evaluation._progress import Progress
from satcore.evaluation._regret import MEASURES, WITH_COSTS, Levels
from satcore.evaluation._results import NameT, Results, check_names
from satcore.evaluation._schedule import Job, play_all
from satcore.evaluation._traffic import Traffic, duration
from satcore.evaluation._world import Served, Template, World, columns

_BYTES_PER_DELAYED_REWARD = 24


Contextual: TypeAlias = ContextualPolicy[int] | ContextualPolicy[str] | ContextualPolicy[int | str]
Entrant: TypeAlias = (
    Policy[int]
    | Policy[str]
    | Policy[int | str]
    | Contextual
    | Served
    | Callable[[Generator], Player | ContextualPlayer | Contextual]
)
Surroundings: TypeAlias = World | ContextualRuns | OwnWorlds


@dataclass(frozen=True, eq=False)
class Result:
    """One policy's runs. Each regret is cumulative, with a row per run and a column per step.

    Attributes:
        steps: The steps that were recorded.
        regret: Sums how far the arms played are below the best arm.
        satisficing_regret: Sums how far they are below the threshold (Michel 2024).
        sufficient_regret: Sums how far they are below the worst arm that is strictly above the
            threshold, or below the best arm if none is (Rouyer, Ortner and Auer 2024). So an arm
            exactly at the threshold has sufficient regret, but no satisficing regret.
        pulls: How often each arm was played by the horizon, with a row per run.
        cost: The mean cost of the steps so far, or None if the environment has no costs.
        mean_reward: The average true mean of the arms played so far, or None if the environment has
            no costs.
        unit: The unit of the regrets and of `mean_reward`: "reward", or "reward times value" if a
            policy of the race has `values`. It does not apply to `cost`.
    """

    steps: NDArray[np.int64]
    regret: NDArray[np.float64]
    satisficing_regret: NDArray[np.float64]
    sufficient_regret: NDArray[np.float64]
    pulls: NDArray[np.int64]
    cost: NDArray[np.float64] | None = None
    mean_reward: NDArray[np.float64] | None = None
    unit: Unit = "reward"


class Evaluator:
    """Simulates runs of bandit policies, in compiled code, on threads.

    A run depends only on the seed and its number: not on `workers`, `executor`, `checkpoints` or
    the other policies. Memory does not grow with the horizon, and results that cannot fit in memory
    are refused before any run starts. Ctrl-C stops the runs.

    Args:
        env: The environment, or a function that makes one for each run from a
            `numpy.random.Generator`. The function may give any object with `means` and `pull(arm)`,
            always with the same number of arms. A subclass with its own `pull` must be given
            through such a function. In a `ContextualBandit`, each regret is against the means of
            the current row, and no level is above that row's best. In a `DriftingBandit`, each
            regret is against the means in force at its step.
        horizon: The steps in a run, at most 10^15.
        runs: The runs of each policy.
        threshold: The level against which satisficing is measured. Without one it is the best mean,
            so that all three regrets are equal. A `WithinBest` or an `AboveControl` gives the level
            that the true means imply. The control is an arm of the policies, or else a position.
        seed: Whatever `numpy.random.default_rng` takes.
        delay: How many further choices are made before a reward is seen. It does not apply to a
            Recommender.
        checkpoints: The steps to record, or how many evenly spaced steps. By default there are 200:
            each hundredth of the horizon, and 100 early steps that grow geometrically from 1. A
            shorter run records every step. To average over the checkpoints, give their number.
        workers: The number of threads; by default the usable cores. With an `executor`, each
            policy's runs are split into 64 batches, or into 8 times `workers` if that is more.
        executor: A `concurrent.futures.Executor` that runs the batches instead of those threads. It
            is left open. A batch that fails is tried twice more. Dask replaces a worker that dies,
            but a `ProcessPoolExecutor` raises `BrokenProcessPool`. After Ctrl-C, batches that
            another process has begun run to their end. With Dask, only the workers that the
            executor uses need satcore, and the scheduler does not.
        progress: True for a bar on standard error, which needs the `cli` extra and works in a
            notebook without widgets. Or a function that is called with the steps done and their
            total.
        traffic: The requests and clicks under which Recommenders are raced. Other policies ignore
            it.

    >>> from satcore import UCB1, BernoulliBandit
    >>> evaluator = Evaluator(BernoulliBandit([0.2, 0.9]), horizon=1000, runs=5, threshold=0.8)
    >>> evaluator.run({"ucb": UCB1(2)})["ucb"].satisficing_regret.shape
    (5, 200)
    """

    def __init__(
        self,
        env: Bandit | ContextualBandit | Callable[[Generator], Environment],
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
        traffic: Traffic | None = None,
    ) -> None:
        if isinstance(env, ContextualBandit):
            env._require_built_in()
        elif isinstance(env, Bandit) or not callable(env):
            require_compiled(env)
        self._env = env
        if isinstance(env, Bandit | ContextualBandit):
            self._size, self._has_costs = env._means.shape[-1], env._costs is not None
        else:
            self._size, self._has_costs = shape_of(env)
        self._threshold = None if threshold is None else checked_threshold(threshold)
        self._plan = Plan.checked(horizon, runs, seed, checkpoints, workers, executor, progress)
        self._delay = check.whole("delay", delay, 0)
        if traffic is not None:
            duration(traffic, self._plan.horizon)
        self._traffic = traffic

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Open a pickle. One of satcore 0.1.0 has the delay in a World, and no traffic."""
        if (world := state.pop("_world", None)) is not None:
            state |= {"_delay": world.delay, "_size": len(world.gaps), "_traffic": None}
        vars(self).update({"_has_costs": False, **state})

    def run(self, policies: Mapping[NameT, Entrant]) -> Results[Result, NameT]:
        """Race the policies, given by name. A name is any hashable object, such as a tuple.

        A policy is a template, and is never changed: each run starts from its statistics, with a
        new random stream. Its arms match the environment's by position. A policy whose family
        cannot take the environment's rewards is refused.

        To race a policy of your own, give a class or function that takes a `numpy.random.Generator`
        and makes a new object with `select()` and `update(arm, reward)`. Its arms are positions,
        from 0. Pass the generator as `seed` to any policy inside it. Such an object runs at
        Python's speed, as does a subclass of a built-in policy that overrides either method. Each
        run's copy of such a subclass gets a new stream in every attribute that is a `Generator` or
        a `random.Random`.

        In a `ContextualBandit`, your methods may be `select(context)` and `update(context, arm,
        reward)`. A context is a dict if the environment's contexts have names. Otherwise it is a
        NumPy array, or a list if it holds text. With `delay`, an update gets the context in which
        its arm was chosen. A method gets the context in its parameter named `context`, or else as
        its first argument if it requires an extra one. A method that takes only `*args` gets the
        context if the other method does.

        A Recommender is a template too. Each run serves its default segment from new workers, on a
        virtual clock and a store in memory, and its own store is never opened. A click that misses
        its window is not learned from, but is still earned. In a `ContextualBandit`, a contextual
        Recommender gets each row's context with its request.

        If any policy has `values`, all are measured by the reward times those values, and the
        evaluator's threshold is in that unit. Each policy still learns from the reward itself, and
        keeps its own threshold. The values are matched by position, and are read when the race
        starts; a Recommender has those of the policy that it was made with. Policies with different
        values are refused. A function that makes a policy with other values than the race's is
        refused too, so give that policy itself.
        """
        check_names(policies)
        served = {n: each._as_template() for n, each in policies.items() if _is_served(each)}
        catalogues = {e.arms for e in policies.values() if isinstance(e, Policy | ContextualPolicy)}
        plan, values = self._plan, self._common_values(policies, served)
        world = self._surroundings(catalogues | {e.arms for e in served.values()}, values)
        jobs = {}
        for name, entrant in policies.items():
            if name in served:
                jobs[name] = self._served_job(world, name, served[name])
            else:
                jobs[name] = self._job(world, name, entrant)
        shape = columns(len(plan.steps), self._size, self._has_costs)
        waiting = self._delay if self._delay < plan.horizon else 0
        outcomes = play_all(jobs, plan, shape, waiting * _BYTES_PER_DELAYED_REWARD)
        regrets = ("regret",) if self._threshold is None else MEASURES
        return Results(
            {
                name: _result(plan.steps, unit_of(values), *arrays)
                for name, arrays in outcomes.items()
            },
            regrets + WITH_COSTS * self._has_costs,
        )

    def _surroundings(
        self, catalogues: Collection[tuple[int | str, ...]], values: tuple[float, ...] | None = None
    ) -> Surroundings:
        env, plan, levels = self._env, self._plan, Levels(self._threshold, catalogues, values)
        schedule = plan.steps, plan.horizon, self._delay, plan.entropy
        if isinstance(env, ContextualBandit):
            measured = levels.measured(env._means)
            table = env._means, env._costs, env._noise, measured
            return ContextualRuns(env._contexts, table, values, levels.by_row(measured), *schedule)
        if isinstance(env, Bandit):
            gaps = levels.gaps(env.means, env._costs)
            return World(env._rewards, gaps, *schedule, env._phase_starts(), values)
        return OwnWorlds(env, self._size, levels, *schedule, self._has_costs)

    def _job(self, world: Surroundings, name: object, entrant: Entrant) -> Job:
        if not isinstance(entrant, Policy | ContextualPolicy):
            refuse_experiments(
                entrant, "race SatThompson, or rehearse SatThompson in a Recommender"
            )
            if not callable(entrant) or entrant in own_rules(Resumable).values():
                raise TypeError(
                    f"the policy {name!r} must be an instance such as UCB1(20), or else a class or "
                    "function that makes a new object with select and update from a "
                    f"numpy.random.Generator, not {entrant!r}"
                )
            return partial(world.python_run, FromFunction(cast("Callable[..., Player]", entrant)))

        self._require_arms(name, len(entrant.arms))
        refuse_limits(entrant._rule.options, f"the policy {name!r}", "an environment")
        if isinstance(entrant, ContextualPolicy):
            return self._contextual_job(world, name, entrant)
        require_higher_is_better(entrant._rule, f"the policy {name!r}")
        if not runs_compiled(entrant):
            return partial(world.python_run, partial(from_template, deepcopy(entrant)))
        self._require_rewards(name, entrant._rule)
        return partial(world.kernel_run, entrant._rule, entrant._snapshot()[1])

    def _contextual_job(
        self, world: Surroundings, name: object, policy: ContextualPolicy[Any]
    ) -> Job:
        if not (isinstance(world, ContextualRuns) or needs_no_context(policy)):
            raise needs_contexts(f"the policy {name!r}")
        if is_compiled := contextual.runs_compiled(policy):
            self._require_rewards(name, policy._rule)
        if isinstance(world, ContextualRuns):
            return world.contextual_job(name, policy)
        if not is_compiled:
            return partial(world.python_run, partial(from_template, deepcopy(policy)))
        if isinstance(policy, ContextualCheapest):
            return partial(world.kernel_run, policy._router._rule, policy._router._snapshot()[1])
        return partial(world.model_run, frozen(policy))

    def _served_job(self, world: Surroundings, name: object, template: Template) -> Job:
        if self._traffic is None:
            raise ValueError(
                f"{name!r} is a Recommender, so the Evaluator needs traffic=Traffic(...)"
            )
        if isinstance(world, ContextualRuns):
            job = partial(
                template.start_run, self._traffic, world.for_rehearsal(name, template.rule)
            )
        elif isinstance(template.rule, ContextualSpec):
            raise needs_contexts(f"the policy {name!r}")
        else:
            job = partial(world.served_run, template, self._traffic)
        self._require_arms(name, len(template.arms))
        require_higher_is_better(template.rule, f"the policy {name!r}")
        self._require_rewards(name, template.rule)
        for doubt in template.doubts(self._traffic, self._plan.horizon):
            warnings.warn(f"{name!r}: {doubt}", stacklevel=3)
        return job

    def _common_values(
        self, policies: Mapping[NameT, Entrant], served: Mapping[NameT, Template]
    ) -> tuple[float, ...] | None:
        """Give the values in which the whole race is measured, or None if no policy has any."""
        owners: dict[tuple[float, ...], NameT] = {}
        for name, entrant in policies.items():
            if (
                values := served[name].values if name in served else values_of(entrant)
            ) is not None:
                self._require_arms(name, len(values))
                owners.setdefault(values, name)
        if len(owners) > 1:
            first, second, *_ = owners.values()
            raise ValueError(
                f"the policies {first!r} and {second!r} have different values, but a race measures "
                "all its policies in one unit: give them the same values, with their arms in the "
                "same order, or race them apart"
            )
        return next(iter(owners), None)

    def _require_arms(self, name: object, arms: int) -> None:
        if arms != (size := self._size):
            raise ValueError(f"the policy {name!r} has {arms} arms, but the environment has {size}")

    def _require_rewards(self, name: object, rule: RuleSpec | ContextualSpec) -> None:
        if isinstance(self._env, Bandit | ContextualBandit):
            require_rewards(self._env._reward_range(), rule, f"the policy {name!r}")


def _result(steps: NDArray[np.int64], unit: Unit, *arrays: NDArray[Any]) -> Result:
    """Make a result of a run's columns. Its sums of costs and of means become means."""
    regret, satisficing, sufficient, *sums, pulls = arrays
    cost, mean_reward = [each / steps for each in sums] or (None, None)
    return Result(steps.copy(), regret, satisficing, sufficient, pulls, cost, mean_reward, unit)


def _is_served(entrant: Entrant) -> TypeGuard[Served]:
    return isinstance(entrant, Served) and not isinstance(entrant, type)
