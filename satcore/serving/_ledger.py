"""A sync, as one transaction. Running it twice changes nothing. docs/saving.md has the format."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore import _state
from satcore._state import StateError
from satcore.serving import _counting, _pending
from satcore.serving._book import Book, Sheet
from satcore.serving._listing import Listing
from satcore.serving._records import Records, grouped, key_of, new_token
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import Store, Transaction
from satcore.serving._view import NEVER, View

_META, _BOOKS, _WARM_STARTS = "meta", "segments", "warm_starts"


class Relisting(NamedTuple):
    listing: Listing
    time: int


class WarmStart(NamedTuple):
    key: str
    segment: str
    arm_keys: NDArray[np.uint64]
    tallies: NDArray[np.float64]
    unit_rewards: bool


@dataclass(frozen=True)
class Cargo:
    """What a worker brings to the store."""

    now: int
    retention: int
    decisions: Records
    rewards: Records
    segment_names: Mapping[int, str]
    relisting: Relisting | None
    warm_starts: Sequence[WarmStart]


class Outcome(NamedTuple):
    view: View
    dropped_decisions: int
    dropped_rewards: int
    warnings: list[str]
    largest_residual: float  # of the new rewards outside [0, 1], from their arms' means


def exchange(store: Store, view: View, cargo: Cargo) -> Outcome:
    with _state.loading(f"the store {store}"):
        return store.transact(lambda transaction: _Exchange(transaction, view, cargo).run())


def read(store: Store) -> View | None:
    """The deployment as its last sync left it, or None if it has had none."""
    with _state.loading(f"the store {store}"):
        stored = store.read(lambda transaction: _load(transaction, None))
    if stored is None:
        return None
    times = [book.time for book in stored.view.books.values()]
    return replace(stored.view, time=max(times, default=0))


class _Stored(NamedTuple):
    view: View
    forgotten: int


def _load(store: Transaction, known: View | None) -> _Stored | None:
    """Reads only what differs from the view that is `known`."""
    envelope, index = store.get(_META, ["settings", "segments"])
    if not envelope:
        return None
    body = _state.unwrap("store", json.loads(envelope))
    listing_token = int(body["catalogue"], 16)
    if known is not None and known.listing_token == listing_token:
        listing = known.listing
    else:
        listing = Listing.decode(store.get(_META, ["catalogue"])[0])
    tokens = dict(np.frombuffer(index, "<u8").reshape(-1, 2).tolist())
    books = {
        key: known.books[key]
        for key, token in tokens.items()
        if known is not None and known.tokens.get(key) == token
    }
    changed = [key for key in tokens if key not in books]
    values = store.get(_BOOKS, [f"{key:x}" for key in changed])
    books.update(zip(changed, map(Book.decode, values), strict=True))
    listed_at, forgotten = (
        check.whole(key, body[key], NEVER) for key in ("listed_at", "forgotten")
    )
    view = View(Settings.decode(body), listing, listing_token, listed_at, 0, books, tokens)
    return _Stored(view, forgotten)


def _settings_row(view: View, forgotten: int) -> bytes:
    progress = {
        "catalogue": f"{view.listing_token:x}",
        "listed_at": view.listed_at,
        "forgotten": forgotten,
    }
    return json.dumps(_state.wrap("store", {**vars(view.settings), **progress})).encode()


class _Exchange:
    def __init__(self, store: Transaction, known: View, cargo: Cargo) -> None:
        self._store, self._known, self._cargo = store, known, cargo
        self._sheets: dict[int, Sheet] = {}
        self._warnings: list[str] = []
        self._largest_residual = 0.0

    def run(self) -> Outcome:
        store, cargo, settings = self._store, self._cargo, self._known.settings
        stored = _load(store, self._known)
        if stored is None:
            self._found()
        else:
            settings.require_same_counting(stored.view.settings)
            self._require_arm_type(stored.view.listing)
            self._view = replace(stored.view, settings=settings, time=cargo.now)
        self._relist()
        self._warm_start()

        forgotten = stored.forgotten if stored else NEVER
        too_old = cargo.now - settings.window - cargo.retention
        counted = _counting.count(store, cargo.decisions, cargo.rewards, forgotten, too_old)
        self._enter(counted)
        self._write_books()
        row = _settings_row(self._view, _counting.forget(store, forgotten, too_old))
        if stored is None or row != _settings_row(*stored):
            store.put(_META, "settings", row)
        dropped = counted.dropped_decisions, counted.dropped_rewards
        return Outcome(self._view, *dropped, self._warnings, self._largest_residual)

    def _found(self) -> None:
        if self._known.listing_token is not None:
            self._warnings.append("the store has lost this deployment, which starts afresh")
        self._view = replace(self._known, time=self._cargo.now, books={}, tokens={})
        self._publish(self._view.listing)

    def _require_arm_type(self, stored: Listing) -> None:
        ours, theirs = (type(each.arms[0]).__name__ for each in (self._known.listing, stored))
        if ours != theirs:
            raise StateError(f"its arms are of type {theirs}, and the policy's of type {ours}")

    def _publish(self, listing: Listing) -> None:
        self._view = replace(self._view, listing=listing, listing_token=new_token())
        self._store.put(_META, "catalogue", listing.encode())

    def _relist(self) -> None:
        wanted = self._cargo.relisting
        if wanted is not None and wanted.time >= self._view.listed_at:
            self._view = replace(self._view, listed_at=wanted.time)
            if wanted.listing.arms != self._view.listing.arms:
                self._publish(self._view.listing.followed_by(wanted.listing, self._cargo.now))

    def _sheet(self, key: int) -> Sheet:
        if key not in self._sheets:
            sheet = self._sheets[key] = self._view.sheet(self._view.books.get(key, Book()))
            sheet.name = self._cargo.segment_names.get(key, sheet.name)
        return self._sheets[key]

    def _warm_start(self) -> None:
        starts = {json.dumps([each.key, each.segment]): each for each in self._cargo.warm_starts}
        done = self._store.get(_WARM_STARTS, list(starts))
        for (key, start), applied in zip(starts.items(), done, strict=True):
            if applied:
                continue
            positions = self._view.listing.find(start.arm_keys)
            listed = positions < self._view.listing.size
            if not listed.all():
                remedy = ": they will need another key" if listed.any() else ""
                self._warnings.append(
                    f"the warm start {start.key!r} skips {(~listed).sum():,} of its "
                    f"{len(listed):,} arms, which are not in the catalogue{remedy}"
                )
            if listed.any():
                sheet = self._sheet(key_of(start.segment))
                sheet.warm(positions[listed], start.tallies[listed])
                sheet.name = start.segment
                sheet.unit_rewards &= start.unit_rewards
                self._store.put(_WARM_STARTS, key, b"applied")

    def _enter(self, counted: _counting.Counted) -> None:
        opened = _pending.entries_of(counted, self._view.listing)
        closed = _pending.advance(self._store, opened, self._cargo.now, self._view.settings.window)
        for key, entries in grouped(opened, opened["segment"]):
            self._sheet(key).open(entries)
        for key, entries in grouped(closed, closed["segment"]):
            self._sheet(key).close(entries)
        values = counted.rewards["value"]
        outside = counted.rewards.compress((values < 0) | (values > 1))
        for key, rewards in grouped(outside, outside["segment"]):
            self._sheet(key).unit_rewards = False
            residual = self._sheet(key).largest_residual(rewards)
            self._largest_residual = max(self._largest_residual, residual)

    def _write_books(self) -> None:
        if not self._sheets:
            return
        books, tokens = dict(self._view.books), dict(self._view.tokens)
        for key, sheet in self._sheets.items():
            books[key], tokens[key] = sheet.book(), new_token()
            self._store.put(_BOOKS, f"{key:x}", books[key].encode())
        self._store.put(_META, "segments", np.array(list(tokens.items()), "<u8").tobytes())
        self._view = replace(self._view, books=books, tokens=tokens)
