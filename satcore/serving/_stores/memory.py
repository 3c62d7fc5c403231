"""The store of a single process."""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from satcore.serving._stores.protocol import ERASED, META, Row, Store, T, Transaction, fork_guard


class _Table:
    def __init__(self) -> None:
        self.rows: dict[str, Row] = {}
        self.by_time: list[tuple[int, str]] = []

    def set(self, key: str, row: Row | None) -> None:
        """Write or delete a row. Doing it again finishes a call that Ctrl-C cut short."""
        old = self.rows.get(key)
        if old is not None and old.time is not None:
            self._index((old.time, key), present=False)
        if row is None:
            self.rows.pop(key, None)
            return
        self.rows[key] = row
        if row.time is not None:
            self._index((row.time, key), present=True)

    def _index(self, entry: tuple[int, str], *, present: bool) -> None:
        start = bisect_left(self.by_time, entry)
        end = start + 1 if self.by_time[start : start + 1] == [entry] else start
        self.by_time[start:end] = [entry] if present else []


class _Transaction(Transaction):
    def __init__(self, tables: defaultdict[str, _Table]) -> None:
        super().__init__()
        self._tables = tables

    def fetch(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        rows = self._tables[table].rows
        return [rows[key].value if key in rows else None for key in keys]

    def fetch_times(
        self, tables: Sequence[str], until: int, after: int, most: int
    ) -> Iterator[tuple[str, int]]:
        for table in tables:
            by_time = self._tables[table].by_time
            end, start = bisect_left(by_time, (until + 1,)), bisect_left(by_time, (after + 1,))
            found = by_time[: min(end, most)] + by_time[start : start + most]
            yield from ((key, time) for time, key in found)

    def keys(self, table: str) -> list[str]:
        return list(self._tables[table].rows)

    def scan(self) -> Iterator[tuple[str, str, Row]]:
        for name, table in self._tables.items():
            yield from ((name, key, row) for key, row in table.rows.items())

    def commit(self) -> None:
        for table, keys in self.deleted.items():
            for key in keys:
                self._tables[table].set(key, None)
        for table, rows in self.written.items():
            for key, row in rows.items():
                self._tables[table].set(key, row)


class MemoryStore(Store):
    def __init__(self) -> None:
        self._tables: defaultdict[str, _Table] = defaultdict(_Table)
        self._committing: _Transaction | None = None
        self._random = os.urandom(32)

    @property
    def salt(self) -> bytes:
        return b"%b%d:" % (self._random, os.getpid())  # a fork has a store of its own

    def __str__(self) -> str:
        return "memory"

    def transact(
        self,
        work: Callable[[Transaction], T],
        patience: float | None = None,
        *,
        sets_up: bool = False,
    ) -> T:
        with fork_guard():
            self._commit()  # finishes one that Ctrl-C cut short
            transaction = _Transaction(self._tables)
            result = work(transaction)
            self._committing = transaction
            self._commit()
        return result

    def read(self, work: Callable[[Transaction], T]) -> T:
        with fork_guard():
            self._commit()
            return work(_Transaction(self._tables))

    def append(self, key: str, rows: Mapping[str, Row]) -> bool:
        def put(transaction: Transaction) -> bool:
            exists = transaction.get(META, ["settings"]) != [None]
            for table in rows if exists else ():
                transaction.put(table, key, *rows[table])
            return exists

        return MemoryStore.transact(self, put)

    def deployments(self) -> list[str]:
        return []  # it knows no names

    def erase(self) -> None:
        with fork_guard():
            self._committing = None
            self._tables = defaultdict(_Table, {ERASED: self._tables[ERASED]})

    def _commit(self) -> None:
        if self._committing is not None:
            self._committing.commit()
        self._committing = None
