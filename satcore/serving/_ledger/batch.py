"""What a worker brings to the store in one sync, and what it learns of it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.queue import DECISION, REWARD
from satcore._core.serving.worker import METRIC_EVENTS
from satcore.contextual._features import Features
from satcore.contextual._growth import converted, widened
from satcore.serving._ledger.arm_lists import ArmList
from satcore.serving._ledger.edits import Edit, WarmStart, first_part
from satcore.serving._ledger.numbers import Ranges
from satcore.serving._ledger.rows import Records
from satcore.serving._stores.protocol import FOREVER


class Attempt(NamedTuple):
    """A sync that failed at a point where the store may have committed it."""

    entry: int  # the number that its entry would have had
    end: int  # it carried the decisions numbered below this


class QueuedEdit(NamedTuple):
    """An edit, with the worker that was asked for it and its number among that worker's, from 1.

    A forked child inherits it with both, so that only one of the processes makes it.
    """

    worker: int
    number: int
    edit: Edit


@dataclass(frozen=True)
class SyncBatch:
    """Recording a batch twice changes nothing, so a failed sync is simply repeated.

    Attributes:
        worker: The worker's id.
        retention: Its option of that name.
        decisions: Its queued decisions, by ascending number.
        rewards: Its queued rewards and values of other metrics, for any worker's decisions.
        names: Those of the decisions' segments, by key.
        edits: Its calls such as `add_arms`.
        awaited: The workers whose decisions it has rewards for that are unmatched so far.
        attempt: The earlier failed syncs, if there are any.
        inputs: Those of its decisions, one after another, if the policy is contextual.
        arm_list: The arms that it was constructed with, unless it runs tests.
        proposed_secret: The secret for a deployment that has none, if this worker needs one.
        secrets: Those of its secrets that the store must have, since they have signed tickets.
        repairs: Edits that are made before the others. Making one twice must change nothing.
    """

    worker: int
    retention: int
    decisions: Records = field(default_factory=lambda: np.zeros(0, DECISION))
    rewards: Records = field(default_factory=lambda: np.zeros(0, REWARD))
    names: Mapping[int, str] = field(default_factory=dict)
    edits: Sequence[QueuedEdit] = ()
    awaited: Collection[int] = ()
    attempt: Attempt | None = None
    inputs: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    features: Features | None = None  # that encoded the inputs, unless the store's did
    arm_list: ArmList | None = None
    proposed_secret: str | None = field(default=None, repr=False)
    secrets: Sequence[str] = field(default=(), repr=False)
    repairs: Sequence[Edit] = ()

    def inputs_for(self, features: Features | None, pairs: int) -> NDArray[np.float64]:
        """Give a row of inputs for each decision, as the store's features would have encoded it."""
        inputs = self.inputs.reshape(len(self.decisions), -1)
        if features is None or not inputs.size:
            return inputs
        if self.features is None:
            return widened(inputs, 1 + features.width + pairs, pairs)
        return converted(inputs, self.features, features)

    def has_unit_rewards(self) -> bool:
        values = self.rewards["value"][self.rewards["event"] < METRIC_EVENTS]
        return bool(((values >= 0) & (values <= 1)).all()) and all(
            edit.unit_rewards for *_, edit in self.edits if isinstance(edit, WarmStart)
        )

    def parts(self, most: int, arms: int) -> Iterator["SyncBatch"]:
        """Cut it into at least one part that a transaction can take, given the catalogue's size.

        The edits come first, since decisions may need them. The rewards come next, so that no
        window closes without its reward.
        """
        edits, rewards, decisions = self.edits, self.rewards, self.decisions
        width, start = len(self.inputs) // max(len(decisions), 1), 0
        while True:
            made = first_part([each.edit for each in edits], most, arms)
            rewarded = most if made == len(edits) else 0
            end = start + (rewarded if rewarded >= len(rewards) else 0)
            yield replace(
                self,
                edits=edits[:made],
                rewards=rewards[:rewarded],
                decisions=decisions[start:end],
                inputs=self.inputs[start * width : end * width],
            )
            edits, rewards, start = edits[made:], rewards[rewarded:], end
            if not (edits or len(rewards) or start < len(decisions)):
                return


@dataclass
class Receipt:
    """What became of a batch.

    Attributes:
        time: The deployment's, at the sync.
        unmatched: The rewards that were kept although their decisions may not have arrived.
        arrived: The decisions that have arrived of each awaited worker.
        dropped_decisions: How many were too old for the retention.
        dropped_rewards: The same for the rewards.
        has_conflict: Whether the fold has dropped a repeat without an event that had another value.
        warnings: What the worker should log.
        edits_left: Those of its edits that must be brought again.
        proven_time: The time, as far as more than one doubtful clock says that it has come.
        settled_time: The decisions that were synced by this time have been folded.
        backlog_from: The time of the oldest work that a fold has left to the next, or FOREVER.
    """

    time: int
    unmatched: Records
    arrived: dict[int, Ranges] = field(default_factory=dict)
    dropped_decisions: int = 0
    dropped_rewards: int = 0
    has_conflict: bool = False
    warnings: list[str] = field(default_factory=list)
    edits_left: Sequence[QueuedEdit] = ()
    proven_time: int = field(init=False)
    settled_time: int = field(init=False)
    backlog_from: int = FOREVER

    def __post_init__(self) -> None:
        self.proven_time = self.settled_time = self.time
