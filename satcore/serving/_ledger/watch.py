"""The part of the ledger's third step that detects changes, and keeps the recent mean.

It runs inside the sync, on the stored figures, so all workers forget the same rewards. The totals
stay whole: what a rule is to forget is kept beside them.
"""

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.stats import StoredStats
from satcore._core.serving.watching import keep_recent, watch_arms
from satcore._core.statistics import LastChange
from satcore.bandits._scale import stated_scale
from satcore.serving._ledger import rows
from satcore.serving._ledger.accumulate import Floats
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.journal import Changes
from satcore.serving._ledger.rows import Records
from satcore.serving._settings import TEST_FIGURES, Settings

_EXPOSURE, _TESTED = TEST_FIGURES.index("exposure"), TEST_FIGURES.index("tested_count")


class Watcher:
    """`settings` are the syncing worker's own, whose rule detects changes."""

    def __init__(self, draft: Draft, settings: Settings) -> None:
        self._draft, self._settings, self._layout = draft, settings, draft.layout
        self._first = draft.layout.recent + (_EXPOSURE if settings.experiments else 0)

    def watch(self, closed: Records, exposures: Floats) -> list[Changes]:
        """Give what the observations add to the watch columns, and describe each change.

        An observation with an exposure of 0 counts only in the recent mean.
        """
        if not len(closed):
            return []
        order = np.lexsort((closed["time"], closed["segment"]))
        closed, exposures = closed.take(order), exposures[order]
        served, added = self._additions(closed, exposures)
        arms = np.where(exposures > 0, closed["arm"], ALL_ARMS).astype(np.uint32)
        keys, ids, changes = [], [], []
        for start, end in rows.runs(closed["segment"]):
            key, some = int(closed["segment"][start]), slice(start, end)
            own_ids, own_changes = self._watch_segment(key, arms[some], served[some], added[some])
            keys.append(key)
            ids.append(own_ids)
            changes.append(own_changes)
        laid_out = np.zeros((sum(map(len, ids)), self._layout.width))
        laid_out[:, self._layout.watch :] = np.concatenate(changes)
        changed = laid_out.any(axis=1)
        if self._layout.half_life:
            laid_out[:, self._layout.time] = self._draft.now
        segments = np.repeat(np.array(keys, np.uint64), list(map(len, ids)))
        return [Changes(segments[changed], np.concatenate(ids)[changed], laid_out[changed])]

    def _additions(self, closed: Records, exposures: Floats) -> tuple[Floats, Floats]:
        """Give what each observation adds to the recent mean, and to its arm's figures, by now.

        A correction changes a reward, but is no new view.
        """
        settings, now, rewards = self._settings, self._draft.now, closed["reward"]
        views, weights = (closed["corrects"] == 0).astype(np.float64), closed["weight"]
        if settings.half_life:
            ages = settings.window if settings.experiments else np.maximum(now - closed["time"], 0)
            kept = np.exp2(-ages / settings.half_life)
            views, weights = views * kept, weights * kept
        unseen = views * (0 if settings.experiments else 1 - exposures)
        served = np.column_stack([views, weights * rewards, weights * rewards**2, unseen])
        if settings.reward_cap is not None:
            rewards = rewards.clip(max=settings.reward_cap)
        added = np.zeros((len(closed), 4))
        added[:, 0], added[:, 1] = views * exposures, weights * rewards
        if settings.family == "revenue":
            added[:, 2], added[:, 3] = weights * (rewards > 0), weights * rewards**2
        return served, added

    def _watch_segment(
        self, key: int, arms: NDArray[np.uint32], served: Floats, added: Floats
    ) -> tuple[NDArray[np.uint32], Floats]:
        """Give the ids of the rows that may change, and the changes to their watch columns."""
        draft, settings, layout = self._draft, self._settings, self._layout
        description, stats = draft.description(key), draft.stats(key) or StoredStats(layout)
        assert description is not None
        ids = np.unique(np.append(arms, np.uint32(ALL_ARMS)))
        if not arms.all():
            arms, added = arms[arms != ALL_ARMS], added[arms != ALL_ARMS]
        threshold = settings.threshold_of(description.name, description.threshold)
        if settings.experiments and isinstance(threshold, float):
            threshold *= self._views_per_exposure(stats)
        rule = threshold, str(settings.family), stated_scale(settings.options)
        earlier = description.last_change or LastChange()

        def follow(ids: NDArray[np.uint32]) -> tuple[Floats, LastChange, bool]:
            figures = stats.rows_at(ids, draft.now)
            known, watched = np.zeros((len(ids), 4)), figures[:, layout.watch :].copy()
            width = 4 if settings.family == "revenue" else 2
            known[:, :width] = figures[:, self._first : self._first + width]
            keep_recent(watched[0], served)
            observed = ids[1:], ids[1:].searchsorted(arms), added
            found = watch_arms(known[1:], watched[1:], *observed, *rule, earlier, draft.now)
            return watched - figures[:, layout.watch :], *found

        changes, last, affects_all = follow(ids)
        if affects_all:  # which is rare, so the arms without an observation are read only now
            ids = np.union1d(ids, stats.rows()[0])
            changes, last, _ = follow(ids)
        if last != earlier:
            draft.described[key] = description._replace(last_change=last)
            draft.head.changes += round(last.number - earlier.number)
        return ids, changes

    def _views_per_exposure(self, stats: StoredStats) -> float:
        """Give the factor by which a test's rule scales its exposures."""
        figures = stats.rows(1)[1][:, 1:].sum(axis=0)
        return float(figures[_TESTED] / figures[_EXPOSURE]) if figures[_EXPOSURE] > 0 else 1.0
