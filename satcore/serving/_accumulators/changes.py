"""Detects changes in the arms' means, and keeps each segment's recent mean.

It runs inside the sync, on the stored figures, so all workers forget the same rewards. The totals
stay whole: what a rule is to forget is kept beside them.
"""

import math
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.stats import StoredStats
from satcore._core.serving.watching import keep_recent, watch_arms
from satcore._core.statistics import LastChange
from satcore._stats.families import Floats
from satcore._stats.scale import stated_scale
from satcore.bandits._thresholds import Threshold
from satcore.serving._accumulators.comparison import TESTED
from satcore.serving._columns import DETECTOR, Columns
from satcore.serving._earnings import values_in
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.journal import Changes
from satcore.serving._ledger.rows import Records, grouped
from satcore.serving._ledger.scheme import Accumulator, Observed
from satcore.serving._settings import Settings
from satcore.serving._switching import give_way

_NO_CHANGE = LastChange()
_MOST_DRIFT = math.log(1.25)  # of the values' level, beyond which the recent mean starts anew


class RecentBatches(NamedTuple):
    """What the detector's columns hold in the row of a segment's totals: its latest decisions.

    They are in two batches. What is *unseen* is the part of a count that lower slots have hidden.
    With values, each reward is multiplied by its arm's value at the time, and `levels` is the count
    times the values' level, so that it decays as the count does.
    """

    newest_count: float = 0
    newest_sum: float = 0
    newest_squares: float = 0
    earlier_count: float = 0
    earlier_sum: float = 0
    earlier_squares: float = 0
    newest_unseen: float = 0
    earlier_unseen: float = 0
    levels: float = 0

    @classmethod
    def of(cls, watched: Floats, level: float) -> Self:
        """Read the detector's columns, given the values' present level, which is 0 without any.

        The batches are empty if that level has jumped, since their sums are then in another unit.
        """
        found = cls._make(watched[: len(cls._fields)].tolist())
        is_stale = abs(found.levels - level * found.decisions) > _MOST_DRIFT * found.decisions
        return cls() if is_stale else found

    @property
    def decisions(self) -> float:
        return self.newest_count + self.earlier_count

    @property
    def sums(self) -> Floats:
        """The count, the sum and the squares of both batches."""
        return np.add(self[:3], self[3:6], dtype=np.float64)


class _Additions(NamedTuple):
    """Observations, in the order of their segments and times.

    Attributes:
        cells: For each, its segment's place among the segments, above the 32 bits of its arm's id.
        served: What it adds to the recent mean.
        added: What it adds to its arm's figures.
    """

    cells: NDArray[np.int64]
    served: Floats
    added: Floats


class ChangeDetector(Accumulator):
    """`settings` are the syncing worker's own, whose rule detects changes.

    A contextual model has a detector of its own, and reports its changes. This one then only keeps
    the arms' means in a status up to date.
    """

    columns = Columns(fading=DETECTOR)

    def __init__(self, settings: Settings) -> None:
        self._settings, self._learned = settings, settings.learned_columns

    def add(self, draft: Draft, observed: Observed) -> None:
        """Add to the detector's columns, and describe each change.

        An observation with an exposure of 0 counts only in the recent mean.
        """
        closed, layout = observed.closed, draft.layout
        if not len(closed):
            return
        order = np.lexsort((closed["time"], closed["segment"]))
        closed, exposures = closed.take(order), observed.exposures[order]
        keys, segments = grouped(closed["segment"])
        stats = {key: draft.stats(key) or layout.new_stats() for key in keys.tolist()}
        arms = np.where(exposures > 0, closed["arm"], ALL_ARMS)
        added = self._additions(draft, closed, observed.seen[order], exposures)
        news = _Additions(segments << 32 | arms, *added)
        cells = np.union1d(news.cells, np.arange(len(keys)) << 32)
        changes, found = self._follow(draft, stats, cells, news)
        if everyone := [i for i, (_, affects_all) in enumerate(found) if affects_all]:
            # That is rare, so the arms without an observation are read only now.
            others = [i << 32 | stats[int(keys[i])].rows()[0].astype(np.int64) for i in everyone]
            cells = np.union1d(cells, np.concatenate(others))
            changes, found = self._follow(draft, stats, cells, news)
        for (key, own), (last, _) in zip(stats.items(), found, strict=True):
            if last != (earlier := own.last_change or _NO_CHANGE) and not self._settings.has_models:
                description = draft.description(key)
                assert description is not None
                draft.described[key] = description._replace(last_change=last)
                draft.head.changes += round(last.number - earlier.number)
        changed = changes.any(axis=1)
        cells, laid_out = cells[changed], layout.rows(int(changed.sum()), {}, draft.now)
        laid_out[:, layout.span("forgotten", "watch")] = changes[changed]
        observed.add(Changes(keys[cells >> 32], cells.astype(np.uint32), laid_out))

    def _additions(
        self, draft: Draft, closed: Records, seen: Floats, exposures: Floats
    ) -> tuple[Floats, Floats]:
        """Give what each observation adds to the recent mean, and to its arm's figures, by now.

        A correction changes a reward, but is no new view.
        """
        settings, rewards = self._settings, closed["reward"]
        views, weights = (closed["corrects"] == 0).astype(np.float64), closed["weight"]
        if settings.half_life:
            kept = np.exp2(-self._ages(draft.now, closed) / settings.half_life)
            views, weights = views * kept, weights * kept
        unseen = views * (1 - seen)
        served = np.column_stack([views, weights * rewards, weights * rewards**2, unseen])
        if draft.settings.has_values:  # A removed arm has no value, so its decisions are left out.
            values = values_in(draft.catalogue).of(closed["arm"])
            served[:, 1:3] *= np.column_stack([values, values**2])
            served[np.isnan(values)] = 0
        if settings.reward_cap is not None:
            rewards = rewards.clip(max=settings.reward_cap)
        added = [
            views * exposures,
            weights * rewards,
            weights * (rewards > 0),
            weights * rewards**2,
        ]
        return served, np.column_stack(added) * self._is_kept

    @property
    def _is_kept(self) -> NDArray[np.bool_]:
        """Tell which of the count, the sum, the sales and the squares the family has."""
        return np.arange(4) < len(self._settings.family.columns)

    def _ages(self, now: int, closed: Records) -> Floats:
        """Give the time for which each observation's figures have decayed."""
        return np.asarray(np.maximum(now - closed["time"], 0), np.float64)

    def _follow(
        self,
        draft: Draft,
        stats: dict[int, StoredStats],
        cells: NDArray[np.int64],
        news: _Additions,
    ) -> tuple[Floats, list[tuple[LastChange, bool]]]:
        """Give the changes to those cells' columns, and what each segment's detector has found.

        The arrays are made for all the segments at once, since a sync may have hundreds.
        """
        settings, layout, now, ids = (
            self._settings,
            draft.layout,
            draft.now,
            cells.astype(np.uint32),
        )
        spans = _spans(cells, len(stats))  # each begins with its segment's totals
        parts = [own.rows_at(ids[s], now) for own, s in zip(stats.values(), spans, strict=True)]
        figures, known = np.concatenate(parts), np.zeros((len(cells), 4))
        learned = layout.places(self._learned[: len(settings.family.columns)], recent=True)
        known[:, self._is_kept] = figures[:, learned]
        before = figures[:, layout.span("forgotten", "watch")]
        watched = before.copy()

        has_arm = news.cells.astype(np.uint32) != ALL_ARMS
        of_arms, added = news.cells[has_arm], news.added[has_arm]
        places = cells.searchsorted(of_arms) - cells.searchsorted(of_arms >> 32 << 32) - 1
        model, found = (str(settings.family.name), stated_scale(settings.options)), []
        lower_is_better = settings.reward.lower_is_better
        level = values_in(draft.catalogue).level if draft.settings.has_values else 0.0
        observations = _spans(news.cells, len(stats)), _spans(of_arms, len(stats))
        for (key, own), span, every, some in zip(stats.items(), spans, *observations, strict=True):
            give_way()
            _add_to_recent(watched[span.start], news.served[every], level)
            arms = slice(span.start + 1, span.stop)
            figures_and_news = known[arms], watched[arms], ids[arms], places[some], added[some]
            rule, earlier = (
                (self._threshold(draft, key, own), *model),
                own.last_change or _NO_CHANGE,
            )
            found.append(watch_arms(*figures_and_news, *rule, earlier, now, lower_is_better))
        return watched - before, found

    def _threshold(self, draft: Draft, key: int, stats: StoredStats) -> Threshold | None:
        if self._settings.has_values:  # The threshold is then no mean reward.
            return None
        described = draft.described.get(key, stats)
        return self._settings.threshold_of(described.name, described.threshold)


class TestChangeDetector(ChangeDetector):
    """The same over the figures that a test's rule learns from, in which a view is an exposure."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._learned = settings, TESTED

    def _ages(self, now: int, closed: Records) -> Floats:
        return np.full(len(closed), float(self._settings.window))

    def _threshold(self, draft: Draft, key: int, stats: StoredStats) -> Threshold | None:
        """A fixed threshold is for a view, and the rule scales the exposures to the views."""
        if not isinstance(threshold := super()._threshold(draft, key, stats), float):
            return threshold
        columns = draft.layout.places(["tested_count", "exposure"])
        views, exposure = stats.rows(1)[1][:, columns].sum(axis=0).tolist()
        return float(threshold * views / exposure) if exposure > 0 else threshold


def _add_to_recent(watched: Floats, served: Floats, level: float) -> None:
    """Add observations to a segment's recent batches, and note the level of their values."""
    place = RecentBatches._fields.index("levels")
    if not (level or watched[place]):
        keep_recent(watched, served)
        return
    watched[: place + 1] = RecentBatches.of(watched, level)
    keep_recent(watched, served)
    watched[place] = level * RecentBatches(*watched[:place]).decisions


def _spans(cells: NDArray[np.int64], segments: int) -> list[slice]:
    """Give each segment's stretch of some cells, which are in the order of their segments."""
    ends = (cells >> 32).searchsorted(np.arange(segments + 1))
    return [slice(*span) for span in pairwise(ends.tolist())]
