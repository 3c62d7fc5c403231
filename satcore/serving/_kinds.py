"""The kinds of deployment. Each is a way to its segments, and a list of accumulators."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.plan import BUCKET_SHIFT, BUCKETS, MOST_VISITS, TAG_BITS
from satcore.bandits._limits import metrics_of
from satcore.serving._accumulators import archive
from satcore.serving._accumulators.changes import ChangeDetector, TestChangeDetector
from satcore.serving._accumulators.comparison import Comparisons
from satcore.serving._accumulators.false_misses import FalseMisses
from satcore.serving._accumulators.history import Histories
from satcore.serving._accumulators.metrics import MetricTotals
from satcore.serving._accumulators.model_repair import ModelRepair
from satcore.serving._accumulators.residuals import RewardResiduals
from satcore.serving._accumulators.slots import SlotWeights
from satcore.serving._accumulators.totals import ArmTotals
from satcore.serving._accumulators.users import UserBuckets
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.rows import DELETED, Records, grouped
from satcore.serving._ledger.scheme import Accumulator, Scheme, Segments
from satcore.serving._ledger.windows import NO_SEGMENT
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import NEVER

# When a segment was deleted, and by which worker before which of its decisions.
_DELETION = np.dtype([("time", "<i8"), ("worker", "<u8"), ("number", "<i8")])


def scheme_of(settings: Settings, *learners: Accumulator) -> Scheme:
    """Give a deployment's scheme. `learners` need a worker's policy, so a reader has none."""
    totals, detects = ArmTotals(settings), settings.detects_changes
    metrics = [MetricTotals(settings)] if metrics_of(settings.options) else []
    if settings.kind == "tests":
        detector: list[Accumulator] = [TestChangeDetector(settings)] if detects else []
        counting = totals, Comparisons(settings), UserBuckets(settings), *detector
        later = FalseMisses(settings), Histories(), *metrics, *learners, archive.Archive()
        return Scheme(OwnCatalogues(), (*counting, *later))
    detector = [ChangeDetector(settings), FalseMisses(settings)] if detects else []
    residuals = [RewardResiduals(settings)] if settings.checks_scale else []
    counting = SlotWeights(settings), totals, *detector, *residuals, Histories()
    repair = [ModelRepair()] if settings.kind == "contextual" else []
    return Scheme(SharedCatalogue(), (*counting, *metrics, *learners, *repair))


class SharedCatalogue(Segments):
    """A Recommender's segments, which share its catalogue, and begin with their first decision."""

    expiring_tables = (DELETED,)

    def locate(self, draft: Draft, decision_ids: Records, opened: Records) -> None:
        opened["arm"] = draft.catalogue.ids_of(decision_ids)

    def admit(
        self, draft: Draft, decisions: Records, names: Mapping[int, str]
    ) -> NDArray[np.bool_]:
        """A decision from before its segment was deleted neither counts nor brings it back."""
        distinct, places = grouped(decisions["segment"])
        draft.fetch_deletions(keys := distinct.tolist())
        ready = {}  # the descriptions of the segments that are new, nameless or were once deleted
        for place, key in enumerate(keys):
            stats = draft.stats(key)
            if stats is None or stats.name is None or stats.since != NEVER:
                ready[place] = draft.description_or_new(key, names[key])
        counts = np.ones(len(decisions), bool)
        if not ready:
            return counts
        deletions = np.full(len(keys), np.array((NEVER, 0, 0), _DELETION))
        for place, description in ready.items():
            deletions[place] = description.since, *draft.made_before.get(keys[place], (0, 0))
        own = deletions[places]
        counts &= (decisions["worker"] != own["worker"]) | (decisions["number"] >= own["number"])
        counts &= decisions["time"] >= own["time"]
        for place in ready.keys() & np.unique(places[counts]).tolist():
            if ready[place] != draft.description(keys[place]):
                draft.described[keys[place]] = ready[place]
        return counts

    def has_counted(self, draft: Draft, decision_ids: Records) -> NDArray[np.bool_]:
        deleted_at = draft.created_and_deleted(decision_ids["segment"])[1]
        return np.asarray(decision_ids["time"] > deleted_at)


class OwnCatalogues(Segments):
    """Tests. Each begins with `open`, and counts only the decisions among its own arms.

    A deleted one is remembered for good, or the `open` before each view would start it again.
    """

    def locate(self, draft: Draft, decision_ids: Records, opened: Records) -> None:
        ids, offsets = _arms_and_offsets(draft, decision_ids)
        opened["bucket"], opened["visits"] = (
            offsets >> BUCKET_SHIFT,
            offsets >> TAG_BITS & MOST_VISITS,
        )
        opened["arm"] = ids * (opened["bucket"] <= BUCKETS)
        opened["shares"] = decision_ids["revision"]
        opened["segment"][opened["arm"] == ALL_ARMS] = NO_SEGMENT

    def admit(
        self, draft: Draft, decisions: Records, names: Mapping[int, str]
    ) -> NDArray[np.bool_]:
        return self.has_counted(draft, decisions)

    def has_counted(self, draft: Draft, decision_ids: Records) -> NDArray[np.bool_]:
        for key in set(decision_ids["segment"].tolist()):
            archive.restore(draft, key)
        return np.ones(len(decision_ids), bool)  # A test's id is never used again.


def _arms_and_offsets(
    draft: Draft, decision_ids: Records
) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Read each ticket's offset, which plan.py explains, and find the id of its arm."""
    keys, places = grouped(decision_ids["segment"])
    plans = list(map(draft.plan, keys.tolist()))
    ranges = [(plan.first_key, plan.first_added) if plan else (0, 0) for plan in plans]
    first_keys, sizes = np.array(ranges, np.uint64).reshape(-1, 2)[places].T
    offsets = decision_ids["arm"] - first_keys  # which wraps round for a key that is too low
    tags = offsets & (1 << TAG_BITS) - 1
    ids = np.where(tags < sizes, tags + 1, ALL_ARMS)
    added = {
        (place, tag): id
        for place, plan in enumerate(plans)
        if plan is not None and plan.added
        for id, tag in enumerate(plan.tags, 1)
    }
    if added:
        others = np.flatnonzero(tags >= sizes)
        pairs = zip(places[others].tolist(), tags[others].tolist(), strict=True)
        ids[others] = [added.get(pair, ALL_ARMS) for pair in pairs]
    return ids, offsets
