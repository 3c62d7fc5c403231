"""Keeps the figures that compare a test's arms. _core/serving/comparison.pyx explains them."""

import numpy as np

from satcore._core.serving.comparison import COMPARISON_FIGURES, compare
from satcore._core.serving.queue import NOT_DRAWN
from satcore.serving._accumulators.shares import DrawnShares
from satcore.serving._columns import Columns
from satcore.serving._ledger import rows
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.journal import Changes
from satcore.serving._ledger.scheme import Accumulator, Observed
from satcore.serving._settings import Settings

# What a test's rule learns from, in place of the count, the sum and the amounts.
TESTED = "exposure", "tested_sum", "tested_nonzero", "tested_squares"


class Comparisons(Accumulator):
    """It also sets each observation's exposure, which is 0 if its test had ended."""

    columns = Columns(COMPARISON_FIGURES)

    def __init__(self, settings: Settings) -> None:
        self._cap = np.inf if settings.reward_cap is None else settings.reward_cap
        self._has_amounts = settings.family.has_amounts

    def add(self, draft: Draft, observed: Observed) -> None:
        closed, layout = observed.closed, draft.layout
        drawn = DrawnShares(draft.store, observed.batch.worker, observed.batch.shares)
        drawn.write(max(draft.now, draft.head.next_purge))
        observed.exposures = np.zeros(len(closed))
        tested = np.flatnonzero((closed["revision"] != NOT_DRAWN) & (closed["arm"] != ALL_ARMS))
        if not len(tested):
            return
        tested = tested[np.lexsort((closed["time"][tested], closed["segment"][tested]))]
        closed = closed.take(tested)
        rewards, ids = closed["reward"].clip(max=self._cap), closed["arm"].copy()
        weights, corrections = closed["weight"].copy(), closed["corrects"].astype(np.uint8)

        rewarded = np.flatnonzero(rewards)
        sources = closed[["worker", "revision"]][rewarded].tolist()
        found, places = drawn.find(sources), rewarded.tolist()
        keys, changes, columns = [], [], layout.places(COMPARISON_FIGURES)
        for start, end in rows.runs(closed["segment"]):
            key = int(closed["segment"][start])
            known = draft.own_rows(key)[:, columns]
            own = range(*rewarded.searchsorted([start, end]).tolist())
            shares = {places[i] - start: found[sources[i]] for i in own if sources[i] in found}
            some = slice(start, end)
            news = ids[some], rewards[some], weights[some], corrections[some]
            change, exposures = compare(known, *news, shares, self._has_amounts)
            observed.exposures[tested[some]] = exposures
            changes.append(change)
            keys.append(key)

        sizes, added = list(map(len, changes)), np.concatenate(changes)
        segments = np.repeat(np.array(keys, np.uint64), sizes)
        arms = np.concatenate([np.arange(size, dtype=np.uint32) for size in sizes])
        changed = added.any(axis=1)
        named = dict(zip(COMPARISON_FIGURES, added[changed].T, strict=True))
        laid_out = layout.rows(int(changed.sum()), named, draft.now - draft.settings.window)
        observed.add(Changes(segments[changed], arms[changed], laid_out))

    def purge(self, draft: Draft, time: int) -> None:
        """Purge shares early to save space. Later rewards miss only the proof."""
        window = draft.settings.window
        for key in draft.store.timed(rows.SHARES, time - window - max(window, 600_000_000)):
            if key not in draft.store.written.get(rows.SHARES, {}):
                draft.store.delete(rows.SHARES, key)
