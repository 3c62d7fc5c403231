"""Gymnasium's toy-text environments as models, and models as environments."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._extras import needs_extra
from satcore._seeding import Seed
from satcore.mdp._allowed import stand_in, stand_in_pairs, stand_ins_for
from satcore.mdp._episodes import end_reward_for
from satcore.mdp._models import TabularMDP, from_entries, require_compiled, with_rewards
from satcore.mdp._planning import best_gains
from satcore.mdp._time_limit import TimeLimit

if TYPE_CHECKING:
    from gymnasium import Env

StateT = TypeVar("StateT")
ActionT = TypeVar("ActionT")

_SAME_GAIN = 0.01  # the share of the best gain within which a simulation can do without a clock


def from_gymnasium(
    env: "str | Env[StateT, ActionT]",
    *,
    rescale: bool = False,
    masked: bool = False,
    end_reward: float | None = None,
    seed: Seed = None,
) -> TabularMDP:
    """Read a toy-text environment, or its id, such as "FrozenLake-v1". Needs the `gym` extra.

    A transition that ends an episode restarts from the initial distribution, so the task goes on
    for ever. A step pays its action's mean reward, without noise.

    Wrappers that only check, record or draw change nothing. An `ActionWrapper` or a `RewardWrapper`
    is applied, unless it depends on chance, the past or the state. Such a wrapper is refused by
    name, as is any other wrapper except `TimeLimit`. A subclass of a toy-text environment with its
    own `step` or `reset` is refused too.

    `solve` and `gain` cut episodes off at the environment's time limit. `step`, `to_gymnasium` and
    `MDPEvaluator` have no clock, so they refuse the model if the limit moves the best gain by over
    1%. The stock limits of FrozenLake and Taxi do not move it that much. To remove a limit, pass
    `max_episode_steps=-1` to `gymnasium.make`.

    Args:
        rescale: Map the mean rewards linearly onto [0, 1], as most learners need.
        masked: Forbid the actions that the environment's `action_mask` rules out, as Taxi's does.
            By default they stay allowed, since the environment accepts them.
        end_reward: What to add to a step that ends an episode. By default it is 0, unless every
            policy loses reward, as in CliffWalking, where standing still would do as well as
            finishing. It is then chosen so that the policy with the best gain has the best return.
            If never ending an episode still has the best gain, `MDPEvaluator` refuses the model
            until you give this argument, which may be 0.
    """
    with needs_extra("gym"):
        import gymnasium

    if end_reward is not None:
        end_reward = check.real("end_reward", end_reward)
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
    _require_stock_step(inner)

    from satcore.mdp._wrappers import effects_of

    shape = states, actions = len(table), len(table[0])
    paid = {each[2] for state, action in np.ndindex(shape) for each in table[state][action]}
    effects = effects_of(env, states, actions, list(paid))
    restarts = [(state, initial[state]) for state in np.flatnonzero(initial)]
    rewards, entries = np.zeros((states, len(effects.actions))), []
    endings = np.zeros_like(rewards)
    for pair, (state, action) in enumerate(np.ndindex(rewards.shape)):
        for chance, successor, reward, terminated in table[state][effects.actions[action]]:
            rewards[state, action] += chance * effects.rewards[reward]
            endings[state, action] += chance * terminated
            for target, share in restarts if terminated else [(successor, 1)]:
                entries.append((pair, target, chance * share, not terminated))
    pairs, successors, chances, goes_on = map(np.array, zip(*entries, strict=True))
    allowed = _masks_of(inner, states)[:, effects.actions] if check.flag("masked", masked) else None
    stand_ins = stand_ins_for(np.ones(rewards.shape, bool) if allowed is None else allowed, rewards)
    make = partial(from_entries, pairs, successors, chances, noise="none", allowed=allowed)
    task, starts = make(rewards, seed=0), np.array(initial, float)
    endings = stand_in(endings, stand_ins)
    bonus = end_reward_for(task, endings, starts) if end_reward is None else end_reward
    earned = task.rewards + bonus * endings
    model = make((earned - earned.min()) / (np.ptp(earned) or 1) if rescale else earned, seed=seed)
    model._endings, model._end_reward = endings, bonus
    model._end_reward_is_given = end_reward is not None
    if effects.time_limit is not None:
        from scipy.sparse import csr_array

        going_on = csr_array((chances * goes_on, (pairs, successors)), (rewards.size, states))
        limit = TimeLimit(effects.time_limit, starts, going_on[stand_in_pairs(stand_ins)], earned)
        # The limit is judged before rescaling, whose shift of the gain would change what 1% is.
        model._needs_clock = _changes_best_gain(limit, with_rewards(task, earned))
        model._time_limit = replace(limit, rewards=model.rewards)
    return model


def _masks_of(env: object, states: int) -> NDArray[np.bool_]:
    if not callable(mask_of := getattr(env, "action_mask", None)):
        raise ValueError(f"{type(env).__name__} has no action_mask: leave out masked=True")
    return np.array([mask_of(state) for state in range(states)], bool)


def _require_stock_step(env: object) -> None:
    """Refuse a subclass of a toy-text environment whose steps may not follow its table."""
    own = type(env)
    for stock in own.__mro__:
        if stock.__module__.startswith("gymnasium.envs.toy_text") and any(
            getattr(own, name) is not getattr(stock, name) for name in ("step", "reset")
        ):
            raise ValueError(
                f"{own.__name__} has its own step or reset, which its table P may not show: put "
                f"its changes into the P of a plain {stock.__name__}, or into the transitions and "
                "rewards of a TabularMDP"
            )


def _changes_best_gain(limit: TimeLimit, model: TabularMDP) -> bool:
    gain = float(limit.starts @ best_gains(model))
    margin = _SAME_GAIN * abs(gain) + 1e-9 * np.abs(limit.rewards).max()
    if not margin:
        return False
    return limit.is_beyond_reach(gain - margin) or not limit.is_beyond_reach(gain + margin)


def to_gymnasium(model: TabularMDP, *, start: int = 0) -> "Env[int, int]":
    """Offer a model as an environment whose episodes never end. Needs the `gym` extra.

    `info["action_mask"]` has the allowed actions, and a forbidden action does what the state's
    first allowed action does. A subclass of a model that overrides `step` raises `TypeError`.
    """
    from satcore.mdp._environment import ModelEnv

    require_compiled(model)
    return ModelEnv(model, check.whole("start", start, 0, model.n_states - 1))
