"""The slots' weights: each one's chance of being seen, relative to the first slot's.

They are given, or learned from rotated slates. In those, every slot shows the same arms to the same
users, so its rewards are in proportion to its weight, whatever the policy is. What each slot has
earned in all slates is kept too, for the report.
"""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.worker import BITS_OF_A_SLOT
from satcore._stats.families import Family
from satcore.bandits._limits import weighs_costs
from satcore.contextual._logged import MOST_SLOTS
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.head import SlotRewards, SlotTotals
from satcore.serving._ledger.rows import Records
from satcore.serving._ledger.scheme import Accumulator, Observed
from satcore.serving._ledger.windows import NO_SEGMENT
from satcore.serving._settings import Settings

PositionWeights: TypeAlias = Sequence[float] | Literal["learn"]

_PRIOR_REWARDS = 3.0  # that every slot starts with, so that the weights start at 1
_REWARDS_WANTED = 500  # in every slot, up to which all slates are rotated
_LEAST_ROTATED = 0.02


class SlotWeights(Accumulator):
    """Learns the weights if it should, and tells the later accumulators what each slot is worth."""

    def __init__(self, settings: Settings) -> None:
        self._setting, self._family = settings.position_weights, settings.family
        self._has_slots = not weighs_costs(settings.options)  # A router's slate is many requests.

    def add(self, draft: Draft, observed: Observed) -> None:
        head, closed = draft.head, observed.closed
        if self._setting == "learn":
            head.slot_rewards = _with_observations(head.slot_rewards, closed, self._family)
        for block in observed.blocks if self._has_slots else ():
            head.slot_totals = _with_decisions(head.slot_totals, block.decisions)
        observed.slot_weights = weights_of(self._setting, head.slot_rewards)
        observed.seen = observed.exposures = exposures_at(observed.slot_weights, closed["position"])


def weights_of(setting: PositionWeights | None, rewards: SlotRewards) -> NDArray[np.float64] | None:
    if setting is None:
        return None
    if not isinstance(setting, str):
        return np.array(setting, np.float64)
    own, first = np.array(rewards or [[0, 0]], np.float64).T + _PRIOR_REWARDS
    weights: NDArray[np.float64] = own / first
    return weights


def exposures_at(
    weights: NDArray[np.float64] | None, positions: NDArray[np.uint32]
) -> NDArray[np.float64]:
    """Give the weight of each queued position's slot. A slot beyond the last has the last's."""
    if weights is None:
        return np.ones(len(positions))
    return weights.take(positions & (1 << BITS_OF_A_SLOT) - 1, mode="clip")


def rotated_share(setting: PositionWeights | None, rewards: SlotRewards) -> float:
    """Give the share of slates to rotate. It falls once every slot in real use is well known."""
    if setting != "learn":
        return 0
    most = max((first for _, first in rewards), default=0)
    # A slot that is hardly seen would take very long to get its rewards, and matters little.
    known = (max(own, first / 4) for own, first in rewards if first >= most / 10)
    fewest = min(known, default=0)
    return max((_REWARDS_WANTED / max(fewest, _REWARDS_WANTED)) ** 2, _LEAST_ROTATED)


def _with_decisions(totals: SlotTotals, closing: Records) -> SlotTotals:
    """Add decisions as they close, from the first slate on. The last slot takes the later ones too.

    A late reward is left out, since its slot is no longer known.
    """
    if not (totals or closing["position"].any()):
        return totals
    counted = (closing["segment"] != NO_SEGMENT) & ~np.isnan(closing["reward"])
    slots = (closing["position"][counted] & (1 << BITS_OF_A_SLOT) - 1).clip(max=MOST_SLOTS - 1)
    addends = None, closing["reward"][counted]
    sums = np.column_stack([np.bincount(slots, each, len(totals)) for each in addends]).astype(
        float
    )
    sums[: len(totals)] += np.reshape(totals, (-1, 2))
    return list(sums.tolist()) if len(sums) > 1 else totals


def _with_observations(rewards: SlotRewards, closed: Records, family: Family) -> SlotRewards:
    """Add the rewards of rotated slates. A sale counts as 1, since its size is mere noise here.

    The last of `MOST_SLOTS` slots gets the mean of all those from there on.
    """
    closed = closed.compress((closed["position"] >> BITS_OF_A_SLOT > 0) & (closed["reward"] != 0))
    if not len(closed):
        return rewards
    lengths, slots = np.divmod(closed["position"].astype(np.intp), 1 << BITS_OF_A_SLOT)
    earned = family.successes(closed["reward"])
    earned /= np.where(slots < MOST_SLOTS - 1, 1, lengths - (MOST_SLOTS - 1))
    lengths, slots = lengths.clip(max=MOST_SLOTS), slots.clip(max=MOST_SLOTS - 1)
    size = max(len(rewards), int(lengths.max()))
    by_length = np.bincount(lengths - 1, earned * (slots == 0), size)
    sums = np.column_stack([np.bincount(slots, earned, size), by_length[::-1].cumsum()[::-1]])
    sums[: len(rewards)] += np.reshape(rewards, (-1, 2))
    return list(sums.tolist())
