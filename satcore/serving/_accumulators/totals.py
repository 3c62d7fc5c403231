"""Adds up each arm's decisions and rewards, and those of its whole segment."""

from collections.abc import Callable, Mapping

import numpy as np

from satcore._stats.families import Floats
from satcore.serving._columns import Columns, layout_of
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.journal import Changes, add_up
from satcore.serving._ledger.scheme import Accumulator, Observed
from satcore.serving._ledger.windows import NO_SEGMENT
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import NEVER

# What one observation adds to each column, given its reward and the weight of its slot.
ADDENDS: Mapping[str, Callable[[Floats, Floats], Floats | float]] = {
    "count": lambda rewards, seen: 1.0,
    "seen": lambda rewards, seen: seen,
    "sum": lambda rewards, seen: rewards,
    "nonzero": lambda rewards, seen: np.abs(np.sign(rewards)),
    "squares": lambda rewards, seen: rewards**2,
}


class ArmTotals(Accumulator):
    def __init__(self, settings: Settings) -> None:
        self.columns = Columns((*settings.learned_columns, "count"))
        # Each observation gets a row at first, so those have no other accumulator's columns.
        self._narrow = layout_of((self.columns,), settings.half_life)

    def add(self, draft: Draft, observed: Observed) -> None:
        narrow, closed = self._narrow, observed.closed
        opened = observed.opened.compress(observed.opened["segment"] != NO_SEGMENT)
        rewards, weights = closed["reward"], closed["weight"]
        added = {
            name: ADDENDS[name](rewards, observed.seen) * weights for name in self.columns.sums
        }
        added |= {"open": -weights, "shown": weights}
        closing = narrow.rows(len(closed), added, np.minimum(closed["time"], draft.now))
        ungraded, left_out = observed.ungraded, observed.ungraded["weight"]
        times = np.minimum(ungraded["time"], draft.now)
        passing = narrow.rows(len(ungraded), {"open": -left_out, "shown": left_out}, times)
        served = add_up(
            narrow,
            Changes(opened["segment"], opened["arm"], narrow.rows(len(opened), {"open": 1}, NEVER)),
            Changes(closed["segment"], closed["arm"], closing),
            Changes(ungraded["segment"], ungraded["arm"], passing),
        )
        served = served._replace(figures=draft.layout.moved(served.figures, narrow))
        listed = served.ids != ALL_ARMS
        by_arm = Changes(served.segments[listed], served.ids[listed], served.figures[listed])
        observed.add(by_arm, served._replace(ids=np.full_like(served.ids, ALL_ARMS)))

        for key in set(closed["segment"][(rewards < 0) | (rewards > 1)].tolist()):
            draft.note_other_rewards(key)
        head = draft.head  # Its counters never fall.
        head.closed += max(round(weights.sum()), 0)
        head.gains += float(added["sum"].clip(min=0).sum())
        head.losses -= float(added["sum"].clip(max=0).sum())
