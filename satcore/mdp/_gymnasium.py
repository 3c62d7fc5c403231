"""Gymnasium's toy-text environments as models, and models as environments."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, SupportsFloat, TypeVar

import numpy as np

from satcore import _checks as check
from satcore._extras import needs_extra
from satcore._seeding import Seed
from satcore.mdp._models import TabularMDP, from_entries, require_compiled

if TYPE_CHECKING:
    from gymnasium import Env

StateT = TypeVar("StateT")
ActionT = TypeVar("ActionT")

# Those that only check, record or draw; and two whose effect the model has, or is said to lack.
_HARMLESS_WRAPPERS = {
    *("OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo"),
    *("HumanRendering", "RenderCollection", "Autoreset", "TimeLimit"),
}


def from_gymnasium(
    env: "str | Env[StateT, ActionT]", *, rescale: bool = False, seed: Seed = None
) -> TabularMDP:
    """Read a toy-text environment, or its id, such as "FrozenLake-v1". Needs `satcore[gym]`.

    A transition that ends an episode restarts from the initial distribution, so the task goes on
    for ever; time limits are ignored. A step pays its action's mean reward, without noise.
    Each `RewardWrapper` is applied to the rewards. Any other wrapper that may change the task is
    left out, with a warning.

    Args:
        rescale: Map the mean rewards linearly onto [0, 1], as most learners need.
    """
    with needs_extra("gym"):
        import gymnasium

    if isinstance(env, str):
        try:
            env = gymnasium.make(env)
        except gymnasium.error.Error as error:
            raise ValueError(str(error)) from None
    inner = getattr(env, "unwrapped", env)
    table, initial = getattr(inner, "P", None), getattr(inner, "initial_state_distrib", None)
    if table is None or initial is None:
        raise TypeError(f"{env} is no toy-text environment: it lacks P or initial_state_distrib")
    if getattr(inner, "fickle_passenger", False):
        raise ValueError("a fickle passenger's changes of mind are missing from the table P")

    restarts = [(state, initial[state]) for state in np.flatnonzero(initial)]
    rewards, entries = np.zeros((len(table), len(table[0]))), []
    endings, changes = np.zeros_like(rewards), _reward_changes(env)
    for pair, (state, action) in enumerate(np.ndindex(rewards.shape)):
        for chance, successor, reward, terminated in table[state][action]:
            for change in changes:
                reward = float(change(reward))
            rewards[state, action] += chance * reward
            endings[state, action] += chance * terminated
            for target, share in restarts if terminated else [(successor, 1)]:
                entries.append((pair, target, chance * share))
    if rescale:
        rewards = (rewards - rewards.min()) / (np.ptp(rewards) or 1)
    pairs, successors, chances = zip(*entries, strict=True)
    model = from_entries(pairs, successors, chances, rewards, "none", seed)
    model._endings = endings
    return model


def _reward_changes(env: object) -> list[Callable[[float], SupportsFloat]]:
    """Give the functions of an environment's reward wrappers, from the innermost on."""
    from gymnasium import RewardWrapper, Wrapper

    changes: list[Callable[[float], SupportsFloat]] = []
    while isinstance(env, Wrapper):
        if isinstance(env, RewardWrapper):
            changes.insert(0, env.reward)
        elif type(env).__name__ not in _HARMLESS_WRAPPERS:
            warnings.warn(
                f"the wrapper {type(env).__name__} is left out: the model has the states, actions "
                "and rewards of the environment inside it",
                stacklevel=3,
            )
        env = env.env
    return changes


def to_gymnasium(model: TabularMDP, *, start: int = 0) -> "Env[int, int]":
    """Offer a model as an environment whose episodes never end. Needs `satcore[gym]`."""
    from satcore.mdp._environment import ModelEnv

    require_compiled(model)
    return ModelEnv(model, check.whole("start", start, 0, model.n_states - 1))
