"""A worker's copy of a deployment's statistics, which it keeps current by reading the journal."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from satcore._core.serving.stats import StoredStats, apply_changes
from satcore.serving._columns import Columns
from satcore.serving._ledger import rows
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.head import Head, Meta, SlotRewards, read_meta
from satcore.serving._ledger.journal import (
    BLANK_ENTRY,
    PAGE_BITS,
    Entry,
    Page,
    PageId,
    page_id,
    page_key,
)
from satcore.serving._ledger.rows import JOURNAL, PAGES, Place
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import KEYS_AT_ONCE, OutOfDateError, Store, Transaction

CROWD = 16  # workers, as crowding.py counts them
_LEAST_ENTRY_BYTES = 2000  # what reading an entry costs, however short it is
_BYTES_OF_A_DESCRIPTION = 100
_MOST_DELETIONS = 5000  # that a replica remembers, to make them again in a store that has lost them


class LostWritesError(OutOfDateError):
    """The store no longer has all the entries that this replica has applied."""


class News(NamedTuple):
    """The entries that a replica lacks, and the head and the catalogue that they lead to."""

    entries: list[bytes]
    head: Head
    catalogue: CatalogueVersion


class Replica:
    """The statistics as of one entry of the journal.

    Attributes:
        settings: Those that the store has recorded.
        catalogue: Its catalogue.
        segments: By key.
        position: The number of the last entry that has been applied.
        token: That entry's. It is None if this replica cannot follow the journal: it has never
            been loaded, or was interrupted in the middle of an entry.
        unsaved: For each page that has changed since it was saved, the first entry that changed
            it, oldest first.
        touched: The keys of the segments that have changed. Whoever uses this empties it.
        retired: The names of the segments that have been deleted; likewise.
        clocks: The latest time in each worker's entries; likewise.
        newly_deleted: The keys of those segments. The ledger empties it after each sync.
        lately_deleted: The `since` of the last few thousand of them that have not begun afresh.
        deleted: The keys of the segments whose names stay taken.
        outcomes: Those of the archived tests, by key, as their rows hold them.
        changed_models: By segment, the ids of the arms whose models' rows have changed. Whoever
            uses this empties it.
        head: The store's, as of that entry.
        is_loaded: Whether it has come from the store at all.
        writers: The time of the latest entry of each of the last few workers to write one.
        token_seen: The token of the entry that `load` was told was seen, if it has come by that.
        damage: The rows that were found damaged or missing while it was loaded.
    """

    def __init__(self, settings: Settings, catalogue: CatalogueVersion) -> None:
        self.settings, self.catalogue, self.layout = settings, catalogue, settings.layout
        self.segments: dict[int, StoredStats] = {}
        self.position = 0
        self.token: int | None = None
        self.unsaved: dict[PageId, int] = {}
        self.entries: deque[tuple[int, int]] = deque()  # the journal's, each with its size and time
        self.journal_bytes = self.rows = 0
        self.touched: set[int] = set()
        self.retired: set[str] = set()
        self.clocks: dict[int, int] = {}
        self.clocks_after = 0
        self.token_seen = 0
        self.lately_deleted: dict[int, int] = {}
        self.deleted: set[int] = set()
        self.outcomes: dict[int, str] = {}
        self.changed_models: defaultdict[int, set[int]] = defaultdict(set)
        self.newly_deleted: set[int] = set()
        self.head, self.is_loaded = Head(0, catalogue.token, 0), False
        self.writers: dict[int, int] = {}
        self.damage: set[Place] = set()

    @property
    def slot_rewards(self) -> SlotRewards:
        return self.head.slot_rewards

    @property
    def page_bytes(self) -> int:
        """About what all the pages take, which leave out the many lasting figures that are 0."""
        width = self.layout.width - sum(size for _, size in self.layout.columns.lasting) // 2
        return self.rows * 8 * width + len(self.segments) * _BYTES_OF_A_DESCRIPTION

    def read_news(self, store: Transaction, head: Head) -> News:
        """Read what `apply` needs to bring this replica up to the head."""
        if self.position > head.last:
            raise LostWritesError
        if self.token is None or self.position < head.first - 1:
            raise OutOfDateError
        entries = _read_entries(store, self.position + 1, head.last)
        catalogue = self.catalogue
        if head.catalogue != catalogue.token:
            catalogue = CatalogueVersion.read(store, self.settings)
        return News(entries, head, catalogue)

    def apply(
        self,
        entries: Iterable[bytes],
        head: Head,
        catalogue: CatalogueVersion,
        saved_at: dict[PageId, int] | None = None,
    ) -> None:
        """Apply the entries from `position` up to the head. `saved_at` is for `load`."""
        token, self.token = self.token, None
        for contents in entries:
            entry = Entry.decode(contents)
            if token and entry.previous not in (0, token):
                raise LostWritesError
            self.position, token = self.position + 1, entry.token
            self._apply_entry(entry, {} if saved_at is None else saved_at)
            self.entries.append((max(len(contents), _LEAST_ENTRY_BYTES), entry.time))
            self.journal_bytes += self.entries[-1][0]
        if token and token != head.token:
            raise LostWritesError
        while len(self.entries) > head.last + 1 - head.first:
            self.journal_bytes -= self.entries.popleft()[0]
        if catalogue is not self.catalogue or saved_at is not None:
            self._drop_removed_arms(catalogue)
        if saved_at is None and not self.segments.keys() >= self.touched:
            raise OutOfDateError  # Loading will tell which page is missing.
        self.catalogue, self.head, self.token = catalogue, head, head.token

    def _apply_entry(self, entry: Entry, saved_at: dict[PageId, int]) -> None:
        if self.position - self.clocks_after in (0, 1):
            self.token_seen = entry.token if self.position == self.clocks_after else entry.previous
        if entry.compared and self.position > self.clocks_after:
            self.clocks[entry.worker] = entry.time
        self.writers.pop(entry.worker, None)
        self.writers[entry.worker] = entry.time
        if len(self.writers) > CROWD:
            del self.writers[next(iter(self.writers))]
        for page in entry.saved:
            self.unsaved.pop(page, None)
        for key in entry.deleted:
            if saved_at.get((key, 0), 0) < self.position:
                self._note_deletion(key)
                self._delete(key, saved_at)
                self.outcomes.pop(key, None)
            self.changed_models.pop(key, None)
            self.newly_deleted.add(key)
        for key, outcome in entry.archived:
            if saved_at.get((key, 0), 0) < self.position:
                self._delete(key, saved_at)
                self.outcomes[key] = outcome
        for key, ids in entry.models:
            self.changed_models[key].update(ids)
        for key, description in entry.described:
            self.outcomes.pop(key, None)
            self.lately_deleted.pop(key, None)
            if saved_at.get((key, 0), 0) < self.position:
                description.apply_to(self.segments.setdefault(key, self.layout.new_stats()))
                self.unsaved.setdefault((key, 0), self.position)
                self.touched.add(key)
        self.rows += apply_changes(
            self.segments,
            entry.pages,
            entry.ids,
            self.layout.widened(entry.figures) if len(entry.ids) else entry.figures,
            self.position,
            entry.latest,
            saved_at,
            self.unsaved,
            self.touched,
        )

    def _note_deletion(self, key: int) -> None:
        if (stats := self.segments.get(key)) is not None and stats.test is None:
            self.lately_deleted[key] = stats.since
            if len(self.lately_deleted) > _MOST_DELETIONS:
                del self.lately_deleted[next(iter(self.lately_deleted))]

    def _delete(self, key: int, saved_at: dict[PageId, int]) -> None:
        for page in self.pages_of(key):
            self.unsaved.pop(page, None)
            saved_at.pop(page, None)
        self.touched.discard(key)
        if (stats := self.segments.pop(key, None)) is not None:
            self.rows -= stats.size
            if stats.name is not None:
                self.retired.add(stats.name)

    def test(self, key: int, first_key: int) -> StoredStats | None:
        """A test's statistics, or None if the store has no such test that began with those arms."""
        stats = self.segments.get(key)
        return stats if stats and stats.test and stats.test.first_key == first_key else None

    def pages_of(self, key: int) -> list[PageId]:
        """The pages of a segment that the store may have."""
        if key not in self.segments:
            return []
        numbers = {0, *np.unique(self.segments[key].rows()[0] >> PAGE_BITS).tolist()}
        if self.catalogue.revision > 1:  # a page may have lost its last arm, and await deletion
            every = range((self.catalogue.next_id >> PAGE_BITS) + 1)
            numbers.update(number for number in every if (key, number) in self.unsaved)
        return [(key, number) for number in numbers]

    def _drop_removed_arms(self, catalogue: CatalogueVersion) -> None:
        if len(catalogue.arms) == catalogue.next_id - 1:
            return
        living = np.sort(catalogue.records["id"])
        for key, stats in self.segments.items():
            for arm in stats.keep_only(living):
                self.unsaved.setdefault((key, arm >> PAGE_BITS), self.position)
                self.rows -= 1


def load(
    store: Store, seen: int | None, columns: Columns, read_more: Callable[[Store, Replica], None]
) -> Replica:
    """Read a deployment of format version 2 or 3 whole, in short reads that hold up no worker.

    Others may save pages and drop entries meanwhile. So it reads the journal first, then the pages,
    and then the entries that came since. If it was overtaken even so, it raises OutOfDateError.
    Only the entries after the number `seen` count in `clocks`. The replica has at least those
    `columns`, and `read_more` reads the accumulators' own tables into it. It does without the rows
    that are damaged, and notes them in the replica.
    """
    start, entries, damage = store.read(partial(_read_journal, None))
    assert start.head is not None
    replica = Replica(start.settings.with_columns(columns), CatalogueVersion.first([]))
    saved_at: dict[PageId, int] = {}
    replica.damage = damage | {(table, "") for table in store.read(lambda own: own.lost_tables())}
    for key, contents in read_table(store, replica, PAGES):
        page = Page.decode(contents)
        if page.figures.shape[1] > replica.layout.width and _has_more_columns(store, start):
            raise OutOfDateError
        _add_page(replica, page_id(key), page, saved_at)
    read_more(store, replica)

    def read_rest(reader: Transaction) -> tuple[Meta, list[bytes], CatalogueVersion]:
        meta, later, _ = _read_journal(start.head, reader)
        catalogue = CatalogueVersion.read(reader, meta.settings)
        if meta.head is None or catalogue.token != meta.head.catalogue:
            raise OutOfDateError
        replica.damage |= reader.damage
        return meta, later, catalogue

    end, later, catalogue = store.read(read_rest)
    assert end.head is not None
    if end.settings.columns != start.settings.columns or end.head.repairs != start.head.repairs:
        raise OutOfDateError
    replica.position, replica.settings = start.head.first - 1, end.settings.with_columns(columns)
    replica.clocks_after = end.head.last if seen is None else seen
    entries += later
    replica.apply(entries, end.head, catalogue, saved_at)
    replica.clocks_after, replica.is_loaded = 0, True
    # A page of format version 2 has no manifest until it is saved again. Until then, only the
    # journal can show that a segment's first page is missing.
    for first in ((key, 0) for key in replica.touched):
        stats = replica.segments.get(first[0])
        if stats is None or (stats.created_in < start.head.first and first not in saved_at):
            replica.damage.add((PAGES, page_key(first)))
    if end.head.lineage == 0:
        listed = set(store.read(lambda reader: reader.keys(rows.manifest_of(PAGES))))
        for id in (id for id in saved_at if page_key(id) not in listed):
            replica.unsaved.setdefault(id, replica.position)
    return replica


def read_table(store: Store, replica: Replica, table: str) -> Iterator[tuple[str, bytes]]:
    """Give the keys and contents of a table's rows, in order. It reads a few at a time."""

    def read(keys: list[str], reader: Transaction) -> list[bytes | None]:
        found = rows.get(reader, table, keys)
        replica.damage |= reader.damage
        return found

    keys = sorted(store.read(partial(rows.keys, table=table)), key=lambda key: (len(key), key))
    for i in range(0, len(keys), KEYS_AT_ONCE):
        some = keys[i : i + KEYS_AT_ONCE]
        found = store.read(partial(read, some))
        yield from ((key, each) for key, each in zip(some, found, strict=True) if each is not None)


def _has_more_columns(store: Store, before: Meta) -> bool:
    meta = store.read(read_meta)
    return meta is None or meta.settings.columns != before.settings.columns


def _add_page(replica: Replica, id: PageId, page: Page, saved_at: dict[PageId, int]) -> None:
    key = id[0]
    if page.description is not None:
        page.description.apply_to(replica.segments.setdefault(key, replica.layout.new_stats()))
    if key in replica.segments:  # if not, it was deleted or created meanwhile: the journal tells
        if len(page.ids):
            replica.rows += replica.segments[key].add(
                page.ids, replica.layout.widened(page.figures)
            )
        saved_at[id] = page.entry


def _read_journal(after: Head | None, store: Transaction) -> tuple[Meta, list[bytes], set[Place]]:
    """Give the head, the entries up to it (all, or those after an earlier head), and any damage."""
    meta = read_meta(store)
    if meta is None or meta.head is None:
        raise OutOfDateError
    head = meta.head
    entries = _read_entries(store, head.first if after is None else after.last + 1, head.last)
    if after is not None:
        link = Entry.decode(entries[0]).previous if entries else head.token
        if link not in (0, after.token):
            raise OutOfDateError
    return meta, entries, store.damage


def _read_entries(store: Transaction, first: int, last: int) -> list[bytes]:
    keys = [f"{number:x}" for number in range(first, last + 1)]
    found = rows.get(store, JOURNAL, keys)
    if None in found:
        meta = read_meta(store)
        if not (meta and meta.head and meta.head.first <= first and last <= meta.head.last):
            raise OutOfDateError
        store.damage |= {(JOURNAL, key) for key, each in zip(keys, found, strict=True) if not each}
    return [contents or BLANK_ENTRY for contents in found]
