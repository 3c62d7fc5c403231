"""The long-run average reward of a policy, and the policy that maximises it."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore import _checks as check
from satcore._core.mdp.chain import Chain
from satcore._core.mdp.planner import Planner
from satcore.mdp._models import TabularMDP, require_model, with_rewards


@dataclass(frozen=True, eq=False)
class Solution:
    """A gain-optimal policy. Each array has an entry for each state.

    Attributes:
        gain: The best long-run average reward from the state.
        bias: The policy's relative values, with gain + bias = reward + P bias and bias[0] = 0. They
            are comparable only between states that lead to the same recurrent class. Under a
            time limit they compare whole episodes from each state.
        policy: An action that attains the gain.
    """

    gain: NDArray[np.float64]
    bias: NDArray[np.float64]
    policy: NDArray[np.int64]


def solve(model: TabularMDP) -> Solution:
    """Find a policy with the best gain from every state. The model may be periodic or multichain.

    Gains are accurate to about 12 digits of the largest reward that recurs under the policy. If a
    policy takes over 1e12 steps to reach its recurrent states, or passes a penalty that large on
    the way, rounding can hide a better action. Ctrl-C stops the search.

    For a model from `from_gymnasium`, it prefers a best policy that ends its episodes, and warns if
    there is none. Under a time limit, the best action may depend on the time left, which a policy
    cannot see. `solve` then gives the best policy that a local search finds, with its exact gain.

    >>> from satcore.mdp import river_swim
    >>> solve(river_swim()).policy
    array([1, 1, 1, 1, 1, 1])
    """
    require_model(model)
    planner = Planner(model.n_states)
    gains, bias, policy = planner.solution(model._world.model)
    if model._stand_ins is not None:
        policy = model._stand_ins[np.arange(model.n_states), policy].astype(np.int64)
    endless: list[int] = []
    if model._endings is not None:
        policy, endless = _ending_episodes(model, planner, model._endings, policy)
    if (limit := model._time_limit) is not None:
        if (improved := limit.improved(policy)) is not policy:
            policy, endless = improved, []
        gains = np.full(model.n_states, limit.gain(policy))
        bias = limit.surplus(policy, gains[0])
    if endless:
        warnings.warn(
            f"from state {endless[0]} the policy never ends an episode, as ending one earns no "
            "more for each step in the long run: if episodes should end, give from_gymnasium a "
            "larger end_reward",
            stacklevel=2,
        )
    return Solution(gains, bias - bias[0], policy)


def best_gains(model: TabularMDP) -> NDArray[np.float64]:
    return Planner(model.n_states).solution(model._world.model)[0]


def _ending_episodes(
    model: TabularMDP, planner: Planner, endings: NDArray[np.float64], policy: NDArray[np.int64]
) -> tuple[NDArray[np.int64], list[int]]:
    """Keep an optimal policy that ends its episodes, or find the one that ends them most often.

    It also lists the states from which that never ends one.
    """
    best = planner.best_actions(model._world.model)
    counting = with_rewards(model, endings, best)
    if not endings.any() or gain(counting, policy).all():
        return policy, []
    quickest = solve(counting)
    return quickest.policy, np.flatnonzero(quickest.gain == 0).tolist()


def gain(model: TabularMDP, policy: ArrayLike) -> NDArray[np.float64]:
    """Give the long-run average reward from each state, of a policy that has an action for each.

    >>> from satcore.mdp import river_swim
    >>> gain(river_swim(3), [0, 0, 0])
    array([0.005, 0.005, 0.005])
    """
    require_model(model)
    actions = check.wholes("policy", policy, 1, 0, model.n_actions - 1)
    if len(actions) != model.n_states:
        raise ValueError(f"the policy has {len(actions)} actions for {model.n_states} states")
    model._require_allowed(np.arange(model.n_states), actions)
    if model._time_limit is not None:
        return np.full(model.n_states, model._time_limit.gain(actions))
    return Chain(model.n_states).gain_of(model._world.model, actions.astype(np.int32))
