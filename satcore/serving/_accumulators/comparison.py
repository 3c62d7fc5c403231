"""Keeps the figures that compare a test's arms. _core/serving/comparison.pyx explains them."""

from collections import defaultdict

import numpy as np

from satcore._core.serving.comparison import COMPARISON_FIGURES, LATER_VISITS, compare
from satcore._core.serving.plan import NOT_DRAWN
from satcore.serving._accumulators import earlier_shares
from satcore.serving._columns import Columns
from satcore.serving._ledger import rows
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.journal import Changes
from satcore.serving._ledger.rows import Records
from satcore.serving._ledger.scheme import Accumulator, Observed
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import KEYS_AT_ONCE

# What a test's rule learns from, in place of the count, the sum and the amounts.
TESTED = "exposure", "tested_sum", "tested_nonzero", "tested_squares"

_TEN_MINUTES = 600_000_000


class Comparisons(Accumulator):
    """It also sets each observation's exposure, which is 0 if its test had ended."""

    columns = Columns(COMPARISON_FIGURES, lasting=(LATER_VISITS,))

    def __init__(self, settings: Settings) -> None:
        self._cap = np.inf if settings.reward_cap is None else settings.reward_cap
        self._has_amounts = settings.family.has_amounts

    def add(self, draft: Draft, observed: Observed) -> None:
        closed, layout = observed.closed, draft.layout
        observed.exposures = np.zeros(len(closed))
        tested = np.flatnonzero((closed["shares"] != NOT_DRAWN) & (closed["arm"] != ALL_ARMS))
        if not len(tested):
            return
        tested = tested[np.lexsort((closed["time"][tested], closed["segment"][tested]))]
        closed = closed.take(tested)
        rewards, ids = closed["reward"].clip(max=self._cap), closed["arm"].copy()
        weights, corrections = closed["weight"].copy(), closed["corrects"].astype(np.uint8)

        rewarded = np.flatnonzero(rewards)
        found, places = _shares_of(draft, closed.take(rewarded)), rewarded.tolist()
        keys, changes, visits = [], [], closed["visits"].copy()
        later = layout.span("later_visits")
        columns = np.array([*layout.places(COMPARISON_FIGURES), *range(later.start, later.stop)])
        for start, end in rows.runs(closed["segment"]):
            key = int(closed["segment"][start])
            known = draft.own_rows(key)[:, columns]
            own = range(*rewarded.searchsorted([start, end]).tolist())
            drawn = {places[i] - start: each for i in own if (each := found[i])}
            some = slice(start, end)
            news = ids[some], rewards[some], weights[some], corrections[some], visits[some]
            change, exposures = compare(known, *news, drawn, self._has_amounts)
            observed.exposures[tested[some]] = exposures
            changes.append(change)
            keys.append(key)

        sizes, added = list(map(len, changes)), np.concatenate(changes)
        segments = np.repeat(np.array(keys, np.uint64), sizes)
        arms = np.concatenate([np.arange(size, dtype=np.uint32) for size in sizes])
        changed = added.any(axis=1)
        named = dict(zip(COMPARISON_FIGURES, added[changed].T, strict=False))
        laid_out = layout.rows(int(changed.sum()), named, draft.now - draft.settings.window)
        laid_out[:, later] = added[changed, len(COMPARISON_FIGURES) :]
        observed.add(Changes(segments[changed], arms[changed], laid_out))

    def purge(self, draft: Draft, time: int) -> None:
        """Purge the shares of format version 2. A reward that is later misses only the proof."""
        window = draft.settings.window
        for key in draft.store.timed(
            rows.SHARES, time - window - max(window, _TEN_MINUTES), most=KEYS_AT_ONCE
        ):
            draft.store.delete(rows.SHARES, key)


def _shares_of(draft: Draft, rewarded: Records) -> list[bytes | None]:
    """Give the shares that each observation's user was drawn by, if they are known."""
    sources = rewarded[["segment", "shares", "bucket", "worker"]].tolist()
    wanted = defaultdict(set)
    for key, number, *_ in sources:
        wanted[key].add(number)
    sets = earlier_shares.sets_of(draft, wanted)
    earlier = earlier_shares.of_workers(
        draft, [(w, n) for _, n, bucket, w in sources if not bucket]
    )
    return [
        sets[key].get(number) if bucket else earlier.get((worker, number))
        for key, number, bucket, worker in sources
    ]
