"""The catalogue and the segments as one transaction is changing them."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.model import Model
from satcore._core.serving.plan import TestPlan
from satcore._core.serving.stats import StoredStats
from satcore.contextual._spec import ContextualSpec
from satcore.serving._ledger import rows
from satcore.serving._ledger.clock import Reading, tolerance
from satcore.serving._ledger.head import Head
from satcore.serving._ledger.journal import Changes, Description, page_key
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rows import DELETED, HISTORY, PAGES
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import FOREVER, NEVER, Transaction

# The ids of arms, and for each an input and a site.
ModelStart: TypeAlias = tuple[NDArray[np.uint32], NDArray[np.float64], NDArray[np.float64]]


class Draft:
    """Changes on top of a replica that is at the head. They become the journal's next entry.

    `own` are the settings of the worker that makes them.
    """

    def __init__(
        self, store: Transaction, head: Head, replica: Replica, own: Settings, time: Reading
    ) -> None:
        self._own = own
        self.store, self.head, self.entry = store, head, head.last + 1
        self.now, self.latest = time.now, time.latest
        self.catalogue, self.layout = replica.catalogue, replica.layout
        self.settings = replica.settings
        self.tolerance = tolerance(replica.settings.window)
        self.described: dict[int, Description] = {}
        self.deleted: set[int] = set()
        self.warm_starts: dict[int, list[Changes]] = {}
        self.model_starts: dict[int, list[list[ModelStart]]] = {}
        # Each with its arms' keys and its features.
        self.trained_models: dict[int, tuple[NDArray[np.uint64], Model, ContextualSpec]] = {}
        self.changed_models: dict[int, list[int]] = {}  # the ids of the rows that were written
        self.idle: set[int] = set()  # the tests to archive, unless this changes them...
        self.archived: dict[int, str] = {}  # ...and the outcomes of those that it has archived
        self.made_before: dict[int, tuple[int, int]] = {}  # a deletion's worker and next number
        self.backlog_from = FOREVER  # the time of the oldest work that it leaves to the next fold
        self.warnings: list[str] = []
        self._replica = replica
        self._deleted_at: dict[int, int] = {}

    def description(self, key: int) -> Description | None:
        """A segment's, or None if there is no such segment."""
        if key in self.described:
            return self.described[key]
        stats = self.stats(key)
        return None if stats is None else Description.of(stats)

    def description_or_new(self, key: int, name: str) -> Description:
        """A segment's, or the one that it would be created with."""
        if (description := self.description(key)) is not None:
            return description._replace(name=name)
        self.fetch_deletions([key])
        return Description(name, None, (), True, self.entry, self._deleted_at[key], None)

    def stats(self, key: int) -> StoredStats | None:
        """A segment's figures before this transaction, or None if it has none."""
        return None if key in self.deleted else self._replica.segments.get(key)

    def plan(self, key: int) -> TestPlan | None:
        """A segment's own catalogue, or None if it has none."""
        segment = self.described.get(key) or self.stats(key)
        return None if segment is None else segment.test

    def own_rows(self, key: int) -> NDArray[np.float64]:
        """Copy the figures of a segment with its own catalogue, with the row of each id."""
        plan = self.plan(key)
        assert plan is not None
        return self.layout.dense(self.stats(key), len(plan.arms) + 1)

    def is_new(self, key: int) -> bool:
        """Tell whether the deployment has no figures yet, and has never deleted this segment."""
        return not self._replica.rows and self.description_or_new(key, "").since == NEVER

    def was_deleted(self, key: int) -> bool:
        """Tell whether a test has ever been deleted."""
        return key in self.deleted or key in self._replica.deleted

    def is_archived(self, key: int) -> bool:
        """Tell whether a test was archived before, and has not been restored by now."""
        is_restored = key in self.described or key in self.deleted
        return key in self._replica.outcomes and not is_restored

    def controls(self) -> set[int | str | None]:
        """The arms that a stored threshold follows, or one of this worker's constructor."""
        keys = {*self._replica.segments, *self.described}
        stored = (each.threshold for each in map(self.description, keys) if each is not None)
        return self._own.controls(stored)

    def fetch_deletions(self, keys: list[int]) -> None:
        """Read when unknown segments were deleted, which saves a round trip for each."""
        known = self._replica.segments
        unread = [key for key in keys if key not in self._deleted_at and key not in known]
        found = rows.get(self.store, DELETED, [f"{key:x}" for key in unread])
        for key, contents in zip(unread, found, strict=True):
            time = NEVER if contents is None else int(contents)
            # A wrong clock must not keep the name out of use.
            self._deleted_at[key] = time if time <= self.now + self.tolerance else NEVER

    def delete(self, key: int, time: int) -> None:
        self.delete_pages(key)
        rows.delete(self.store, HISTORY, f"{key:x}")
        rows.put(self.store, DELETED, f"{key:x}", b"%d" % time, max(self.now, self.head.next_purge))
        self.deleted.add(key)
        self._deleted_at[key] = time
        self.described.pop(key, None)
        self.warm_starts.pop(key, None)
        self.model_starts.pop(key, None)
        self.trained_models.pop(key, None)

    def delete_pages(self, key: int) -> None:
        for page in self._replica.pages_of(key):
            rows.delete(self.store, PAGES, page_key(page))

    def created_and_deleted(
        self, keys: NDArray[np.uint64]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Give the entry that created each segment, and the time when its name was last deleted.

        For an unknown key, both are FOREVER.
        """
        distinct, places = rows.grouped(keys)
        found = (self.described.get(key) or self.stats(key) for key in distinct.tolist())
        pairs = [(FOREVER, FOREVER) if d is None else (d.created_in, d.since) for d in found]
        created_in, since = np.array(pairs, np.int64).reshape(-1, 2).T.take(places, axis=1)
        return created_in, since

    def note_other_rewards(self, key: int) -> None:
        """Note that a segment has had a reward outside [0, 1]."""
        description = self.description(key)
        if description is not None and description.unit_rewards:
            self.described[key] = description._replace(unit_rewards=False)
