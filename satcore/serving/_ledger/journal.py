"""The statistics in the store: pages of them, and a journal of the changes since.

A fold appends one entry, with only what it changed, and every worker reads the entries that it has
not seen. A page holds a range of one segment's arms. Saving pages lets old entries be dropped.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.plan import TestPlan
from satcore._core.serving.stats import StoredStats, sum_runs
from satcore._core.statistics import LastChange
from satcore.serving._columns import Layout
from satcore.serving._ledger import rows
from satcore.serving._ledger.rows import Loss
from satcore.serving._stores.protocol import FOREVER
from satcore.serving._switching import give_way

PAGE_BITS = 10  # a page has the arms whose ids agree above these bits

PageId: TypeAlias = tuple[int, int]  # a segment's key, and the page's number in it


class Description(NamedTuple):
    """What the store knows of a segment besides its figures. `StoredStats` explains the fields."""

    name: str | None
    threshold: object
    warm_starts: tuple[str, ...]
    unit_rewards: bool
    created_in: int
    since: int
    test: TestPlan | None
    last_change: LastChange | None = None

    @classmethod
    def decode(cls, fields: Sequence[Any]) -> Self:
        plan, change = fields[6], fields[7] if len(fields) > 7 else None
        return cls._make(
            [
                *fields[:6],
                plan and TestPlan.decode(plan),
                change and LastChange(*map(float, change)),
            ]
        )

    @classmethod
    def of(cls, stats: StoredStats) -> Self:
        return cls._make(_fields_of(stats))

    def apply_to(self, stats: StoredStats) -> None:
        stats.name, stats.threshold, stats.since = self.name, self.threshold, self.since
        stats.warm_starts = tuple(self.warm_starts)
        stats.unit_rewards, stats.created_in = self.unit_rewards, self.created_in
        stats.test, stats.last_change = self.test, self.last_change


_fields_of = attrgetter(*Description._fields)


class Changes(NamedTuple):
    """Figures to add, with a row for each arm of each segment."""

    segments: NDArray[np.uint64]
    ids: NDArray[np.uint32]
    figures: NDArray[np.float64]


def add_up(layout: Layout, *parts: Changes) -> Changes:
    """Give one row for each segment and arm, in order, decayed to the latest of its times."""
    give_way()
    segments, ids, figures = (np.concatenate(column) for column in zip(*parts, strict=True))
    if not len(ids):
        return Changes(segments, ids, figures)
    cells = ids.astype(np.int64)
    cells |= rows.grouped(segments)[1] << 32
    order = cells.argsort(kind="stable")  # which is the fastest for long runs of one arm
    cells, figures = cells[order], figures.take(order, axis=0)
    starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))
    if layout.half_life:
        latest = np.maximum.reduceat(figures[:, layout["time"]], starts)
        layout.decay_to(figures, np.repeat(latest, np.diff(starts, append=len(cells))))
    sums = sum_runs(figures, starts)
    if layout.half_life:
        sums[:, layout["time"]] = latest
    return Changes(segments[order[starts]], ids[order[starts]], sums)


@dataclass(frozen=True)
class Entry:
    """What one fold changed, in the order in which it is applied.

    Attributes:
        token: Marks the journal up to here.
        previous: The token of the entry before, so that a store that lost entries is noticed.
            Both are 0 in a blank entry, which stands in for one that is lost.
        worker: The id of the worker that wrote it.
        time: That worker's.
        compared: Whether that worker had had a chance to compare its clock with the others'.
        latest: No decayed figure can be from after this time.
        saved: The pages that it saved, without this entry's changes.
        deleted: The keys of the segments that it deleted.
        archived: The tests that it archived, by key, each with its outcome.
        described: The segments that it created or described anew, by key.
        models: The segments whose models it changed, by key, each with the ids of its changed arms.
        pages: For each page that it changes: the segment's key, its number and the end of its ids.
        ids: The arms that change.
        figures: What is added to them.
    """

    token: int
    previous: int
    worker: int
    time: int
    compared: bool
    latest: int
    saved: list[PageId]
    deleted: list[int]
    archived: list[tuple[int, str]]
    described: list[tuple[int, Description]]
    models: list[tuple[int, list[int]]]
    pages: NDArray[np.uint64]
    ids: NDArray[np.uint32]
    figures: NDArray[np.float64]

    def encode(self) -> bytes:
        header = {k: v for k, v in vars(self).items() if not isinstance(v, np.ndarray)}
        header["sizes"] = len(self.pages), *self.figures.shape
        return rows.pack(header, self.pages, *_packed(self.figures, self.ids))

    @classmethod
    def decode(cls, contents: bytes) -> Self:
        header, data = rows.unpack(contents)
        fields = {"archived": [], **header}  # format version 2 had no archive
        pages, size, width = fields.pop("sizes")
        pages *= bool(data)
        fields["pages"] = np.frombuffer(data, "<u8", 3 * pages).reshape(pages, 3)
        fields["ids"], fields["figures"] = _split(data[24 * pages :], size, width)
        fields["saved"] = [(key, number) for key, number in fields["saved"]]
        fields["described"] = [(key, Description.decode(each)) for key, each in fields["described"]]
        return cls(**fields)


BLANK_ENTRY = rows.pack(
    {
        **dict.fromkeys(["token", "previous", "worker", "time", "compared"], 0),
        **dict.fromkeys(["saved", "deleted", "described", "models"], ()),
        "latest": FOREVER,
        "sizes": (0, 0, 0),
    }
)


def loss_of(layout: Layout, ids: NDArray[np.uint32], figures: NDArray[np.float64]) -> Loss:
    """Count the decisions in these rows: by the arms' or by the totals', whichever have more."""
    counts = np.bincount(ids == 0, figures[:, layout["count"]].clip(min=0), 2)
    return Loss(int(np.ceil(counts.max())))


def pages_of(changes: Changes) -> NDArray[np.uint64]:
    """An entry's `pages`, for changes that are sorted by segment and id."""
    numbers = changes.ids >> PAGE_BITS
    ends = np.array([end for _, end in rows.runs(changes.segments, numbers)], np.intp)
    columns = changes.segments[ends - 1], numbers[ends - 1], ends.astype(np.uint64)
    return np.column_stack(columns)


class Page(NamedTuple):
    """The figures of some arms of a segment, as of an entry. Page 0 also has the description."""

    entry: int
    description: Description | None
    ids: NDArray[np.uint32]
    figures: NDArray[np.float64]

    @classmethod
    def of(cls, stats: StoredStats, number: int, entry: int) -> Self:
        arms = stats.rows(number << PAGE_BITS, (number + 1) << PAGE_BITS)
        return cls(entry, None if number else Description.of(stats), *arms)

    def encode(self) -> bytes:
        header = {"entry": self.entry, "segment": self.description, "sizes": self.figures.shape}
        return rows.pack(header, *_packed(self.figures, self.ids))

    @classmethod
    def decode(cls, contents: bytes) -> Self:
        header, data = rows.unpack(contents)
        description = header["segment"] and Description.decode(header["segment"])
        return cls(header["entry"], description, *_split(data, *header["sizes"]))


def page_key(page: PageId) -> str:
    return f"{page[0]:x}:{page[1]:x}"


def page_id(key: str) -> PageId:
    segment, number = key.split(":")
    return int(segment, 16), int(number, 16)


def _packed(figures: NDArray[np.float64], ids: NDArray[np.uint32]) -> list[NDArray[Any]]:
    """Give the figures and the ids to store.

    If most figures are 0, those are left out, and a bit for each tells at the end which they are.
    """
    is_kept = figures != 0
    if 2 * np.count_nonzero(is_kept) >= figures.size:
        return [figures, ids]
    return [figures[is_kept], ids, np.packbits(is_kept)]


def _split(
    data: memoryview, size: int, width: int
) -> tuple[NDArray[np.uint32], NDArray[np.float64]]:
    """Give the ids and the figures that `_packed` gave. A stand-in has only a header, so none."""
    size *= bool(data)
    if len(data) == size * (8 * width + 4):
        kept = np.frombuffer(data, "<f8", size * width)
        figures = kept.reshape(size, width)
    else:
        bits = np.frombuffer(data[len(data) - (size * width + 7) // 8 :], np.uint8)
        places = np.flatnonzero(np.unpackbits(bits, count=size * width).view(bool))
        kept, figures = np.frombuffer(data, "<f8", len(places)), np.zeros((size, width))
        figures.ravel()[places] = kept
    if not np.isfinite(kept).all():
        raise ValueError("a segment's figures are not all finite")
    return np.frombuffer(data, "<u4", size, kept.nbytes), figures
