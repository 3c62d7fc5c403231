"""What has been counted waits here until its window closes."""

import numpy as np

from satcore.serving._counting import Counted
from satcore.serving._listing import Listing
from satcore.serving._records import Records, grouped, joined, new_token
from satcore.serving._stores.protocol import Transaction

# A change to one arm's statistics, dated by its decision.
ENTRY = np.dtype(
    [
        ("segment", "<u8"),
        ("arm", "<u8"),
        ("born", "<u4"),
        ("count", "<u4"),
        ("time", "<i8"),
        ("sum", "<f8"),
    ]
)
_SHELF = "pending"
_SLICES = 64  # of a window. A sync rewrites only the slice that is closing.


def entries_of(counted: Counted, listing: Listing) -> Records:
    size = len(counted.decisions)
    entries = np.empty(size + len(counted.rewards), ENTRY)
    for part, stamps, counts, sums in (
        (entries[:size], counted.decisions, 1, 0),
        (entries[size:], counted.rewards, counted.supplies, counted.gains),
    ):
        for field in ("segment", "arm", "time"):
            part[field] = stamps[field]
        part["born"], part["count"], part["sum"] = listing.births(stamps), counts, sums
    return entries


def advance(store: Transaction, entries: Records, now: int, window: int) -> Records:
    """Add the entries, and take out all whose window has closed."""
    keys = list(store.ranked(_SHELF, now - window))
    entries = joined(np.frombuffer(b"".join(store.get(_SHELF, keys)), ENTRY), entries)
    for key in keys:
        store.delete(_SHELF, key)
    closed = entries["time"] <= now - window
    waiting = entries.compress(~closed)
    for _, block in grouped(waiting, waiting["time"] // (window // _SLICES + 1)):
        store.put(_SHELF, f"{new_token():x}", block.tobytes(), int(block["time"].min()))
    return entries.compress(closed)
