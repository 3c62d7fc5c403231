"""Takes back what was made of misses whose rewards had yet to be loaded.

Decisions close too early until a load shows that the wait must grow. Closing then pauses, and the
corrections that come meanwhile lead to the segments that were misled.
"""

import math

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual import forgetting
from satcore._stats.families import Floats
from satcore.serving._accumulators.models import Models
from satcore.serving._columns import Layout
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.journal import Changes
from satcore.serving._ledger.scheme import Accumulator, Observed
from satcore.serving._settings import Settings
from satcore.serving._switching import giving_way

_MISLED = 0.4  # the share of all rewards that must lack their contexts, for models to start anew
_VIEWS_KEPT = 100  # for each tried arm, by a model that does


class FalseMisses(Accumulator):
    """It runs after the detector and the comparisons, and resets their columns."""

    def __init__(self, settings: Settings) -> None:
        self._detects, self._is_test = settings.detects_changes, settings.kind == "tests"

    def add(self, draft: Draft, observed: Observed) -> None:
        """Restart a misled segment's watches and recent mean, and undo a change among its misses.

        The store does not know what each change has forgotten, so the arms get their whole past
        back. The detector finds a true change among the earlier ones anew.
        """
        late, layout = observed.late, draft.layout
        if not _is_paused(draft):
            return
        for key in giving_way(np.unique(late["segment"]).tolist()):
            if (description := draft.description(key)) is None:
                continue
            ids, before = _present_rows(draft, observed.changes, key)
            after, change = before.copy(), description.last_change
            if self._is_test:
                _reset_levels(layout, after)
            if self._detects:
                after[:, layout.span("watch")] = 0
                after[ids == ALL_ARMS, layout.span("forgotten")] = 0  # the recent batches
                first_miss = int(late["time"][late["segment"] == key].min()) + draft.settings.window
                # A test has forgotten exposures, which mean nothing once the levels are reset.
                if change is not None and (self._is_test or change.at >= first_miss):
                    after[:, layout.span("forgotten")] = 0
                    draft.described[key] = description._replace(last_change=None)
            changed = (after != before).any(axis=1)
            added = (after - before)[changed]
            if layout.half_life:
                added[:, layout["time"]] = draft.now
            observed.add(Changes(np.full(len(added), key, np.uint64), ids[changed], added))


def doubt_misled_models(draft: Draft, models: Models, changes: Floats) -> None:
    """Count the corrections that lack their contexts, and weigh the models down if they were many.

    Such a model is sure that contexts do not matter, and would not try an arm again where it is
    good. That is done once closing goes on, so that it has the levels of all the loads until then.
    A model that has most of its weight from a warm start keeps it.
    """
    head = draft.head
    if _is_paused(draft):
        head.without_contexts += float(np.nansum(np.abs(changes)))
        return
    misled, head.without_contexts = head.without_contexts, 0.0
    if misled <= _MISLED * (head.gains + head.losses):
        return
    for key in giving_way(list(models.segments)):
        counts, stats = models.segments[key].model.arm_counts(), draft.stats(key)
        tried, served = np.flatnonzero(counts), stats.total(draft.layout["count"]) if stats else 0
        if (kept := _VIEWS_KEPT * len(tried)) < (views := float(counts.sum())) <= 2 * served:
            segment = models.to_change(key, tried)
            forgetting.decay(segment.model, kept / views)
            segment.half_lives += math.log2(views / kept)


def _is_paused(draft: Draft) -> bool:
    """Tell whether no decision has come due since the wait grew."""
    head, now = draft.head, draft.now
    return bool(head.wait) and (
        now == head.wait_raised_at or now - head.wait <= head.closed_before_wait
    )


def _present_rows(draft: Draft, changes: Changes, key: int) -> tuple[NDArray[np.uint32], Floats]:
    """Give a segment's ids and rows as they are now, with the transaction's changes so far."""
    stats, is_own = draft.stats(key) or draft.layout.new_stats(), changes.segments == key
    ids = np.union1d(stats.rows()[0], changes.ids[is_own]).astype(np.uint32)
    figures, added = stats.rows_at(ids, draft.now), changes.figures[is_own]
    draft.layout.decay_to(added, draft.now)
    figures[ids.searchsorted(changes.ids[is_own])] += added
    return ids, figures


def _reset_levels(layout: Layout, figures: Floats) -> None:
    """Give a test's views a level of 1, since the misses passed for a time when all rates fell."""
    figures[:, layout.span("later_visits")] = 0
    for recent in (False, True):
        names = "exposure", "tested_count", "recent_successes", "expected_successes"
        exposure, views, *levels = layout.places(names, recent=recent)
        figures[:, exposure], figures[:, levels] = figures[:, views], 0
