"""The part of the ledger's third step that only tests have: the figures that compare their arms."""

import numpy as np

from satcore._core.serving.comparison import COMPARISON_FIGURES, compare
from satcore._core.serving.queue import NOT_DRAWN
from satcore.serving._ledger import rows
from satcore.serving._ledger.accumulate import Floats, as_rows
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.journal import Changes
from satcore.serving._ledger.rows import Records
from satcore.serving._ledger.shares import DrawnShares
from satcore.serving._settings import REVENUE_FIGURES, TEST_FIGURES


def compare_arms(draft: Draft, closed: Records, drawn: DrawnShares) -> tuple[list[Changes], Floats]:
    """Give what the observations add to those figures, and each observation's exposure.

    One whose test had ended adds nothing, and has an exposure of 0.
    """
    exposures = np.zeros(len(closed))
    tested = np.flatnonzero((closed["revision"] != NOT_DRAWN) & (closed["arm"] != ALL_ARMS))
    if not len(tested):
        return [], exposures
    tested = tested[np.lexsort((closed["time"][tested], closed["segment"][tested]))]
    closed = closed.take(tested)
    cap, revenue = draft.settings.reward_cap, draft.settings.family == "revenue"
    rewards = closed["reward"].clip(max=np.inf if cap is None else cap)
    ids, weights = closed["arm"].copy(), closed["weight"].copy()
    corrections = closed["corrects"].astype(np.uint8)

    rewarded = np.flatnonzero(rewards)
    sources = closed[["worker", "revision"]][rewarded].tolist()
    found, places = drawn.find(sources), rewarded.tolist()
    keys, changes, first = [], [], len(REVENUE_FIGURES)
    for start, end in rows.runs(closed["segment"]):
        key = int(closed["segment"][start])
        description, stats = draft.description(key), draft.stats(key)
        assert description is not None
        assert description.test is not None
        known = np.zeros((len(description.test.arms) + 1, len(COMPARISON_FIGURES)))
        if stats is not None:
            stored_ids, figures = stats.rows(0, len(known))
            known[stored_ids] = figures[:, 1 + first : 1 + len(TEST_FIGURES)]
        own = range(*rewarded.searchsorted([start, end]).tolist())
        shares = {places[i] - start: found[sources[i]] for i in own if sources[i] in found}
        some = slice(start, end)
        observations = ids[some], rewards[some], weights[some], corrections[some]
        change, exposures[tested[some]] = compare(known, *observations, shares, revenue)
        changes.append(change)
        keys.append(key)

    sizes = list(map(len, changes))
    added = np.zeros((sum(sizes), len(TEST_FIGURES)))
    added[:, first:] = np.concatenate(changes)
    segments = np.repeat(np.array(keys, np.uint64), sizes)
    arms = np.concatenate([np.arange(size, dtype=np.uint32) for size in sizes])
    changed = added.any(axis=1)
    laid_out = as_rows(draft.layout, added[changed], draft.now - draft.settings.window)
    return [Changes(segments[changed], arms[changed], laid_out)], exposures
