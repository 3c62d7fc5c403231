"""What a worker knows between two syncs, and what it reports from that."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from satcore._core.statistics import Statistics
from satcore.bandits._status import ArmT_co, assess, intervals
from satcore.bandits._totals import Totals
from satcore.serving._book import COUNT, OPEN, SHOWN, SUM, Book, Sheet
from satcore.serving._listing import Listing
from satcore.serving._records import key_of
from satcore.serving._reports import SegmentStatus
from satcore.serving._settings import Settings

NEVER = -(2**62)
_EMPTY = Book()


@dataclass(frozen=True)
class View:
    settings: Settings
    listing: Listing
    listing_token: int | None = None  # None until the first sync
    listed_at: int = NEVER  # the time of the latest set_arms
    time: int = 0
    books: Mapping[int, Book] = field(default_factory=dict)  # by their segments' keys
    tokens: Mapping[int, int] = field(default_factory=dict)

    def book(self, segment: str) -> Book:
        return self.books.get(key_of(segment), _EMPTY)

    def sheet(self, book: Book) -> Sheet:
        return Sheet(book, self.listing, self.time, self.settings.half_life)

    def totals(self, arms: tuple[ArmT_co, ...], book: Book) -> Totals[ArmT_co]:
        figures = self.sheet(book).figures[:, self.listing.positions]
        counts, sums = figures[COUNT].copy(), figures[SUM].copy()
        return Totals(arms, counts, np.clip(sums, 0, counts) if book.unit_rewards else sums)

    def status(
        self, arms: tuple[ArmT_co, ...], book: Book, segment: str | None, confidence: float
    ) -> SegmentStatus[ArmT_co]:
        sheet, options = self.sheet(book), self.settings.options_of(segment)
        tallies, positions = sheet.tallies(bernoulli=False), self.listing.positions
        statistics = Statistics(tallies[positions], 0, book.unit_rewards, {})
        shares = (sheet.figures[SHOWN] + sheet.figures[OPEN])[positions]
        shares /= shares.sum() or 1
        shares.flags.writeable = False
        count, total = tallies[-1].tolist()
        lower, upper = intervals(tallies[-1:], book.unit_rewards, options, 1 - confidence)
        return SegmentStatus(
            **vars(assess(arms, statistics, options, confidence)),
            threshold=options.get("threshold"),
            shares=shares,
            open_decisions=round(sheet.figures[OPEN, -1]),
            served_count=count,
            served_mean=total / count if count else np.nan,
            served_interval=(float(lower[0]), float(upper[0])),
        )
