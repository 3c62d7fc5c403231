"""The part of the ledger's third step that detects changes, and keeps the recent mean.

It runs inside the sync, on the stored figures, so all workers forget the same rewards. The totals
stay whole: what a rule is to forget is kept beside them.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.stats import StoredStats
from satcore._core.serving.watching import keep_recent, watch_arms
from satcore._core.statistics import LastChange
from satcore.bandits._scale import stated_scale
from satcore.bandits._thresholds import Threshold
from satcore.serving._ledger.accumulate import Floats
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.journal import Changes
from satcore.serving._ledger.rows import Records
from satcore.serving._settings import TEST_FIGURES, Settings

_EXPOSURE, _TESTED = TEST_FIGURES.index("exposure"), TEST_FIGURES.index("tested_count")
_NO_CHANGE = LastChange()


class _Observed(NamedTuple):
    """Observations, in the order of their segments and times.

    Attributes:
        cells: For each, its segment's place among the segments, above the 32 bits of its arm's id.
        served: What it adds to the recent mean.
        added: What it adds to its arm's figures.
    """

    cells: NDArray[np.int64]
    served: Floats
    added: Floats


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
        draft, layout = self._draft, self._layout
        keys, segments = np.unique(closed["segment"], return_inverse=True)
        stats = [draft.stats(key) or StoredStats(layout) for key in keys.tolist()]
        arms = np.where(exposures > 0, closed["arm"], ALL_ARMS)
        observed = _Observed(segments << 32 | arms, *self._additions(closed, exposures))
        cells = np.union1d(observed.cells, np.arange(len(keys)) << 32)
        changes, found = self._follow(keys.tolist(), stats, cells, observed)
        if everyone := [i for i, (_, affects_all) in enumerate(found) if affects_all]:
            # That is rare, so the arms without an observation are read only now.
            others = [i << 32 | stats[i].rows()[0].astype(np.int64) for i in everyone]
            cells = np.union1d(cells, np.concatenate(others))
            changes, found = self._follow(keys.tolist(), stats, cells, observed)
        for key, own, (last, _) in zip(keys.tolist(), stats, found, strict=True):
            if last != (earlier := own.last_change or _NO_CHANGE):
                description = draft.description(key)
                assert description is not None
                draft.described[key] = description._replace(last_change=last)
                draft.head.changes += round(last.number - earlier.number)
        changed = changes.any(axis=1)
        laid_out = np.zeros((np.count_nonzero(changed), layout.width))
        laid_out[:, layout.watch :] = changes[changed]
        if layout.half_life:
            laid_out[:, layout.time] = draft.now
        return [Changes(keys[cells[changed] >> 32], cells[changed].astype(np.uint32), laid_out)]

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

    def _follow(
        self, keys: list[int], stats: list[StoredStats], cells: NDArray[np.int64], seen: _Observed
    ) -> tuple[Floats, list[tuple[LastChange, bool]]]:
        """Give the changes to those cells' watch columns, and what each segment's detector found.

        The arrays are made for all the segments at once, since a sync may have hundreds.
        """
        settings, now, ids = self._settings, self._draft.now, cells.astype(np.uint32)
        spans = _spans(cells, len(keys))  # each begins with its segment's totals
        parts = [own.rows_at(ids[span], now) for own, span in zip(stats, spans, strict=True)]
        figures = np.concatenate(parts)
        known, watched = np.zeros((len(cells), 4)), figures[:, self._layout.watch :].copy()
        width = 4 if settings.family == "revenue" else 2
        known[:, :width] = figures[:, self._first : self._first + width]

        has_arm = seen.cells.astype(np.uint32) != ALL_ARMS
        of_arms, added = seen.cells[has_arm], seen.added[has_arm]
        places = cells.searchsorted(of_arms) - cells.searchsorted(of_arms >> 32 << 32) - 1
        model, found = (str(settings.family), stated_scale(settings.options)), []
        observations = _spans(seen.cells, len(keys)), _spans(of_arms, len(keys))
        for key, own, span, every, some in zip(keys, stats, spans, *observations, strict=True):
            keep_recent(watched[span.start], seen.served[every])
            arms = slice(span.start + 1, span.stop)
            figures_and_news = known[arms], watched[arms], ids[arms], places[some], added[some]
            rule, earlier = (self._threshold(key, own), *model), own.last_change or _NO_CHANGE
            found.append(watch_arms(*figures_and_news, *rule, earlier, now))
        return watched - figures[:, self._layout.watch :], found

    def _threshold(self, key: int, stats: StoredStats) -> Threshold | None:
        described = self._draft.described.get(key, stats)
        threshold = self._settings.threshold_of(described.name, described.threshold)
        if self._settings.experiments and isinstance(threshold, float):
            return threshold * self._views_per_exposure(stats)
        return threshold

    def _views_per_exposure(self, stats: StoredStats) -> float:
        """Give the factor by which a test's rule scales its exposures."""
        figures = stats.rows(1)[1][:, 1:].sum(axis=0)
        return float(figures[_TESTED] / figures[_EXPOSURE]) if figures[_EXPOSURE] > 0 else 1.0


def _spans(cells: NDArray[np.int64], segments: int) -> list[slice]:
    """Give each segment's stretch of some cells, which are in the order of their segments."""
    ends = (cells >> 32).searchsorted(np.arange(segments + 1))
    return [slice(*span) for span in pairwise(ends.tolist())]
