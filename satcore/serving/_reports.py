"""What a Recommender says of itself."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import NDArray

from satcore.bandits._status import ArmT_co, Promise, Status
from satcore.bandits._thresholds import Threshold


@dataclass(frozen=True, eq=False)
class SegmentStatus(Status[ArmT_co]):
    """A `Status` of the closed decisions and warm starts, with the traffic behind it.

    With a half-life, every count decays but the open decisions. The fields from `promise` on are
    those of `CheapestStatus`, and are None for any other policy.

    With `values`, the mean served, the recent mean and their intervals are in the threshold's unit,
    reward times value, and leave out the decisions of arms that have no value any more because they
    were removed. The mean served uses the present values. The recent mean uses the values that held
    when each decision closed, and starts anew if the values jump by over a quarter on the whole.

    Attributes:
        threshold: The segment's threshold, or None for a baseline. For a relative one it is the
            level now in force, or NaN.
        shares: Each arm's share of the decisions, open or closed, that the present arms have had.
        open_decisions: The decisions whose window is open, or that wait for loaded rewards.
        served_count: The closed decisions, with those of removed arms and without warm starts. With
            `missing="ignore"`, it has only those with a reward.
        served_mean: Their mean reward, or NaN if there are none.
        served_interval: A confidence interval for it, which holds however often it is read.
        threshold_rule: The threshold as given: a number, a `WithinBest` or an `AboveControl`.
        recent_count: With `detect_changes`, the latest 5,000 to 10,000 closed decisions, or all if
            there are fewer. Without, it is 0.
        recent_mean: Their mean reward, or NaN: it shows a fall that `served_mean` would hide.
        recent_interval: A confidence interval for it.
        served_weight: The mean weight of the slots of those latest decisions, or else of all the
            closed ones; 1 without slates. The threshold times this is what the means should reach.
        requests: The closed decisions, with a reward or without.
        promise: "kept", "at risk" or "unreachable", for the whole fleet's traffic.
        mean_cost: The mean cost of the closed decisions.
        mix: Each arm's planned share of the next decisions.
        costs: Each arm's estimated cost.
        price: What one more unit of mean reward costs for a request.
        best_arm: The tried arm with the best estimated mean.
        saving: The share of that arm's cost that the traffic has saved.
    """

    threshold: float | None
    shares: NDArray[np.float64]
    open_decisions: int
    served_count: float
    served_mean: float
    served_interval: tuple[float, float]
    threshold_rule: Threshold | None
    recent_count: float
    recent_mean: float
    recent_interval: tuple[float, float]
    served_weight: float
    _: KW_ONLY
    requests: float = 0.0
    promise: Promise | None = None
    mean_cost: float | None = None
    mix: NDArray[np.float64] | None = None
    costs: NDArray[np.float64] | None = None
    price: float | None = None
    best_arm: ArmT_co | None = None
    saving: float | None = None

    def __setstate__(self, state: dict[str, object]) -> None:
        """Open a pickle, even one from before the fields from `threshold_rule` on."""
        recent = {"recent_count": 0.0, "recent_mean": math.nan}
        later = {"threshold_rule": state["threshold"], "served_weight": 1.0, **recent}
        later["requests"] = state["served_count"]
        super().__setstate__({**later, "recent_interval": (-math.inf, math.inf), **state})

    def _columns(self) -> dict[str, NDArray[np.float64]]:
        columns = {**super()._columns(), "share": self.shares}
        if self.costs is not None and self.mix is not None:
            columns |= {"cost": self.costs, "mix": self.mix}
        return columns


@dataclass(frozen=True)
class SyncReport:
    """What one sync carried, and what was lost since the one before.

    Attributes:
        decisions: The decisions that it took from the queue.
        rewards: The rewards and recorded values that it took from the queue, with any repeats.
        dropped_decisions: Those of the decisions that were too old for the store's retention.
        dropped_rewards: The same for the rewards.
        overflowed_decisions: Decisions that were served, but not queued: the queue was full.
        overflowed_rewards: Rewards that found their queue full, or whose decision had.
        unmatched_rewards: Rewards whose window has closed without their decision reaching the
            store.
    """

    decisions: int
    rewards: int
    dropped_decisions: int
    dropped_rewards: int
    overflowed_decisions: int
    overflowed_rewards: int
    unmatched_rewards: int

    def __setstate__(self, state: dict[str, object]) -> None:
        """Open a pickle, even one from before the last field."""
        vars(self).update({"unmatched_rewards": 0, **state})


@dataclass(frozen=True)
class Health:
    """One worker's link to the store, at this moment.

    Attributes:
        last_sync: The clock's time at the last sync that succeeded, or None.
        failed_syncs: How many syncs have failed since then.
        queued_decisions: The decisions that wait for a sync, and would die with this worker.
        queued_rewards: The rewards that wait for a sync.
        lost_decisions: This worker's decisions that found the queue full or grew too old.
        lost_rewards: The same for the rewards, with those whose decision is not in the store. It
            falls again if such a decision still arrives.
        clock_offset: The seconds that this worker adds to its clock, to follow the deployment's.
        expired_rewards: The rewards and recorded values that this worker has answered "expired".
        invalid_rewards: Those whose tickets it has found invalid.
    """

    last_sync: float | None
    failed_syncs: int
    queued_decisions: int
    queued_rewards: int
    lost_decisions: int
    lost_rewards: int
    clock_offset: float
    expired_rewards: int
    invalid_rewards: int

    def __setstate__(self, state: dict[str, object]) -> None:
        """Open a pickle, even one from before the fields from `clock_offset` on."""
        later = {"clock_offset": 0.0, "expired_rewards": 0, "invalid_rewards": 0}
        vars(self).update({**later, **state})
