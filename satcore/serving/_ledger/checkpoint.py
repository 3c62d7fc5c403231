"""Keeps the journal short, by saving a few pages at a time and dropping the entries before them."""

from itertools import islice

from satcore.serving._ledger import rows
from satcore.serving._ledger.head import Head
from satcore.serving._ledger.journal import Page, PageId, loss_of, page_key
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rows import JOURNAL, PAGES
from satcore.serving._stores.protocol import KEYS_AT_ONCE, Transaction

# The journal is kept as large as the pages, and at least this. A worker that lags by more than
# that does better to load the pages.
LEAST_JOURNAL_BYTES = 2 << 20
# A busy fleet could turn that over between two syncs of one worker, so entries that are this young
# may make it this many times as large.
_YOUNG, _MOST_GROWTH = 10_000_000, 8
_LEAST_BUDGET = 4000


def shorten_journal(
    store: Transaction, head: Head, replica: Replica, gone: set[int], appended: int, now: int
) -> list[PageId]:
    """Save the pages that the oldest entries need, drop those entries, and list the pages.

    It saves about twice as many bytes as the fold appends, so the journal shrinks, and no fold
    writes much more than it changed. The replica must be at the head.
    """
    usual, first, total = (
        max(LEAST_JOURNAL_BYTES, replica.page_bytes),
        head.first,
        replica.journal_bytes,
    )
    for size, time in islice(replica.entries, min(max(0, len(replica.entries) - 1), KEYS_AT_ONCE)):
        if total <= usual * (_MOST_GROWTH if abs(now - time) < _YOUNG else 1):
            break
        first, total = first + 1, total - size
    saved: list[PageId] = []
    budget = max(2 * appended, _LEAST_BUDGET)
    for page, changed_in in replica.unsaved.items():
        if changed_in >= first:
            break
        if budget <= 0:
            first = max(changed_in, head.first)
            break
        if page[0] not in gone:
            budget -= save_page(store, replica, page)
            saved.append(page)
    for number in range(head.first, first):
        rows.delete(store, JOURNAL, f"{number:x}")
    head.first = first
    return saved


def save_page(store: Transaction, replica: Replica, id: PageId) -> int:
    """Write a page as the replica has it, or delete it if it is empty. Return its size."""
    page = Page.of(replica.segments[id[0]], id[1], replica.position)
    contents = page.encode()
    if len(page.ids) or page.description is not None:
        loss = loss_of(replica.layout, page.ids, page.figures)
        rows.put(store, PAGES, page_key(id), contents, None, loss, rows.header_of(contents))
    else:
        rows.delete(store, PAGES, page_key(id))
    return len(contents)
