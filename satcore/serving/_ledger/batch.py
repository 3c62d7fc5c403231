"""What a worker brings to the store in one sync, and what it learns of it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore.serving._ledger.arm_lists import ArmList
from satcore.serving._ledger.edits import Edit
from satcore.serving._ledger.numbers import Ranges
from satcore.serving._ledger.rows import Records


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
        decisions: Its queued decisions, by ascending number.
        rewards: Its queued rewards, for any worker's decisions.
        names: Those of the decisions' segments, by key.
        edits: Its calls such as `add_arms`.
        awaited: The workers whose decisions it has rewards for that are unmatched so far.
        attempt: The earlier failed syncs, if there are any.
        inputs: Those of its decisions, one after another, if the policy is contextual.
        arm_list: The arms that it was constructed with, unless it runs tests.
        proposed_secret: The secret for a deployment that has none, if this worker needs one.
        secrets: Those of its secrets that the store must have, since they have signed tickets.
    """

    worker: int
    decisions: Records
    rewards: Records
    names: Mapping[int, str]
    edits: Sequence[QueuedEdit] = ()
    awaited: Collection[int] = ()
    attempt: Attempt | None = None
    inputs: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    arm_list: ArmList | None = None
    proposed_secret: str | None = field(default=None, repr=False)
    secrets: Sequence[str] = field(default=(), repr=False)


@dataclass
class Receipt:
    """What became of a batch.

    Attributes:
        time: The deployment's, at the sync.
        unmatched: The rewards that were kept although their decisions have not arrived.
        arrived: The decisions that have arrived of each awaited worker.
        dropped_decisions: How many were too old for the retention.
        dropped_rewards: The same for the rewards.
        warnings: What the worker should log.
    """

    time: int
    unmatched: Records
    arrived: dict[int, Ranges] = field(default_factory=dict)
    dropped_decisions: int = 0
    dropped_rewards: int = 0
    warnings: list[str] = field(default_factory=list)
