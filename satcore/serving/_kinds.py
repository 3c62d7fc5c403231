"""The kinds of deployment. Each is a way to its segments, and a list of accumulators."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from satcore.serving._accumulators import archive
from satcore.serving._accumulators.changes import ChangeDetector, TestChangeDetector
from satcore.serving._accumulators.comparison import Comparisons
from satcore.serving._accumulators.history import Histories
from satcore.serving._accumulators.slots import SlotWeights
from satcore.serving._accumulators.totals import ArmTotals
from satcore.serving._ledger import rows
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.rows import DELETED, Records
from satcore.serving._ledger.scheme import Accumulator, Scheme, Segments
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import NEVER


def scheme_of(settings: Settings, *learners: Accumulator) -> Scheme:
    """Give a deployment's scheme. `learners` need a worker's policy, so a reader has none."""
    totals, detects = ArmTotals(settings), settings.detects_changes
    if settings.kind == "tests":
        detector: list[Accumulator] = [TestChangeDetector(settings)] if detects else []
        counting = totals, Comparisons(settings), *detector, Histories()
        return Scheme(OwnCatalogues(), (*counting, *learners, archive.Archive()))
    detector = [ChangeDetector(settings)] if detects else []
    counting = SlotWeights(settings), totals, *detector, Histories()
    return Scheme(SharedCatalogue(), (*counting, *learners))


class SharedCatalogue(Segments):
    """A Recommender's segments, which share its catalogue, and begin with their first decision."""

    expiring_tables = (DELETED,)

    def arm_ids(self, draft: Draft, decision_ids: Records) -> NDArray[np.uint32]:
        return draft.catalogue.ids_of(decision_ids)

    def admit(
        self, draft: Draft, decisions: Records, names: Mapping[int, str]
    ) -> NDArray[np.bool_]:
        """A decision from before its segment was deleted neither counts nor brings it back."""
        keys = np.unique(decisions["segment"]).tolist()
        draft.fetch_deletions(keys)
        counts = np.ones(len(decisions), bool)
        for key in keys:
            stats = draft.stats(key)
            if stats is not None and stats.name is not None and stats.since == NEVER:
                continue
            description = draft.description_or_new(key, names[key])
            if description.since != NEVER:
                own = decisions["segment"] == key
                worker, number = draft.made_before.get(key, (0, 0))
                earlier = (decisions["worker"] == worker) & (decisions["number"] < number)
                counts[own & (earlier | (decisions["time"] < description.since))] = False
                if not counts[own].any():
                    continue
            if description != draft.description(key):
                draft.described[key] = description
        return counts

    def has_counted(self, draft: Draft, decision_ids: Records) -> NDArray[np.bool_]:
        deleted_at = draft.created_and_deleted(decision_ids["segment"])[1]
        return np.asarray(decision_ids["time"] > deleted_at)


class OwnCatalogues(Segments):
    """Tests. Each begins with `open`, and counts only the decisions among its own arms.

    A deleted one is remembered for good, or the `open` before each view would start it again.
    """

    def arm_ids(self, draft: Draft, decision_ids: Records) -> NDArray[np.uint32]:
        order = decision_ids["segment"].argsort()
        keys, arms = decision_ids["segment"][order], decision_ids["arm"][order].tolist()
        found: list[int] = []
        for start, end in rows.runs(keys):
            plan = draft.plan(int(keys[start]))
            found += [ALL_ARMS] * (end - start) if plan is None else plan.ids_of(arms[start:end])
        ids = np.empty(len(found), np.uint32)
        ids[order] = found
        return ids

    def admit(
        self, draft: Draft, decisions: Records, names: Mapping[int, str]
    ) -> NDArray[np.bool_]:
        return self.has_counted(draft, decisions)

    def has_counted(self, draft: Draft, decision_ids: Records) -> NDArray[np.bool_]:
        for key in set(decision_ids["segment"].tolist()):
            archive.restore(draft, key)
        deleted_at = draft.created_and_deleted(decision_ids["segment"])[1]
        is_own = self.arm_ids(draft, decision_ids) != ALL_ARMS
        return np.asarray(is_own & (decision_ids["time"] >= deleted_at))
