"""What a deployment gives the ledger: the way to its segments, and a list of accumulators."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._stats.families import Floats
from satcore.serving._columns import Columns
from satcore.serving._ledger.blocks import Block
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.edits import Edit
from satcore.serving._ledger.journal import Changes, add_up
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rewards import EarliestRewards
from satcore.serving._ledger.rows import Damage, Place, Records
from satcore.serving._stores.protocol import Store, Transaction


class Measured(NamedTuple):
    """What a fold has found of one metric. NaN stands for no value.

    Attributes:
        values: Those of the decisions in the blocks that have closed, one block after another.
        late: The closed decisions whose values have changed, with their new values as rewards.
        displaced: The values that those had.
    """

    values: Floats
    late: Records
    displaced: Floats


class Observed:
    """What one fold has opened and closed, and what the accumulators have made of it so far.

    Attributes:
        opened: The decisions that are new to the store. One that will not count has the segment
            NO_SEGMENT.
        blocks: The decisions that have closed, with their inputs, even if they do not count.
        closed: The observations that count.
        ungraded: Those that would, but have no reward where a missing one is ignored. A late reward
            takes its observation back from these, and gives it to the others.
        metrics: The other metrics that accumulators have asked for, by their events.
        late: The closed decisions whose rewards have changed, with their new values.
        displaced: The values that those had.
        earliest: The stored rewards.
        slot_weights: Those of the slots, or None if all are seen alike.
        seen: The weight of each observation's slot.
        exposures: The views that each observation is worth to the rule.
    """

    def __init__(
        self,
        draft: Draft,
        opened: Records,
        blocks: list[Block],
        closed: Records,
        late: Records,
        displaced: Floats,
        earliest: EarliestRewards,
        metrics: Mapping[int, Measured],
    ) -> None:
        self.ungraded = closed[:0]
        if math.isnan(earliest.absent):
            is_ungraded = np.isnan(closed["reward"])
            closed, self.ungraded = closed.compress(~is_ungraded), closed.compress(is_ungraded)
        self.opened, self.blocks, self.closed, self.metrics = opened, blocks, closed, metrics
        self.late, self.displaced, self.earliest = late, displaced, earliest
        self.slot_weights: Floats | None = None
        self.seen = self.exposures = np.ones(len(closed))
        self._layout = draft.layout
        self._parts = [each for own in draft.warm_starts.values() for each in own]
        self._sum: Changes | None = None

    def add(self, *changes: Changes) -> None:
        self._parts += changes

    @property
    def changes(self) -> Changes:
        """All that has been added so far, with one row for each segment and arm."""
        if len(self._parts) != 1 or self._parts[0] is not self._sum:
            self._sum = add_up(self._layout, *self._parts)
            self._parts = [self._sum]
        return self._parts[0]


class Accumulator:
    """Learns one thing from the closed decisions. It overrides the methods that it needs.

    `columns` are those that it adds to. A store that lacks them gains them when the worker loads.
    `most_decisions` is how many it can take in one short transaction. `metrics` has those that it
    needs besides the reward, by their events, each with what no value counts as.
    """

    columns = Columns()
    metrics: Mapping[int, float] = {}
    most_decisions = 40_000

    def load(self, store: Store, replica: Replica) -> None:
        """Read its own tables into a replica that is being loaded, without holding up a worker."""

    def load_rest(self, store: Store, replica: Replica) -> None:
        """Read what workers leave in the store into a reader's replica, which must be whole."""

    def follow(self, replica: Replica) -> None:
        """Take note of the entries that the replica has just applied. It holds the lock."""

    def catch_up(self, store: Transaction, replica: Replica) -> None:
        """Read what it keeps beside the replica, which has just reached the head."""

    def add(self, draft: Draft, observed: Observed) -> None:
        """Add to the columns, and write its own tables. The accumulators before it have run."""

    def purge(self, draft: Draft, time: int) -> None:
        """Delete what it no longer needs, now that this time has surely come."""

    def confirm(self, replica: Replica) -> None:
        """Note that the transaction has committed, and that the replica has applied its entry."""

    def mend(self, store: Transaction, places: Sequence[Place]) -> list[Damage]:
        """Make its tables agree again, after those of these rows that were damaged have gone.

        It lists any further damage that it has found.
        """
        return []

    def restoring(self, copy: Replica) -> Sequence[Edit]:
        """List the edits that put back what it keeps beside that replica, if the store has less."""
        return ()

    def forget(self) -> None:
        """Drop what it holds in memory, which another thread may have left half changed."""


class Segments(ABC):
    """Leads decisions to their segments, and to their arms in those segments' catalogues."""

    expiring_tables: ClassVar[tuple[str, ...]] = ()  # whose rows go after the retention

    @abstractmethod
    def locate(self, draft: Draft, decision_ids: Records, opened: Records) -> None:
        """Fill in the arm of each opened decision, and whatever else its ticket tells.

        The arm is ALL_ARMS if its catalogue no longer has it. A decision that does not belong to
        its segment at all is given NO_SEGMENT.
        """

    @abstractmethod
    def admit(
        self, draft: Draft, decisions: Records, names: Mapping[int, str]
    ) -> NDArray[np.bool_]:
        """Make the segments of new decisions ready, and tell which of the decisions count."""

    @abstractmethod
    def has_counted(self, draft: Draft, decision_ids: Records) -> NDArray[np.bool_]:
        """Make the segments of closed decisions ready, and tell which of them are counted there."""


class Scheme(NamedTuple):
    segments: Segments
    accumulators: Sequence[Accumulator]

    @property
    def columns(self) -> Columns:
        return Columns.union(each.columns for each in self.accumulators)

    @property
    def most_decisions(self) -> int:
        return min(each.most_decisions for each in self.accumulators)

    @property
    def metrics(self) -> dict[int, float]:
        return {event: absent for e in self.accumulators for event, absent in e.metrics.items()}

    def load(self, store: Store, replica: Replica) -> None:
        for each in self.accumulators:
            each.load(store, replica)
