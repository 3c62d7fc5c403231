"""Purges what is kept only to notice repeats, once the retention has passed.

One worker must not purge what the others need. So the longest retention in use rules, and a time
is believed only after it has stood for a while without any worker showing an earlier one.
"""

from satcore.serving._ledger import rows
from satcore.serving._ledger.clock import tolerance
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.head import Head
from satcore.serving._ledger.numbers import Numbers
from satcore.serving._ledger.rows import EARLIEST, NUMBERS
from satcore.serving._ledger.scheme import Scheme

_MINUTE, _HOUR = 60_000_000, 3_600_000_000
_MOST_ROWS = 1000  # of each table, in one transaction


def note_worker(head: Head, now: int, window: int, retention: int) -> None:
    """Let the head know this worker's retention and clock, before anything is purged."""
    if retention > head.retention or (
        retention == head.retention and now - head.retention_seen >= window
    ):
        head.retention, head.retention_seen = retention, max(now, head.retention_seen)
    if now < head.next_purge - tolerance(window):
        head.next_purge = now


def purge(draft: Draft, scheme: Scheme, numbers: Numbers, retention: int) -> None:
    """Purge up to the head's `next_purge` if that has stood long enough.

    It sets that anew once nothing is left, which may take several transactions.
    """
    store, head, now, window = draft.store, draft.head, draft.now, draft.settings.window
    if now - head.next_purge < min(max(window, _MINUTE), _HOUR, head.retention // 4):
        return
    for accumulator in scheme.accumulators:
        accumulator.purge(draft, head.next_purge)
    too_old, is_done = head.next_purge - window - head.retention, True
    for table in (NUMBERS, EARLIEST, *scheme.segments.expiring_tables):
        rewritten, old = store.written.get(table, {}), store.timed(table, too_old, most=_MOST_ROWS)
        keys, is_done = (
            [key for key in old if key not in rewritten],
            is_done and len(old) < _MOST_ROWS,
        )
        if table == NUMBERS:
            workers = [int(key, 16) for key in keys if rows.is_number(key)]
            numbers.fetch(workers)
            head.purged_entry = max([head.purged_entry, *(numbers.of(w).entry for w in workers)])
        for key in keys:
            rows.delete(store, table, key)
            head.purged_through = max(head.purged_through, too_old)
    if is_done:
        spares, head.next_purge = head.spare_secrets.items(), now
        head.spare_secrets = {key: time for key, time in spares if time > too_old}
        if head.retention_seen < too_old:  # the worker that wanted it is gone
            head.retention, head.retention_seen = retention, now
