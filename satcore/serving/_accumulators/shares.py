"""The shares with which the decisions of tests were drawn, which a verdict's proof needs.

A worker numbers each set of shares that it draws by, and a ticket carries that number. The sets are
kept in pages of neighbouring numbers, until a while after their decisions' windows have closed.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate, pairwise

import numpy as np

from satcore._core.serving.queue import SHARES_IN_A_PAGE
from satcore.serving._ledger import rows
from satcore.serving._ledger.rows import SHARES
from satcore.serving._stores.protocol import Transaction


class DrawnShares:
    """One transaction's view of them. `own` are those that the syncing worker brings."""

    def __init__(self, store: Transaction, worker: int, own: Mapping[int, bytes]) -> None:
        self._store, self._worker, self._own = store, worker, own

    def write(self, time: int) -> None:
        pages: defaultdict[int, dict[int, bytes]] = defaultdict(dict)
        for number, shares in self._own.items():
            pages[number // SHARES_IN_A_PAGE][number] = shares
        for page, sets in pages.items():
            header = {"numbers": list(sets), "sizes": list(map(len, sets.values()))}
            contents = rows.pack(header, np.frombuffer(b"".join(sets.values())))
            rows.put(self._store, SHARES, _key(self._worker, page), contents, time)

    def find(self, wanted: Iterable[tuple[int, int]]) -> dict[tuple[int, int], bytes]:
        """Give shares by worker and number, without those that have been purged."""
        found = {(self._worker, number): shares for number, shares in self._own.items()}
        missing = set(wanted) - found.keys()
        pages = list({(worker, number // SHARES_IN_A_PAGE) for worker, number in missing})
        stored = rows.get(self._store, SHARES, [_key(*page) for page in pages])
        for (worker, _), contents in zip(pages, stored, strict=True):
            if contents is not None:
                header, data = rows.unpack(contents)
                spans = pairwise(accumulate(header["sizes"], initial=0))
                for number, (start, end) in zip(header["numbers"], spans, strict=True):
                    found[worker, number] = bytes(data[start:end])
        return found


def _key(worker: int, page: int) -> str:
    return f"{worker:x}:{page:x}"
