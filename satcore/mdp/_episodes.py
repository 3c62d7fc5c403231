"""Makes ending an episode count in a gain, which by itself only averages the steps' rewards."""

from math import inf

import numpy as np

from satcore._stats.families import Floats
from satcore.mdp._models import TabularMDP, with_rewards
from satcore.mdp._planning import best_gains, gain, solve

_TOLERANCE = 1e-9  # of the largest reward, or of an episode's loss
# The most that an ending pays beyond an episode's loss, in units of the largest reward. With much
# less, a rescaled step pays nearly 1, and a learner expects less than that of all it has not tried.
_MOST_PROFIT = 4
_HALVINGS = 20


def end_reward_for(task: TabularMDP, endings: Floats, starts: Floats) -> float:
    """Give a reward for ending an episode, under which the best gain has the best return.

    It is 0 unless every policy loses reward, as in CliffWalking. A restart then only brings further
    losses, so standing still may have the best gain. The reward pays back the best episode's loss,
    and adds a profit, which is halved for as long as it would make a worse but quicker episode pay.
    """
    rewards, counting = task.rewards, with_rewards(task, endings)
    largest = np.abs(rewards).max()
    if starts @ best_gains(task) >= -_TOLERANCE * largest:
        return 0.0

    def loss_of_best(model: TabularMDP) -> float:
        """Give what an episode of the task loses under the best policy of a model."""
        policy = solve(model).policy
        rate = starts @ gain(counting, policy)
        return float(-starts @ gain(task, policy) / rate) if rate > 0 else inf

    def loss_under(end_reward: float) -> float:
        return loss_of_best(with_rewards(task, rewards + end_reward * endings))

    if (least := loss_of_best(counting)) == inf:
        return 0.0
    while (loss := loss_under(least)) < least * (1 - _TOLERANCE):  # Dinkelbach 1967
        least = loss
    profits = _MOST_PROFIT * largest / 2.0 ** np.arange(_HALVINGS)
    harmless = (each for each in profits if loss_under(least + each) <= least * (1 + _TOLERANCE))
    return float(f"{least + next(harmless, 0):.12g}")


def require_endings_to_count(model: TabularMDP, start: int, best_gain: float) -> None:
    """Refuse a task in which doing nothing scores best, unless the user has priced its endings."""
    if model._endings is None or not model._endings.any() or model._end_reward_is_given:
        return
    largest = np.abs(model.rewards).max() or 1
    avoiding = with_rewards(model, model.rewards - largest * model._endings)
    if best_gains(avoiding)[start] >= best_gain - _TOLERANCE * largest:
        raise ValueError(
            "a policy that never ends an episode has this task's best gain, so doing nothing "
            "could score best: give from_gymnasium an end_reward, which is above 0 if episodes "
            "should end, and 0 to measure the rewards as they are"
        )
