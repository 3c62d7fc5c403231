"""The store of a single process."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from heapq import heappop, heappush

from satcore.serving._stores.protocol import Row, Store, T, Transaction, fork_guard

_MISSING = Row(b"", None)


class _Shelf:
    def __init__(self) -> None:
        self.rows: dict[str, Row] = {}
        self.heap: list[tuple[int, str]] = []  # with outdated ranks, until they come to the top


class _Transaction(Transaction):
    def __init__(self, shelves: defaultdict[str, _Shelf]) -> None:
        super().__init__()
        self._shelves = shelves

    def fetch(self, shelf: str, keys: Sequence[str]) -> list[bytes]:
        rows = self._shelves[shelf].rows
        return [rows.get(key, _MISSING).value for key in keys]

    def ranked(self, shelf: str, highest: int) -> dict[str, int]:
        rows, heap = self._shelves[shelf].rows, self._shelves[shelf].heap
        while heap and rows.get(heap[0][1], _MISSING).rank != heap[0][0]:
            heappop(heap)
        found, nodes = {}, [0]
        for node in nodes:
            if node < len(heap) and heap[node][0] <= highest:
                rank, key = heap[node]
                nodes += (2 * node + 1, 2 * node + 2)
                if rows.get(key, _MISSING).rank == rank:
                    found[key] = rank
        return found

    def commit(self) -> None:
        for name, keys in self.deleted.items():
            for key in keys:
                self._shelves[name].rows.pop(key, None)
        for name, rows in self.written.items():
            shelf = self._shelves[name]
            for key, row in rows.items():
                if row.rank is not None and row.rank != shelf.rows.get(key, _MISSING).rank:
                    heappush(shelf.heap, (row.rank, key))
                shelf.rows[key] = row


class MemoryStore(Store):
    def __init__(self) -> None:
        self._shelves: defaultdict[str, _Shelf] = defaultdict(_Shelf)
        self._committing: _Transaction | None = None

    def __str__(self) -> str:
        return "memory"

    def transact(self, work: Callable[[Transaction], T]) -> T:
        with fork_guard:
            self._commit()  # finishes one that Ctrl-C cut short
            transaction = _Transaction(self._shelves)
            result = work(transaction)
            self._committing = transaction
            self._commit()
        return result

    def _commit(self) -> None:
        if self._committing is not None:
            self._committing.commit()
        self._committing = None
