"""Adds up each arm's views and rewards by bucket of users, to tell how much users return.

A user's views all fall into one bucket. So the spread between the buckets is that between users,
and needs no table of them.
"""

from typing import NamedTuple, Self

import numpy as np

from satcore._core.serving.plan import BUCKETS
from satcore._stats.families import Floats
from satcore.serving._columns import Columns, Layout
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.journal import Changes
from satcore.serving._ledger.rows import grouped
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
        keys, segments = grouped(closed["segment"])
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
        """Estimate them as for a file, but from far fewer buckets (Kish 1965)."""
        views, sums, squares = _by_bucket(layout, rows)
        counts, totals = views.sum(axis=1), sums.sum(axis=1)
        # The views spread as widely as a view's user has views, which is the most that one adds.
        own_visits, visits = _ratios(_spread(views), counts)
        own_sums, of_sums = _ratios(_spread(sums), squares)
        # A few keen users show in the rewards even where the views hardly repeat.
        if max(visits, of_sums) <= _BEYOND_CHANCE:
            return cls(np.ones(len(rows)), np.ones(len(rows)), max(visits, 1))
        means = totals / counts.clip(min=1)
        residuals = _spread(sums - means[:, None] * views)
        own_means, of_means = _ratios(residuals, squares - means * totals, otherwise=visits)
        # A spread that rests on few users is uncertain, and is widened about as Student's t is.
        most = own_visits.clip(min=visits)
        freedom = (counts / most.clip(min=1) - 1).clip(0.5, BUCKETS - 1)
        widening = 1 + 6 / freedom + 40 / freedom**2

        def effects(own: Floats, pooled: float) -> Floats:
            """An arm that by luck has none of the keenest users looks too steady, so it borrows."""
            found = own.clip(min=max(pooled, 1))
            return np.asarray(np.minimum(found * widening, np.maximum(found, most)))

        return cls(effects(own_means, of_means), effects(own_sums, of_sums), 1.2 * max(visits, 1))


def effect_of_keen_users(layout: Layout, rows: Floats) -> float:
    """Give one factor on the variance of all the arms. It is rough, but cheap enough for a sync."""
    _, sums, squares = _by_bucket(layout, rows)
    spread, plain = float(_spread(sums).sum()), float(squares.sum())
    return spread / plain if spread > _BEYOND_CHANCE * plain > 0 else 1.0


def _by_bucket(layout: Layout, rows: Floats) -> tuple[Floats, Floats, Floats]:
    """Give each arm's views and sums by bucket, and the sum of the squares of those rewards.

    The rewards from before buckets were kept are left out, and taken to be like the others.
    """
    views, sums = rows[:, layout.span("bucket_views")], rows[:, layout.span("bucket_sums")]
    known = sums.sum(axis=1) / np.maximum(rows[:, layout["tested_sum"]], 1e-300)
    return views, sums, rows[:, layout["tested_squares"]] * known.clip(0, 1)


def _spread(by_bucket: Floats) -> Floats:
    """Estimate the variance of each row's total."""
    deviations = by_bucket - by_bucket.sum(axis=1, keepdims=True) / BUCKETS
    return np.asarray((deviations * deviations).sum(axis=1) * (BUCKETS / (BUCKETS - 1)))


def _ratios(spreads: Floats, plain: Floats, otherwise: float = 0) -> tuple[Floats, float]:
    """Give each arm's spread over that of independent views, and the same for all together."""
    own = np.divide(spreads, plain, out=np.zeros(len(plain)), where=plain > 1e-9 * abs(plain).max())
    return own, float(spreads.sum() / plain.sum()) if plain.sum() > 1e-300 else otherwise
