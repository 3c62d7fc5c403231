"""Puts back what a store has lost, from the copy of the statistics that a worker still has.

Each segment is restored by itself, and only if the copy has more of it than the store. So any
number of workers may do this, in any order, and nothing is counted twice.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.stats import StoredStats
from satcore._stats.families import Floats
from satcore.serving._ledger import rows
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.edits import Edit
from satcore.serving._ledger.journal import Changes, Description
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rows import OUTCOMES


def edits_from(copy: Replica) -> list[Edit]:
    """List the edits that restore a replica, which nothing may change any more."""
    gone = (RestoreRetired(copy, key) for key in (*copy.deleted, *copy.outcomes))
    arms = np.sort(copy.catalogue.records, order="id")
    ids, keys = arms["id"].copy(), arms["key"].copy()
    segments = (RestoreSegment(copy, key, ids, keys) for key in copy.segments)
    return [RestoreCatalogue(copy), *gone, *segments]


@dataclass(frozen=True)
class RestoreCatalogue(Edit):
    """It restores the slots' rewards too."""

    copy: Replica

    def apply(self, draft: Draft) -> None:
        own, stored, head = self.copy.catalogue, draft.catalogue, draft.head
        if np.sum(self.copy.head.slot_rewards) > np.sum(head.slot_rewards):
            head.slot_rewards = self.copy.head.slot_rewards
        if own.revision <= stored.revision:
            return
        if head.lineage == self.copy.head.lineage:
            draft.catalogue = own
            return
        # A new worker has founded the deployment with its own list, so only the calls are redone.
        removed = set(np.setdiff1d(own.lists.last, own.sorted_keys).tolist())
        keys = stored.records["key"].tolist()
        arms = [arm for arm, key in zip(stored.arms, keys, strict=True) if key not in removed]
        added = np.flatnonzero(~np.isin(own.records["key"], [*own.lists.last, *stored.sorted_keys]))
        if arms := arms + [own.arms[place] for place in added.tolist()]:
            restored = stored.followed_by(arms, draft.now)
            for name, table in own.attributes.items():
                restored = restored.with_attribute(name, {own.arms[i]: table[i] for i in added})
            restored.revision, draft.catalogue = own.revision, restored


@dataclass(frozen=True)
class RestoreRetired(Edit):
    """Keeps a deleted segment's name taken, or an archived one's outcome. It has no figures."""

    copy: Replica
    key: int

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
class RestoreSegment(Edit):
    """The store must have closed the decisions that the copy has, or it would count them again.

    The store's open decisions stay as they are. If the deployment was founded anew, it has none of
    the copy's figures, so the first copy is added to its own. `ids` and `keys` are those of the
    copy's arms, by ascending id.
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

    def apply(self, draft: Draft) -> None:
        key, own, layout = self.key, self.copy.segments[self.key], draft.layout
        stats, stored = draft.stats(key), draft.description_or_new(key, own.name or "")
        if stored.since > own.since or draft.was_deleted(key) or draft.is_archived(key):
            return
        if stored.test and own.test and stored.test.first_key != own.test.first_key:
            return
        mark, is_anew = f"(restored from {self.copy.head.lineage:x})", self._is_anew(draft)
        ids, figures = self._figures(draft, own)
        if stats is not None and not (is_anew and mark not in stored.warm_starts):
            figures -= stats.rows_at(ids, draft.now)
            has_ended = own.test and own.test.shipped is not None
            lacks_end = has_ended and not (stored.test and stored.test.shipped is not None)
            if figures[:, layout["count"]].sum() < 0.5:
                if lacks_end and stored.test and own.test and stored.test.arms == own.test.arms:
                    draft.described[key] = stored._replace(test=own.test)
                return
        marks = dict.fromkeys([*own.warm_starts, *stored.warm_starts, *[mark] * is_anew])
        described = Description.of(own)._replace(
            created_in=stored.created_in, warm_starts=(*marks,)
        )
        if stored.test and (stored.test.shipped is not None or _has_more_arms(stored, own)):
            described = described._replace(test=stored.test)
        draft.described[key] = described
        figures[:, layout["open"]] = 0
        if layout.half_life:
            figures[:, layout["time"]] = draft.now
        segments = np.full(len(ids), key, np.uint64)
        draft.warm_starts.setdefault(key, []).append(Changes(segments, ids, figures))

    def _is_anew(self, draft: Draft) -> bool:
        return draft.head.lineage != self.copy.head.lineage

    def _figures(self, draft: Draft, own: StoredStats) -> tuple[NDArray[np.uint32], Floats]:
        """Give the copy's rows as they would be now, under the ids that the store has."""
        ids, layout = own.rows()[0], draft.layout
        figures = layout.moved(own.rows_at(ids, draft.now), self.copy.layout)
        if not len(self.keys):  # Each segment has a catalogue of its own.
            return ids, figures
        places = self.ids.searchsorted(ids).clip(max=len(self.ids) - 1)
        records, is_kept = draft.catalogue.find(self.keys[places])
        is_kept &= self._is_anew(draft) | (records["id"] == ids)
        is_total = ids == ALL_ARMS
        return (records["id"] * ~is_total)[is_kept | is_total], figures[is_kept | is_total]


def _has_more_arms(stored: Description, own: StoredStats) -> bool:
    return bool(stored.test and own.test and len(stored.test.arms) > len(own.test.arms))
