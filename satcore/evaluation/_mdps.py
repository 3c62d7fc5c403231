"""Races learners in one MDP."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, fields
from functools import partial
from typing import Protocol, SupportsIndex, cast

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from satcore import _checks as check
from satcore._core.mdp.agent import LearnerCore
from satcore._core.mdp.learner import LearnerKernel
from satcore._core.mdp.masks import checked_mask
from satcore._core.mdp.simulation import LearnerRun, PythonLearnerRun
from satcore._core.mdp.world import World
from satcore._core.stream import Stream
from satcore._resumable import own_rules
from satcore._seeding import Role, Seed, generator_of_run, stream_of_run
from satcore.evaluation._plan import Plan
from satcore.evaluation._players import FromFunction
from satcore.evaluation._progress import Progress
from satcore.evaluation._results import NameT, Results, check_names
from satcore.evaluation._schedule import Column, Job, play_all
from satcore.mdp import Learner, SatCycle, TabularMDP
from satcore.mdp._episodes import require_endings_to_count
from satcore.mdp._learner import start_kernel
from satcore.mdp._models import require_compiled
from satcore.mdp._planning import best_gains


@dataclass(frozen=True, eq=False)
class MDPResult:
    """One learner's runs, by the measures of Michel 2024, section 3.1.

    Each measure is cumulative, with a row per run and a column per step. A *sampling sweep* is a
    stretch in which the learner follows no policy and only gathers samples, such as `SatCycle`'s
    first pass or all of `GOSPRL`. A gain that equals the threshold to ten digits reaches it.

    Attributes:
        steps: The steps that were recorded.
        regret: The steps times the optimal gain from the start, less the mean rewards of the
            actions played. It can be negative.
        satisficing_regret: Sums how far the true gain of the current policy, from the current
            state, is below the threshold. In a sampling sweep, the action's mean reward takes the
            place of that gain.
        unsatisfying_steps: Counts the steps at which that gain is below the threshold, and every
            step of a sampling sweep.
        window_shortfall: Sums how far the average observed reward is below the threshold, over
            disjoint, complete windows of steps.
        episodes: Counts the episodes that end, in a model from `from_gymnasium`; else it is None.
            Each step adds its chance of ending one. Read it beside the regret: where mistakes are
            costly, as in Taxi, a learner that explores loses more than one that stands still.
    """

    steps: NDArray[np.int64]
    regret: NDArray[np.float64]
    satisficing_regret: NDArray[np.float64]
    unsatisfying_steps: NDArray[np.float64]
    window_shortfall: NDArray[np.float64]
    episodes: NDArray[np.float64] | None = None


_MEASURES = tuple(field.name for field in fields(MDPResult)[1:])


class OwnLearner(Protocol):
    """A user's own learner."""

    @property
    def policy(self) -> ArrayLike | None: ...
    def select(self, state: int, /) -> SupportsIndex: ...
    def update(self, state: int, action: int, reward: float, next_state: int, /) -> object: ...


class MDPEvaluator:
    """Simulates runs of MDP learners, in compiled code, on threads.

    Args:
        model: The MDP.
        threshold: The gain against which satisficing is measured; by default the optimal one.
        start: The state in which each run starts.
        window: The steps in a window of `window_shortfall`.

    The other arguments are those of `Evaluator`, but there is no `delay`. A subclass of a model
    that overrides `step` raises `TypeError`, because the steps are drawn in compiled code.

    >>> from satcore import mdp
    >>> evaluator = MDPEvaluator(mdp.river_swim(), horizon=1000, runs=5, threshold=0.3)
    >>> evaluator.run({"sat": mdp.SatPSRL(6, 2, 0.3)})["sat"].unsatisfying_steps.shape
    (5, 200)
    """

    def __init__(
        self,
        model: TabularMDP,
        horizon: int = 10_000,
        runs: int = 100,
        threshold: float | None = None,
        *,
        seed: Seed = None,
        start: int = 0,
        window: int = 100,
        checkpoints: int | Iterable[int] | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
        progress: Progress = False,
    ) -> None:
        require_compiled(model)
        self._model = model
        self._plan = plan = Plan.checked(
            horizon, runs, seed, checkpoints, workers, executor, progress
        )
        start = check.whole("start", start, 0, model.n_states - 1)
        level = None if threshold is None else check.real("threshold", threshold)
        window = check.whole("window", window, 1)
        optimal_gain = float(best_gains(model)[start])
        require_endings_to_count(model, start, optimal_gain)
        self._make_run = partial(
            LearnerRun,
            checkpoints=plan.steps,
            horizon=plan.horizon,
            window=window,
            threshold=optimal_gain if level is None else level,
            optimal_gain=optimal_gain,
            start=start,
            endings=model._endings,
        )

    def run(
        self, learners: Mapping[NameT, Learner | Callable[[Generator], OwnLearner]]
    ) -> Results[MDPResult, NameT]:
        """Race the learners, given by name.

        A learner is a template, and is never changed: each run starts from what it has learned,
        with a new random stream, and keeps to the model's allowed actions.

        To race a learner of your own, give a class or function that takes a
        `numpy.random.Generator` and makes a new object with `select(state)`, `update(state, action,
        reward, next_state)` and `policy`. The learner is judged by the true gain of `policy`, which
        has an action for each state. While `policy` is None, each step counts as part of a sampling
        sweep. If your learner plays a forbidden action, the state's first allowed action is played.
        """
        check_names(learners)
        jobs = {name: self._job(name, learner) for name, learner in learners.items()}
        steps = self._plan.steps
        is_episodic = self._make_run.keywords.get("endings") is not None
        measures = _MEASURES if is_episodic else _MEASURES[:-1]
        columns: list[Column] = [(len(steps), np.float64)] * len(measures)
        outcomes = play_all(jobs, self._plan, columns)
        result = cast("Callable[..., MDPResult]", MDPResult)
        return Results(
            {name: result(steps.copy(), *arrays) for name, arrays in outcomes.items()}, measures
        )

    def _job(self, name: object, learner: Learner | Callable[[Generator], OwnLearner]) -> Job:
        model, entropy = self._model, self._plan.entropy
        allowed = None if model.allowed.all() else model.allowed
        if not isinstance(learner, Learner):
            if not callable(learner) or learner in own_rules(Learner).values():
                raise TypeError(
                    f"{name!r} must be a learner such as UCRL2(6, 2), or else a class or function "
                    f"that makes your own from a numpy.random.Generator, not {learner!r}"
                )
            make_run = partial(PythonLearnerRun, **self._make_run.keywords)
            factory = FromFunction(learner, "a learner", ("select", "update", "policy"))
            return partial(_start_own_run, make_run, model._world, factory, allowed, entropy)
        rule = type(learner)
        if rule.select is not LearnerCore.select or rule.update is not LearnerCore.update:
            raise TypeError(
                f"{name!r} has its own select or update, which a simulation would skip: give a "
                "function that makes it from a numpy.random.Generator"
            )
        if (learner.n_states, learner.n_actions) != (model.n_states, model.n_actions):
            raise ValueError(f"{name!r} is {learner!r}, but the model is {model!r}")
        if isinstance(learner, SatCycle):
            if model.transitions.count_nonzero() > model.n_states * model.n_actions:
                raise ValueError(f"{name!r} needs deterministic transitions, which the model lacks")
        elif model.noise == "gaussian":
            raise ValueError(f"{name!r} needs rewards in [0, 1], but the model's noise is Gaussian")
        elif model._endings is not None and not model._in_unit_range:
            raise ValueError(
                f"{name!r} needs rewards in [0, 1]: give from_gymnasium rescale=True, and take any "
                "threshold from the rescaled model, whose gains differ"
            )
        else:
            check.reals(f"for {name!r}, the model's rewards", model.rewards, 2, 0, 1)
        if not (has_action := (learner.allowed & model.allowed).any(axis=1)).all():
            raise ValueError(
                f"{name!r} and the model allow no action in common in state {has_action.argmin()}"
            )
        make_kernel = partial(
            start_kernel, learner._rule, memory=learner._saved()[0], allowed=allowed
        )
        return partial(_start_run, self._make_run, model._world, make_kernel, entropy)


def _start_run(
    make_run: Callable[[World, Stream, LearnerKernel], LearnerRun],
    world: World,
    make_kernel: Callable[[Stream], LearnerKernel],
    entropy: int,
    number: int,
) -> LearnerRun:
    own, outer = (stream_of_run(entropy, role, number) for role in Role)
    return make_run(world, outer, make_kernel(own))


def _start_own_run(
    make_run: Callable[[World, Stream, OwnLearner], PythonLearnerRun],
    world: World,
    factory: Callable[[Generator], OwnLearner],
    allowed: NDArray[np.bool_] | None,
    entropy: int,
    number: int,
) -> PythonLearnerRun:
    learner = factory(generator_of_run(entropy, Role.POLICY, number))
    if allowed is not None and isinstance(learner, Learner):
        learner._restrict(checked_mask(allowed, (learner.n_states, learner.n_actions)))
    return make_run(world, stream_of_run(entropy, Role.ENVIRONMENT, number), learner)
