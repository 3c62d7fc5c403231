"""Gymnasium's toy-text environments as models, and models as environments."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from satcore import _checks as check
from satcore._extras import needs_extra
from satcore._seeding import Seed
from satcore.mdp._models import TabularMDP, from_entries, require_compiled

if TYPE_CHECKING:
    from gymnasium import Env

StateT = TypeVar("StateT")
ActionT = TypeVar("ActionT")


def from_gymnasium(
    env: "str | Env[StateT, ActionT]", *, rescale: bool = False, seed: Seed = None
) -> TabularMDP:
    """Read a toy-text environment, or its id, such as "FrozenLake-v1". Needs `satcore[gym]`.

    A transition that ends an episode restarts from the initial distribution, so the task goes on
    for ever; time limits are ignored. A step pays its action's mean reward, without noise.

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
    for pair, (state, action) in enumerate(np.ndindex(rewards.shape)):
        for chance, successor, reward, terminated in table[state][action]:
            rewards[state, action] += chance * reward
            for target, share in restarts if terminated else [(successor, 1)]:
                entries.append((pair, target, chance * share))
    if rescale:
        rewards = (rewards - rewards.min()) / (np.ptp(rewards) or 1)
    pairs, successors, chances = zip(*entries, strict=True)
    return from_entries(pairs, successors, chances, rewards, "none", seed)


def to_gymnasium(model: TabularMDP, *, start: int = 0) -> "Env[int, int]":
    """Offer a model as an environment whose episodes never end. Needs `satcore[gym]`."""
    from satcore.mdp._environment import ModelEnv

    require_compiled(model)
    return ModelEnv(model, check.whole("start", start, 0, model.n_states - 1))
