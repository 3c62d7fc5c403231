"""One segment's statistics."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from satcore.serving._listing import Listing
from satcore.serving._records import Records, pack, unpack

# The figures of an arm. SHOWN is its WEIGHT without warm starts.
COUNT, SUM, WEIGHT, WEIGHTED_SUM, SHOWN, OPEN = range(6)
_DECAYING = slice(WEIGHT, OPEN)
_ROW = np.dtype([("arm", "<u8"), ("born", "<u4"), ("figures", "<f8", 6)])
_MOST_HALVINGS = 500  # keeps every product finite, and so lets a wrong clock's decay be undone


@dataclass(frozen=True)
class Book:
    name: str | None = None  # unknown while only rewards have reached the store
    time: int = 0  # to which the figures have decayed
    unit_rewards: bool = True
    served: tuple[float, ...] = (0,) * 6  # the figures of all decisions, with removed arms' too
    rows: Records = field(default_factory=lambda: np.zeros(0, _ROW))

    @classmethod
    def decode(cls, value: bytes) -> Self:
        if not value:
            return cls()
        header, rows = unpack(value, _ROW)
        served, name = tuple(map(float, header["served"])), header["name"]
        finite = np.isfinite(served).all() and np.isfinite(rows["figures"]).all()
        if len(served) != 6 or not finite or not isinstance(name, str | None):
            raise ValueError("a segment's figures are malformed")
        return cls(name, int(header["time"]), bool(header["unit_rewards"]), served, rows)

    def encode(self) -> bytes:
        return pack({key: value for key, value in vars(self).items() if key != "rows"}, self.rows)


class Sheet:
    """A book, spread over a catalogue at one time. A last column holds the served figures."""

    def __init__(self, book: Book, listing: Listing, now: int, half_life: int | None) -> None:
        self.name, self.unit_rewards = book.name, book.unit_rewards
        self._listing, self._now, self._half_life = listing, now, half_life
        self.figures = figures = np.zeros((6, listing.size + 1))
        figures[:, listing.find_living(book.rows)] = book.rows["figures"].T
        figures[:, -1] = book.served
        if half_life is not None:
            # A clock that is behind undoes some decay, but never more than all of it.
            weights = figures[WEIGHT] * (decay := self._decay(np.array(book.time)))
            share = np.ones_like(weights)
            np.divide(figures[COUNT], weights, out=share, where=weights > figures[COUNT])
            figures[_DECAYING] *= decay * share

    def _decay(self, times: NDArray[np.int64]) -> NDArray[np.float64] | float:
        if self._half_life is None:
            return 1.0
        halvings = (self._now - times) / self._half_life
        return np.exp2(-np.clip(halvings, -_MOST_HALVINGS, _MOST_HALVINGS))

    def _add(self, figure: int, positions: NDArray[np.intp], amounts: NDArray[np.float64]) -> None:
        added = np.bincount(positions, amounts, self._listing.size + 1)
        self.figures[figure, :-1] += added[:-1]
        self.figures[figure, -1] += added.sum()

    def open(self, entries: Records) -> None:
        self._add(OPEN, self._listing.find_living(entries), entries["count"])

    def close(self, entries: Records) -> None:
        positions, decay = self._listing.find_living(entries), self._decay(entries["time"])
        counts, sums = entries["count"].astype(np.float64), entries["sum"].copy()
        for figure, amounts in {
            COUNT: counts,
            SUM: sums,
            WEIGHT: counts * decay,
            WEIGHTED_SUM: sums * decay,
            SHOWN: counts * decay,
            OPEN: -counts,
        }.items():
            self._add(figure, positions, amounts)

    def warm(self, positions: NDArray[np.intp], tallies: NDArray[np.float64]) -> None:
        """The positions are distinct, and in the catalogue."""
        self.figures[COUNT:SHOWN, positions] += np.tile(tallies.T, (2, 1))

    def largest_residual(self, rewards: Records) -> float:
        """Give the largest distance of these rewards from their arms' means, where there is one."""
        counts, sums = self.figures[WEIGHT:SHOWN, self._listing.find(rewards["arm"])]
        distances = np.abs(rewards["value"] - sums / np.maximum(counts, 1))
        return float(distances.max(initial=0, where=counts >= 1))

    def book(self) -> Book:
        used = np.flatnonzero(self.figures[:, :-1].any(axis=0))
        rows = np.empty(len(used), _ROW)
        rows["arm"], rows["born"] = self._listing.keys[used], self._listing.born[used]
        rows["figures"] = self.figures.take(used, axis=1).T
        served = tuple(self.figures[:, -1].tolist())
        return Book(self.name, self._now, self.unit_rewards, served, rows)

    def tallies(self, bernoulli: bool) -> NDArray[np.float64]:
        """The decayed counts and sums. Rounding may have pushed a sum out of its range."""
        tallies = np.ascontiguousarray(self.figures[WEIGHT:SHOWN].T)
        counts, sums = tallies.T
        np.maximum(counts, 0, out=counts)
        if self.unit_rewards or bernoulli:
            np.clip(sums, 0, counts, out=sums)
        return tallies
