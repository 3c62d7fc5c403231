"""Adds up each arm's views and rewards by bucket of users, to tell how much users return.

A user's views all fall into one bucket. So the spread between the buckets is that between users,
and needs no table of them.
"""

from typing import NamedTuple, Self

import numpy as np

from satcore._core.serving.plan import BUCKETS
from satcore._stats.families import Floats
from satcore.bandits._breakdown import NO_USER, Cells
from satcore.bandits._verdict.allowances import Users, have_repeats
from satcore.serving._columns import Columns, Layout
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.journal import Changes
from satcore.serving._ledger.scheme import Accumulator, Observed
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import NEVER

_BEYOND_CHANCE = 1 + 3 * (2 / BUCKETS) ** 0.5  # a spread that independent views seldom reach


class UserBuckets(Accumulator):
    columns = Columns(lasting=(("bucket_views", BUCKETS), ("bucket_sums", BUCKETS)))

    def __init__(self, settings: Settings) -> None:
        self._cap = settings.reward_cap

    def add(self, draft: Draft, observed: Observed) -> None:
        closed, layout = observed.closed, draft.layout
        closed = closed.compress((observed.exposures > 0) & (closed["bucket"] > 0))
        if not len(closed):
            return
        keys, segments = np.unique(closed["segment"], return_inverse=True)
        cells, rows = np.unique(segments << 32 | closed["arm"], return_inverse=True)
        added, buckets = layout.rows(len(cells), {}, NEVER), closed["bucket"] - 1
        rewards = closed["reward"] if self._cap is None else closed["reward"].clip(max=self._cap)
        for name, values in (("bucket_views", 1), ("bucket_sums", rewards)):
            np.add.at(added, (rows, layout[name] + buckets), closed["weight"] * values)
        observed.add(Changes(keys[cells >> 32], cells.astype(np.uint32), added))


class Returns(NamedTuple):
    """How much more a test's figures vary than they would if every view were a user of its own.

    Attributes:
        of_means: The factor on the variance of each arm's mean.
        of_sums: That on the variance of its sum, which also varies with how often its users come.
        of_views: That on the variance of the arms' shares of the views.
    """

    of_means: Floats
    of_sums: Floats
    of_views: float

    @classmethod
    def of(cls, layout: Layout, rows: Floats) -> Self:
        views, sums = (rows[:, layout.span(name)] for name in ("bucket_views", "bucket_sums"))
        columns = layout.places(["tested_count", "tested_sum", "tested_squares"])
        count, total, squares = rows[:, columns].T[:, :, None]
        sizes = np.divide(squares, total, out=np.zeros_like(total), where=total > 0)
        # The views from before buckets were kept form a last group, and count as independent.
        counts = np.hstack([views, count - views.sum(axis=1, keepdims=True)]).clip(min=0)
        gains = np.hstack([sums, total - sums.sum(axis=1, keepdims=True)]).clip(min=0)
        groups = np.tile([*range(BUCKETS), NO_USER], len(rows))
        arms = np.arange(len(rows)).repeat(BUCKETS + 1)
        cells = Cells("", groups, arms, counts.ravel(), gains.ravel(), (gains * sizes).ravel())
        users, repeats = (
            Users.of(cells, len(rows), BUCKETS),
            have_repeats(cells, len(rows), BUCKETS),
        )

        spread, plain = _spreads(layout, rows)
        own = np.divide(spread, plain, out=np.zeros(len(rows)), where=plain > 0)
        pooled = spread.sum() / plain.sum() if plain.any() else 0
        # A few keen users show in the rewards even where the views hardly repeat.
        of_sums = np.where(repeats | (pooled > _BEYOND_CHANCE), own.clip(min=pooled), 1)
        of_sums = np.maximum(of_sums, users.of_rewards)
        return cls(np.where(repeats, users.of_rewards, of_sums), of_sums, users.of_views)


def effect_of_keen_users(layout: Layout, rows: Floats) -> float:
    """Give one factor on the variance of all the arms. It is rough, but cheap enough for a sync."""
    spread, plain = (float(each.sum()) for each in _spreads(layout, rows))
    return spread / plain if spread > _BEYOND_CHANCE * plain > 0 else 1.0


def _spreads(layout: Layout, rows: Floats) -> tuple[Floats, Floats]:
    """Give the variance of each arm's sum: between its buckets, and if views were independent."""
    sums, total = rows[:, layout.span("bucket_sums")], rows[:, layout["tested_sum"]]
    known = sums.sum(axis=1)
    spread = ((sums * sums).sum(axis=1) - known * known / BUCKETS) * (BUCKETS / (BUCKETS - 1))
    return spread, rows[:, layout["tested_squares"]] * (known / np.maximum(total, 1e-300))
