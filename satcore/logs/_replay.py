"""A learning policy on a uniformly logged stream (Li, Chu, Langford and Wang 2011)."""

import warnings
from copy import deepcopy
from dataclasses import dataclass
from typing import Generic, overload

import numpy as np
from numpy.typing import NDArray

from satcore._core.selection.replay import replay_rows
from satcore._stats.metrics import Unit, unit_of
from satcore.bandits._alternatives import refuse_experiments, require_rewards
from satcore.bandits._cheapest import Cheapest
from satcore.bandits._limits import refuse_limits
from satcore.bandits._policy import ArmT, Policy, runs_compiled
from satcore.contextual._logged import doubt_categories, doubts, learning_order
from satcore.contextual._policy import ContextualPolicy
from satcore.logs._biases import require_uniform
from satcore.logs._contextual import positions_in, replay_contextual
from satcore.logs._log import Log, LogWarning, refuse_unseen, require_log
from satcore.logs._own_log import refuse_own_log
from satcore.logs._values import Values, require_values, values_by_row, values_for

_FEWEST_CHANGES = 20  # between high and low rewards, of which chance hardly ever gives under half


@dataclass(frozen=True, eq=False)
class Replay(Generic[ArmT]):
    """One run of a policy, as long as the number of rows that it matched.

    Attributes:
        rows: The rows in the log.
        matched: How many of them showed the arm that the policy chose.
        value: Their mean, in the `unit`.
        matched_rows: Their places in the log, in the order of play.
        policy: A copy of the policy, which has learned from them.
        unit: "reward", or "reward times value".
    """

    rows: int
    matched: int
    value: float
    matched_rows: NDArray[np.int64]
    policy: Policy[ArmT]
    unit: Unit = "reward"

    def __repr__(self) -> str:
        return _summary(self)


@dataclass(frozen=True, eq=False, repr=False)
class ContextualReplay(Generic[ArmT]):
    """A `Replay` of a contextual policy."""

    rows: int
    matched: int
    value: float
    matched_rows: NDArray[np.int64]
    policy: ContextualPolicy[ArmT]
    unit: Unit = "reward"

    def __repr__(self) -> str:
        return _summary(self)


def _summary(run: Replay[ArmT] | ContextualReplay[ArmT]) -> str:
    mean = "mean" if run.unit == "reward" else f"mean {run.unit}"
    return f"<Replay: {run.matched:,} of {run.rows:,} rows matched, {mean} {run.value:.4g}>"


@overload
def replay(
    log: Log[ArmT], policy: Policy[ArmT], *, values: Values[ArmT] = "auto"
) -> Replay[ArmT]: ...
@overload
def replay(
    log: Log[ArmT], policy: ContextualPolicy[ArmT], *, values: Values[ArmT] = "auto"
) -> ContextualReplay[ArmT]: ...
def replay(
    log: Log[ArmT], policy: Policy[ArmT] | ContextualPolicy[ArmT], *, values: Values[ArmT] = "auto"
) -> Replay[ArmT] | ContextualReplay[ArmT]:
    """Run a copy of a policy over a log whose arms were drawn uniformly.

    The copy selects an arm at each row, in the order of their times if those were read. It sees the
    reward only if the row shows that arm, so about one row in K counts. `policy` is never changed.
    Rows that were sorted by their rewards are shuffled, as far as their times allow. A contextual
    policy needs a log with its features, and gains the log's frequent categories at the start.

    `values` is as for `estimate`: by default, a policy with values is measured by the reward times
    the value. It changes only the measure, and not what the policy learns or chooses.

    It refuses a log that is not uniform or has restricted rows, and a policy that has already
    learned from the log.
    """
    require_log(log)
    refuse_experiments(policy, "replay SatThompson")
    if not isinstance(policy, Policy | ContextualPolicy):
        raise TypeError(f"policy must be a satcore policy, not a {type(policy).__name__}")
    refuse_limits(policy._rule.options, "the policy", "a log")
    player = deepcopy(policy)
    if (chosen := values_for(player, values)) is not None:
        require_values(chosen, "the policy", player.arms)
    refuse_unseen(log, "the policy", player.arms)
    order = _order_of_play(log)
    require_uniform(log, order)
    paid = log.rewards.min(), log.rewards.max()
    require_rewards(paid, player._rule, "the policy", "the log has")
    refuse_own_log(log, player)
    arms = positions_in(log, player.arms)
    rewards = np.require(log.rewards, np.float64, ["C", "ALIGNED"])
    if order is not None:
        arms, rewards = arms[order], rewards[order]
    if isinstance(player, ContextualPolicy):
        doubt_categories(log, player._rule)  # This refuses a log that does not fit.
        rows = np.arange(len(log)) if order is None else order
        matched, player = replay_contextual(log, player, rows, arms, rewards)
        for doubt in doubts(log, player._rule):
            warnings.warn(doubt, LogWarning, stacklevel=2)
    else:
        matched = np.zeros(len(log), np.uint8)
        (replay_rows if runs_compiled(player) else _replay_in_python)(
            player, arms, rewards, matched
        )
    played = np.flatnonzero(matched)
    if not played.size:
        raise ValueError(f"none of the log's {len(log):,} rows shows the arm that the policy chose")
    places = played if order is None else order[played]
    worths = 1 if chosen is None else values_by_row(log, chosen)[places]
    found = len(log), len(played), float(np.mean(rewards[played] * worths)), places
    if isinstance(player, ContextualPolicy):
        return ContextualReplay(*found, player, unit_of(chosen))
    return Replay(*found, player, unit_of(chosen))


def _order_of_play(log: Log[ArmT]) -> NDArray[np.int64] | None:
    """Give the rows in the order of their times, or None to play them as they are."""
    order = None if log.times is None else np.argsort(log.times, kind="stable")
    if not _is_sorted(log.rewards if order is None else log.rewards[order]):
        return order
    order = learning_order(len(log))
    return order if log.times is None else order[np.argsort(log.times[order], kind="stable")]


def _is_sorted(rewards: NDArray[np.float64]) -> bool:
    """Tell whether high and low rewards alternate far less often than they do in any traffic."""
    is_high = rewards > rewards.mean()
    high = np.count_nonzero(is_high)
    expected = 2 * high * (len(rewards) - high) / len(rewards)
    changes = np.count_nonzero(is_high[1:] != is_high[:-1])
    return bool(expected >= _FEWEST_CHANGES and changes < expected / 2)


def _replay_in_python(
    policy: Policy[ArmT],
    arms: NDArray[np.int32],
    rewards: NDArray[np.float64],
    matched: NDArray[np.uint8],
) -> None:
    labels = (*policy.arms, None)
    for row, place in enumerate(arms):
        if (arm := policy.select()) == labels[place]:
            policy.update(arm, float(rewards[row]))
            matched[row] = True
        elif isinstance(policy, Cheapest):
            policy._withdraw_selection()
