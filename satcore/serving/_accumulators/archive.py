"""Moves finished tests that nobody views out of the workers' memory, and brings them back.

An archived test keeps its figures in a row that no worker loads. Workers keep only its *outcome*,
which is enough to go on showing its shipped arm. A decision or an edit restores it.
"""

import json
import zlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from satcore._core.serving.plan import TestPlan
from satcore._core.serving.stats import StoredStats
from satcore.serving._columns import Layout
from satcore.serving._ledger import rows
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.journal import Changes, Page, loss_of
from satcore.serving._ledger.replica import Replica, read_table
from satcore.serving._ledger.rows import ARCHIVE, DELETED, OUTCOMES, SHARES
from satcore.serving._ledger.scheme import Accumulator, Observed
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import KEYS_AT_ONCE, NEVER, OutOfDateError, Store, Transaction

_WEEK = 7 * 86_400_000_000


class Outcome(NamedTuple):
    """The shipped arm of a test, with what its tickets and `open` need of the test's plan."""

    arm: str
    position: int
    first_key: int
    is_added: bool
    lists: Sequence[int]

    @classmethod
    def of(cls, plan: TestPlan) -> Self:
        assert plan.shipped is not None
        is_added = plan.shipped >= plan.first_added
        return cls(plan.arms[plan.shipped], plan.shipped, plan.first_key, is_added, plan.lists)

    def as_plan(self) -> TestPlan:
        """Give a plan in which only the shipped arm has its name."""
        arms = (*[""] * self.position, self.arm)
        plan = TestPlan(arms, self.first_key, NEVER, self.position)
        return plan._replace(added=int(self.is_added), lists=tuple(self.lists))

    @classmethod
    def decode(cls, text: str) -> Self:
        return cls(*json.loads(text))


def archived_at(plan: TestPlan, settings: Settings) -> int:
    """Give the time at which a finished test is archived, unless it has had a decision by then."""
    return plan.counted_at + settings.window + _WEEK


def decisions_of(layout: Layout, stats: StoredStats | None) -> int:
    """Count a test's decisions, open or closed."""
    return round(stats.total(layout["open"]) + stats.total(layout["count"])) if stats else 0


class Archive(Accumulator):
    """Keeps what workers know of the tests that have left their memory, archived or deleted."""

    def load(self, store: Store, replica: Replica) -> None:
        keys = store.read(partial(rows.keys, table=DELETED))
        replica.deleted = {int(key, 16) for key in keys if rows.is_number(key)}
        for key, contents in read_table(store, replica, OUTCOMES):
            replica.outcomes[int(key, 16)] = contents.decode()

    def load_rest(self, store: Store, replica: Replica) -> None:
        keys = list(replica.outcomes)
        for i in range(0, len(keys), KEYS_AT_ONCE):
            replica.segments |= store.read(partial(read, replica, keys[i : i + KEYS_AT_ONCE]))
        absent = [f"{key:x}" for key in keys if key not in replica.segments]
        if absent and None in store.read(partial(rows.get, table=OUTCOMES, keys=absent)):
            raise OutOfDateError  # a worker has restored one meanwhile

    def follow(self, replica: Replica) -> None:
        replica.deleted |= replica.newly_deleted

    def add(self, draft: Draft, observed: Observed) -> None:
        """Archive the draft's idle tests, but for those that this sync changes."""
        changed = observed.changes.segments
        for key in draft.idle and draft.idle.difference(changed.tolist(), draft.described):
            if (stats := draft.stats(key)) is None or (plan := stats.test) is None:
                continue
            outcome = json.dumps(Outcome.of(plan))
            page = Page.of(stats, 0, draft.entry)
            contents, loss = page.encode(), loss_of(draft.layout, page.ids, page.figures)
            whole, stand_in = zlib.compress(contents), zlib.compress(rows.header_of(contents))
            rows.put(draft.store, ARCHIVE, f"{key:x}", whole, None, loss, stand_in)
            rows.put(draft.store, OUTCOMES, f"{key:x}", outcome.encode())
            draft.delete_pages(key)
            draft.archived[key] = outcome
        for key in (*draft.archived, *draft.deleted):
            rows.delete(draft.store, SHARES, f"{key:x}")


def restore(draft: Draft, key: int) -> None:
    """Bring a test back, if it is archived. One of which only the outcome is left stays so."""
    if not draft.is_archived(key) or not (
        contents := rows.get(draft.store, ARCHIVE, [f"{key:x}"])[0]
    ):
        return
    page = _decode(contents)
    assert page.description is not None
    assert page.description.test is not None
    plan = page.description.test._replace(counted_at=NEVER, decisions=-1)
    draft.described[key] = page.description._replace(created_in=draft.entry, test=plan)
    segments = np.full(len(page.ids), key, np.uint64)
    draft.warm_starts[key] = [Changes(segments, page.ids, draft.layout.widened(page.figures))]
    rows.delete(draft.store, ARCHIVE, f"{key:x}")
    rows.delete(draft.store, OUTCOMES, f"{key:x}")


def read(replica: Replica, keys: Sequence[int], store: Transaction) -> dict[int, StoredStats]:
    """Read the statistics of those of these tests that are still archived."""
    found = {}
    contents = rows.get(store, ARCHIVE, [f"{key:x}" for key in keys])
    for key, each in zip(keys, contents, strict=True):
        if each is not None:
            page, found[key] = _decode(each), replica.layout.new_stats()
            assert page.description is not None
            page.description.apply_to(found[key])
            found[key].add(page.ids, replica.layout.widened(page.figures))
    replica.damage |= store.damage
    return found


def _decode(contents: bytes) -> Page:
    try:
        return Page.decode(zlib.decompress(contents))
    except zlib.error as error:
        raise ValueError(f"an archived test is malformed: {error}") from None
