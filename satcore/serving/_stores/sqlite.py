"""The store of one machine's workers.

Each transaction has a connection of its own, so none is ever inherited by a fork.
"""

import re
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from satcore._text import from_utf8, utf8
from satcore.serving._stores import protocol
from satcore.serving._stores.protocol import (
    FOREVER,
    NoStoreError,
    Row,
    Store,
    StoreError,
    T,
    Transaction,
    fork_guard,
)

_BUSY_WAIT = 0.1  # SQLite's own wait is deaf to Ctrl-C, so it is short and repeated
# Rows are large. A deleted one is overwritten with zeros, since it may hold users' contexts.
_TUNING = ("PRAGMA page_size = 16384", "PRAGMA secure_delete = true")
_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS satcore_rows (
        deployment BLOB NOT NULL, shelf TEXT NOT NULL, key TEXT NOT NULL,
        rank INTEGER, value BLOB NOT NULL, PRIMARY KEY (deployment, shelf, key))""",
    "CREATE INDEX IF NOT EXISTS satcore_ranks ON satcore_rows (deployment, shelf, rank)",
)
_IN_TABLE = "FROM satcore_rows WHERE deployment = ? AND shelf = ?"


class _Transaction(Transaction):
    def __init__(self, connection: sqlite3.Connection, deployment: bytes) -> None:
        super().__init__()
        self._connection, self._deployment = connection, deployment

    def fetch(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        query = f"SELECT key, value {_IN_TABLE} AND key IN ({','.join('?' * len(keys))})"
        found = dict(self._connection.execute(query, (self._deployment, table, *keys)))
        return [found.get(key) for key in keys]

    def timed(self, table: str, until: int, after: int = FOREVER) -> dict[str, int]:
        select = f"SELECT key, rank {_IN_TABLE} AND rank"
        parameters = self._deployment, table, until, self._deployment, table, after
        return dict(self._connection.execute(f"{select} <= ? UNION ALL {select} > ?", parameters))

    def keys(self, table: str) -> list[str]:
        found = self._connection.execute(f"SELECT key {_IN_TABLE}", (self._deployment, table))
        return [key for (key,) in found]

    def scan(self) -> Iterator[tuple[str, str, Row]]:
        query = "SELECT shelf, key, value, rank FROM satcore_rows WHERE deployment = ?"
        for table, key, value, rank in self._connection.execute(query, (self._deployment,)):
            yield table, key, Row(value, rank)

    def deployments(self) -> list[str]:
        query = "SELECT DISTINCT deployment FROM satcore_rows WHERE shelf = 'meta'"
        return [from_utf8(name) for (name,) in self._connection.execute(query)]

    def erase(self) -> None:
        self._connection.execute(
            "DELETE FROM satcore_rows WHERE deployment = ?", (self._deployment,)
        )

    def commit(self) -> None:
        for table, keys in self.deleted.items():
            self._connection.executemany(
                f"DELETE {_IN_TABLE} AND key = ?", [(self._deployment, table, key) for key in keys]
            )
        for table, rows in self.written.items():
            self._connection.executemany(
                "REPLACE INTO satcore_rows VALUES (?, ?, ?, ?, ?)",
                [(self._deployment, table, key, row.time, row.value) for key, row in rows.items()],
            )
        self._connection.execute("COMMIT")


class SQLiteStore(Store):
    def __init__(self, path: str, deployment: str) -> None:
        if path in ("", ":memory:") or "\0" in path:
            raise ValueError("a SQLite store needs the path of a file; for memory, pass store=None")
        self._path, self._deployment = Path(path).absolute(), utf8(deployment)
        option = re.search(r"\?(\w+)=", path)
        if option and not self._path.exists():
            raise ValueError(f"a SQLite store's URL takes no option, but it has {option[1]!r}")

    def __str__(self) -> str:
        return f"sqlite:///{self._path}"

    def transact(self, work: Callable[[_Transaction], T]) -> T:
        if not self._path.exists():
            # Only the owner may read a new file. If it cannot be made, SQLite will say why.
            with fork_guard(), suppress(OSError):
                self._path.resolve().touch(0o600, exist_ok=False)
        return self._run(work, "rwc", (*_TUNING, "BEGIN IMMEDIATE", *_SCHEMA))

    def read(self, work: Callable[[_Transaction], T]) -> T:
        if not self._path.exists():
            raise NoStoreError(f"cannot use {self}: there is no such file")
        # Not "ro", which could not roll back what a killed writer left.
        return self._run(work, "rw", ("PRAGMA query_only = true", "BEGIN"))

    def deployments(self) -> list[str]:
        return self.read(_Transaction.deployments)

    def erase(self) -> None:
        self.transact(_Transaction.erase)
        # Rebuilding the file drops its free pages, in which an earlier satcore left deleted rows.
        self._run(lambda transaction: None, "rw", ("VACUUM", "BEGIN"))

    def _run(self, work: Callable[[_Transaction], T], mode: str, opening: Sequence[str]) -> T:
        uri, deadline = f"{self._path.as_uri()}?mode={mode}", time.monotonic() + protocol.PATIENCE
        while True:
            try:
                with (
                    fork_guard(),
                    closing(
                        sqlite3.connect(uri, timeout=_BUSY_WAIT, isolation_level=None, uri=True)
                    ) as connection,
                ):
                    for statement in opening:
                        connection.execute(statement)
                    transaction = _Transaction(connection, self._deployment)
                    result = work(transaction)
                    transaction.commit()
                    return result
            except sqlite3.Error as error:
                busy = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
                if not busy or time.monotonic() > deadline:
                    cause = error if self._path.parent.exists() else "there is no such folder"
                    kind = NoStoreError if "no such table" in str(error) else StoreError
                    raise kind(f"cannot use {self}: {cause}") from error
            time.sleep(0.002)  # lets a waiting fork have the guard
