"""What the wrappers of a Gymnasium environment do to its task. Importing this imports Gymnasium."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gymnasium import ActionWrapper, RewardWrapper, Wrapper, spaces, wrappers

# These only check, record or draw.
_HARMLESS = (
    *(wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics),
    *(wrappers.RecordVideo, wrappers.HumanRendering, wrappers.RenderCollection),
)
_FEWEST_PROBES = 2000  # calls of a wrapper's function, for each of its arguments


class Effects(NamedTuple):
    """The effects of all of an environment's wrappers together.

    Attributes:
        actions: For each action of the outermost wrapper, that of the environment inside.
        rewards: For each reward of the environment inside, that of the outermost wrapper.
        time_limit: The most steps of an episode, or None.
    """

    actions: list[int]
    rewards: dict[float, float]
    time_limit: int | None


def effects_of(env: object, states: int, actions: int, rewards: Sequence[float]) -> Effects:
    """Follow the wrappers from the innermost on, and refuse any that a table cannot express."""
    if not isinstance(env, Wrapper):
        return Effects(list(range(actions)), {reward: reward for reward in rewards}, None)
    inside = effects_of(env.env, states, actions, rewards)
    if _acts_as(env, wrappers.TimeLimit):
        limit = vars(env)["_max_episode_steps"]
        return inside._replace(time_limit=min(limit, inside.time_limit or limit))
    if isinstance(env, RewardWrapper) and _acts_as(env, RewardWrapper):
        changed = _table_of(env, env.reward, list(inside.rewards.values()), states)
        return inside._replace(rewards=dict(zip(inside.rewards, changed, strict=True)))
    if isinstance(env, ActionWrapper) and _acts_as(env, ActionWrapper):
        space = env.action_space
        if not isinstance(space, spaces.Discrete) or space.start:
            raise _refusal(env, "has actions that are not numbered from 0")
        taken = _table_of(env, env.action, range(int(space.n)), states)
        if not set(taken) <= set(range(len(inside.actions))):
            raise _refusal(env, "gives an action that the environment inside it lacks")
        return inside._replace(actions=[inside.actions[int(action)] for action in taken])
    if not any(_acts_as(env, kind) for kind in (Wrapper, *_HARMLESS)):
        raise _refusal(env, "may change the task in a way that the table P does not show")
    return inside


def _acts_as(wrapper: object, kind: type) -> bool:
    """Tell whether a wrapper has the step and the reset of that class."""
    return all(getattr(type(wrapper), name) is getattr(kind, name) for name in ("step", "reset"))


def _table_of(
    wrapper: Wrapper[Any, Any, Any, Any],
    function: Callable[[Any], Any],
    arguments: Sequence[float],
    states: int,
) -> list[float]:
    """Give a function's values, and refuse one that depends on chance, the past or the state."""
    inner = vars(wrapper.unwrapped)
    before, tables = {"s": inner["s"]} if "s" in inner else {}, set()
    try:
        for probe in range(max(_FEWEST_PROBES, states)):
            inner["s"] = probe % states  # where the toy-text environments keep their state
            tables.add(tuple(float(function(argument)) for argument in arguments))
    finally:
        del inner["s"]
        inner.update(before)
    if len(tables) > 1:
        raise _refusal(wrapper, "depends on chance, on the past or on the state")
    return list(tables.pop())


def _refusal(wrapper: object, cause: str) -> ValueError:
    return ValueError(
        f"the wrapper {type(wrapper).__name__} {cause}: pass the environment without it, or put "
        "its effect into the transitions and rewards of a TabularMDP"
    )
