"""Puts back what a store has lost, from the copy of the statistics that a worker still has.

Each segment is restored by itself, and only if the copy has more of it than the store. So any
number of workers may do this, in any order, and nothing is counted twice.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.plan import TestPlan
from satcore._core.serving.stats import StoredStats
from satcore._stats.families import Floats
from satcore.serving._columns import Layout
from satcore.serving._ledger import rows
from satcore.serving._ledger.catalogue import ALL_ARMS, CatalogueVersion
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.edits import Edit
from satcore.serving._ledger.head import Head
from satcore.serving._ledger.journal import Changes, Description
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rows import OUTCOMES
from satcore.serving._metric_columns import ready_to_add


def edits_from(copy: Replica) -> list[Edit]:
    """List the edits that restore a replica, which nothing may change any more."""
    gone = (RestoreRetired(copy, key) for key in (*copy.deleted, *copy.outcomes))
    deleted = (RestoreDeletion(*each) for each in copy.lately_deleted.items())
    arms = np.sort(copy.catalogue.records, order="id")
    ids, keys = arms["id"].copy(), arms["key"].copy()
    segments = (RestoreSegment(copy, key, ids, keys) for key in copy.segments)
    return [RestoreCatalogue(copy), *gone, *deleted, *segments]


@dataclass(frozen=True)
class RestoreCatalogue(Edit):
    """It restores the slots' figures, the wait for loads, the features and the arms' costs too."""

    copy: Replica

    def is_made(self, replica: Replica) -> bool:
        head, stored = replica.head, replica.catalogue
        lacks_some = self._has_more_slot_rewards(head) or self._is_newer(head, stored.revision)
        lacks_some |= self._has_lost_wait(head)
        lacks_some |= self._has_more_slot_views(head)
        return not lacks_some and self._with_costs(head, self._joined(stored)) is stored

    def _joined(self, stored: CatalogueVersion) -> CatalogueVersion:
        own = self.copy.catalogue
        return stored.joined_with(own.features, own.item_features, self.copy.settings.pair_features)

    def _with_costs(self, head: Head, stored: CatalogueVersion) -> CatalogueVersion:
        is_related = head.lineage == self.copy.head.lineage
        return stored.with_later_costs(self.copy.catalogue, is_related=is_related)

    def _has_more_slot_rewards(self, head: Head) -> bool:
        return bool(np.sum(self.copy.head.slot_rewards) > np.sum(head.slot_rewards))

    def _has_lost_wait(self, head: Head) -> bool:
        return bool(self.copy.head.wait) and self.copy.head.wait_raised_at > head.wait_raised_at

    def _has_more_slot_views(self, head: Head) -> bool:
        own, stored = (sum(slot[0] for slot in each.slot_totals) for each in (self.copy.head, head))
        return own > stored

    def _is_newer(self, head: Head, revision: int) -> bool:
        """The revisions of two lineages compare only once one has been restored into the other."""
        is_known = self.copy.head.lineage in (head.lineage, head.restored_lineage)
        return not is_known or self.copy.catalogue.revision > revision

    def apply(self, draft: Draft) -> None:
        if self._has_more_slot_rewards(draft.head):
            draft.head.slot_rewards = self.copy.head.slot_rewards
        if self._has_lost_wait(head := draft.head):
            own = self.copy.head
            head.wait, head.wait_raised_at = own.wait, own.wait_raised_at
            head.arrivals, head.closed_before_wait = own.arrivals, own.closed_before_wait
        if self._has_more_slot_views(draft.head):
            draft.head.slot_totals = self.copy.head.slot_totals
        draft.catalogue = self._joined(draft.catalogue)
        if self._is_newer(draft.head, draft.catalogue.revision):
            self._restore_arms(draft)
        draft.catalogue = self._with_costs(draft.head, draft.catalogue)

    def _restore_arms(self, draft: Draft) -> None:
        stored, head = draft.catalogue, draft.head
        own = self.copy.catalogue.with_features(stored.features, stored.item_features)
        if head.lineage == self.copy.head.lineage:
            draft.catalogue = own
            return
        # A new worker has founded the deployment with its own list, so only the calls are redone.
        head.restored_lineage = self.copy.head.lineage
        removed = set(np.setdiff1d(own.lists.last, own.sorted_keys).tolist())
        keys = stored.records["key"].tolist()
        arms = [arm for arm, key in zip(stored.arms, keys, strict=True) if key not in removed]
        added = np.flatnonzero(~np.isin(own.records["key"], [*own.lists.last, *stored.sorted_keys]))
        if arms := arms + [own.arms[place] for place in added.tolist()]:
            restored = stored.followed_by(arms, draft.now)
            for name, table in own.attributes.items():
                restored = restored.with_attribute(name, {own.arms[i]: table[i] for i in added})
            restored.revision, draft.catalogue = max(own.revision, restored.revision), restored


@dataclass(frozen=True)
class RestoreRetired(Edit):
    """Keeps a deleted segment's name taken, or an archived one's outcome. It has no figures."""

    copy: Replica
    key: int

    def is_made(self, replica: Replica) -> bool:
        return self.key in replica.deleted or self.key in replica.outcomes

    def apply(self, draft: Draft) -> None:
        key, outcome = self.key, self.copy.outcomes.get(self.key)
        if draft.was_deleted(key) or draft.is_archived(key):
            return
        if outcome is None:
            draft.delete(key, draft.now)
        else:
            rows.put(draft.store, OUTCOMES, f"{key:x}", outcome.encode())
            draft.delete_pages(key)
            draft.archived[key] = outcome


@dataclass(frozen=True)
class RestoreDeletion(Edit):
    """Deletes a segment again, unless it has begun afresh. `since` is what the deleted one had."""

    key: int
    since: int

    def segment_keys(self) -> list[int]:
        return [self.key]

    def is_made(self, replica: Replica) -> bool:
        return self.key in replica.deleted

    def apply(self, draft: Draft) -> None:
        stored = draft.description_or_new(self.key, "")
        if stored.since <= self.since and not draft.was_deleted(self.key):
            draft.delete(self.key, self.since + 1)  # An older copy then cannot bring it back.


@dataclass(frozen=True)
class RestoreSegment(Edit):
    """The store must have closed the decisions that the copy has, or it would count them again.

    The copy's figures replace the store's, but for the open decisions. They are added instead if
    the two can have nothing in common: they are of different lineages, neither has been restored
    from the other's, and no warm start is in both. A mark among the warm starts' keys records each
    lineage. `ids` and `keys` are those of the copy's arms, by ascending id.
    """

    copy: Replica
    key: int
    ids: NDArray[np.uint32]
    keys: NDArray[np.uint64]

    @property
    def size(self) -> int:
        return super().size + self.copy.segments[self.key].size

    def segment_keys(self) -> list[int]:
        return [self.key]

    def is_made(self, replica: Replica) -> bool:
        own, stats = self.copy.segments[self.key], replica.segments.get(self.key)
        return (
            stats is not None
            and (replica.head.lineage, stats.since) == (self.copy.head.lineage, own.since)
            and _later(stats.test, own.test) is stats.test
            and not _has_more(self.copy.layout, own.rows()[1], replica.layout, stats.rows()[1])
        )

    def apply(self, draft: Draft) -> None:
        key, own, layout = self.key, self.copy.segments[self.key], draft.layout
        stored = draft.description_or_new(key, own.name or "")
        if stored.since > own.since or draft.was_deleted(key) or draft.is_archived(key):
            return
        if stored.test and own.test and not _have_the_same_ids(stored.test, own.test):
            return
        mark, stores_mark = (f"(restored from {h.lineage:x})" for h in (self.copy.head, draft.head))
        is_related = not {mark, *own.warm_starts}.isdisjoint([stores_mark, *stored.warm_starts])
        if is_related and own.since > stored.since:  # The store has lost a deletion.
            draft.delete(key, own.since)
            stored = draft.description_or_new(key, own.name or "")
        (ids, figures), plan = self._figures(draft, own), _later(stored.test, own.test)
        if is_related and (stats := draft.stats(key)) is not None:
            before = stats.rows_at(ids, draft.now)
            if not _has_more(layout, figures, layout, before):
                if plan is not stored.test:
                    draft.described[key] = stored._replace(test=plan)
                return
            figures -= before
        elif (stats := draft.stats(key)) is not None:
            ready_to_add(layout, figures, stats.rows_at(ids, draft.now))
        marks = [*own.warm_starts, *stored.warm_starts, *[mark] * (mark != stores_mark)]
        draft.described[key] = Description.of(own)._replace(
            created_in=stored.created_in, warm_starts=(*dict.fromkeys(marks),), test=plan
        )
        figures[:, layout["open"]] = 0
        if layout.half_life:
            figures[:, layout["time"]] = draft.now
        segments = np.full(len(ids), key, np.uint64)
        draft.warm_starts.setdefault(key, []).append(Changes(segments, ids, figures))

    def _figures(self, draft: Draft, own: StoredStats) -> tuple[NDArray[np.uint32], Floats]:
        """Give the copy's rows as they would be now, under the ids that the store has."""
        ids, layout = own.rows()[0], draft.layout
        figures = layout.moved(own.rows_at(ids, draft.now), self.copy.layout)
        if not len(self.keys):  # Each segment has a catalogue of its own.
            return ids, figures
        places = self.ids.searchsorted(ids).clip(max=len(self.ids) - 1)
        records, is_kept = draft.catalogue.find(self.keys[places])
        is_kept &= (draft.head.lineage != self.copy.head.lineage) | (records["id"] == ids)
        is_total = ids == ALL_ARMS
        return (records["id"] * ~is_total)[is_kept | is_total], figures[is_kept | is_total]


def _has_more(layout: Layout, figures: Floats, other_layout: Layout, others: Floats) -> bool:
    """Tell whether the first rows have more decisions, or as many and more of their rewards."""
    (count, reward), (other_count, other_reward) = (
        np.abs(own[:, places.places(["count", "sum"])]).sum(axis=0).tolist()
        for places, own in ((layout, figures), (other_layout, others))
    )
    is_level = abs(count - other_count) < 0.5
    return bool(reward > other_reward * (1 + 1e-9) if is_level else count > other_count)


def _have_the_same_ids(first: TestPlan, second: TestPlan) -> bool:
    return first.first_key == second.first_key and all(map(str.__eq__, first.arms, second.arms))


def _later(stored: TestPlan | None, own: TestPlan | None) -> TestPlan | None:
    """Give the plan that was finished last, or else the one that has had more edits."""
    return max(
        filter(None, (stored, own)),
        key=lambda plan: (plan.shipped is not None, plan.counted_at, plan.edits),
        default=None,
    )
