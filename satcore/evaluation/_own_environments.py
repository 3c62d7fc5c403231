"""Runs in environments that a user's function makes, one for each run."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, SupportsFloat

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from satcore import _checks as check
from satcore._core.statistics import Statistics
from satcore._core.values import unknown_choice
from satcore._seeding import Role, generator_of_run, seed_of_run, stream_of_run
from satcore.bandits import Bandit
from satcore.bandits._alternatives import require_rewards
from satcore.bandits._environments import is_compiled
from satcore.bandits._policy import policy_from
from satcore.bandits._rule import RuleSpec
from satcore.contextual import ContextualPolicy
from satcore.contextual._policy import policy_of
from satcore.evaluation._calls import HasCalls
from satcore.evaluation._players import Player, billing, labels_of, made_by, without_contexts
from satcore.evaluation._regret import MEASURES, Levels
from satcore.evaluation._schedule import Arrays, Runnable
from satcore.evaluation._traffic import Traffic
from satcore.evaluation._world import Template, World

_ONE_NUMBER = "a reward is one number, so combine a vector's parts, for example in a weighted sum"


class Environment(Protocol):
    """A user's own environment. Its arms are positions, from 0."""

    @property
    def means(self) -> ArrayLike: ...
    def pull(self, arm: int, /) -> SupportsFloat: ...


def make_environment(function: Callable[[Generator], Environment], rng: Generator) -> Environment:
    return made_by(function, rng, "an environment", ("means", "pull"))


def shape_of(function: Callable[[Generator], Environment]) -> tuple[int, bool]:
    """Count the arms of a function's environments, and tell whether they have costs.

    It also checks that each is new.
    """
    first, second = (make_environment(function, np.random.default_rng(0)) for _ in range(2))
    if first is second and not is_compiled(first):
        raise ValueError(
            "the function gave the same environment twice, so runs would share it: make a new one "
            "in each call"
        )
    size = first._means.shape[-1] if is_compiled(first) else len(_means_of(first))
    return size, _costs_of(first) is not None


def _costs_of(env: object) -> NDArray[np.float64] | None:
    return getattr(env, "_costs", None) if isinstance(env, Bandit) else None


def _means_of(env: Environment) -> NDArray[np.float64]:
    try:
        return check.reals("the environment's means", env.means, 1)
    except ValueError as error:
        if np.asarray(env.means, object).ndim < 2:
            raise
        raise ValueError(
            f"{error}: {_ONE_NUMBER}. For a row of means in each context, use a ContextualBandit"
        ) from None


@dataclass(frozen=True)
class OwnWorlds:
    """Starts runs as a World does. One in an environment of satcore's own is still compiled."""

    function: Callable[[Generator], Environment]
    size: int
    levels: Levels
    steps: NDArray[np.int64]
    horizon: int
    delay: int
    entropy: int
    has_costs: bool = False

    def kernel_run(self, rule: RuleSpec, start: Statistics, number: int) -> Runnable:
        if is_compiled(env := self._environment(number)):
            require_rewards(env._reward_range(), rule, "the policy")
            return self._world(env).kernel_run(rule, start, number)
        stream = stream_of_run(self.entropy, Role.POLICY, number)
        return _PythonRun(self, env, policy_from(rule, start, stream))

    def model_run(self, template: ContextualPolicy[Any], number: int) -> Runnable:
        if is_compiled(env := self._environment(number)):
            require_rewards(env._reward_range(), template._rule, "the policy")
            return self._world(env).model_run(template, number)
        arms, model, spec = template._moment()
        stream = stream_of_run(self.entropy, Role.POLICY, number)
        return _PythonRun(self, env, policy_of(spec, arms, model, stream))

    def python_run(self, factory: Callable[[Generator], Player], number: int) -> Runnable:
        if is_compiled(env := self._environment(number)):
            return self._world(env).python_run(factory, number)
        return _PythonRun(self, env, factory(generator_of_run(self.entropy, Role.POLICY, number)))

    def served_run(self, template: Template, traffic: Traffic, number: int) -> Runnable:
        if not is_compiled(env := self._environment(number)):
            raise TypeError(f"a Recommender races only in satcore's environments, not in {env!r}")
        require_rewards(env._reward_range(), template.rule, "the policy")
        return self._world(env).served_run(template, traffic, number)

    def _environment(self, number: int) -> Environment:
        """Make a run's environment from a child of its seed, as a compiled run uses the seed."""
        (seed,) = seed_of_run(self.entropy, Role.ENVIRONMENT, number).spawn(1)
        env = make_environment(self.function, np.random.default_rng(seed))
        if (_costs_of(env) is not None) != self.has_costs:
            raise ValueError("either all of a function's environments must have costs, or none")
        return env

    def _world(self, env: Bandit) -> World:
        self.require_size(env._means.shape[-1])
        schedule = self.steps, self.horizon, self.delay, self.entropy
        gaps = self.levels.gaps(env.means, env._costs)
        return World(env._rewards, gaps, *schedule, env._phase_starts(), self.levels.values)

    def require_size(self, size: int) -> None:
        if size != self.size:
            raise ValueError(f"an environment has {size} means, but the first had {self.size}")


class _PythonRun:
    """It reads the environment's means before each step, so they may move."""

    def __init__(self, worlds: OwnWorlds, env: Environment, player: HasCalls) -> None:
        self._worlds, self._env = worlds, env
        self._player = without_contexts(player, worlds.levels.values)
        labels = labels_of(player, worlds.size)
        self._positions: dict[object, int] = {label: i for i, label in enumerate(labels)}
        self._waiting: deque[tuple[object, float]] = deque()
        self._bill = billing(player) if worlds.has_costs else None
        self._pulls, self._earlier_pulls = np.zeros((2, worlds.size), np.int64)
        measures = len(MEASURES) + 2 * worlds.has_costs
        self._gaps, self._seen = np.zeros((worlds.size, measures)), b""
        self._earlier_regret = np.zeros(measures)  # under the means before those
        self._recorded: list[NDArray[np.float64]] = []
        self._checkpoints = set(worlds.steps.tolist())
        self.step = 0

    def advance(self) -> None:
        """Play one step, since nothing bounds how long a step takes."""
        if (seen := np.asarray(self._env.means).tobytes()) != self._seen:
            self._follow_means(seen)
        label = self._player.select()
        try:
            arm = self._positions[label]
        except (KeyError, TypeError):
            raise unknown_choice(label, list(self._positions)) from None
        reward = self._env.pull(arm)
        if isinstance(reward, bool | np.bool_):
            reward = float(reward)
        if type(reward) is not float or reward - reward != 0:
            if isinstance(reward, list | tuple | np.ndarray) and np.ndim(reward):
                raise TypeError(f"pull({arm}) gave several numbers, but {_ONE_NUMBER}")
            reward = check.real(f"the reward of pull({arm})", reward)
        self._waiting.append((label, reward))
        if len(self._waiting) > self._worlds.delay:
            due, reward = self._waiting.popleft()
            self._player.update(due, reward)  # type: ignore[arg-type]
            if self._bill is not None:
                self._bill(due, self._gaps[self._positions[due], len(MEASURES)])
        self._pulls[arm] += 1
        self.step += 1
        if self.step in self._checkpoints:
            self._recorded.append(self._regret())

    def _follow_means(self, seen: bytes) -> None:
        means = _means_of(self._env)
        self._worlds.require_size(len(means))
        self._earlier_regret = self._regret()
        self._earlier_pulls += self._pulls
        self._pulls[:] = 0
        self._gaps, self._seen = self._worlds.levels.gaps(means, _costs_of(self._env)), seen

    def _regret(self) -> NDArray[np.float64]:
        regret: NDArray[np.float64] = (self._pulls[:, None] * self._gaps).sum(axis=0)
        return self._earlier_regret + regret

    def outcome(self) -> Arrays:
        return *np.array(self._recorded).T, self._earlier_pulls + self._pulls
