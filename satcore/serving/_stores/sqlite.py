"""The store of one machine's workers.

Each transaction has a connection of its own, so none is ever inherited by a fork.
"""

import re
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from satcore._text import from_utf8, utf8
from satcore.serving._stores import protocol, turns
from satcore.serving._stores.protocol import (
    ERASED,
    KEYS_AT_ONCE,
    META,
    NoStoreError,
    Row,
    StoreError,
    fork_guard,
)
from satcore.serving._stores.turns import TURN, Change, SharedStore, SharedTransaction

_BUSY_WAIT = 0.1  # SQLite's own wait is deaf to Ctrl-C, so it is short and repeated
_SET_UP = (
    "PRAGMA page_size = 16384",  # since rows are large
    "BEGIN IMMEDIATE",
    """CREATE TABLE IF NOT EXISTS satcore_rows (
        deployment BLOB NOT NULL, shelf TEXT NOT NULL, key TEXT NOT NULL,
        rank INTEGER, value BLOB NOT NULL, PRIMARY KEY (deployment, shelf, key))""",
    "CREATE INDEX IF NOT EXISTS satcore_ranks ON satcore_rows (deployment, shelf, rank)",
)
_IN_TABLE = "FROM satcore_rows WHERE deployment = ? AND shelf = ?"
# A key that is not ASCII is damaged, and may not even be text. So its row counts as missing.
_LISTED = f"{_IN_TABLE} AND key NOT GLOB '*[^ -~]*'"
_WRITE = "REPLACE INTO satcore_rows VALUES (?, ?, ?, ?, ?)"
_NOW = "CAST((julianday('now') - 2440587.5) * 86400e6 AS INTEGER)"


class _Connection:
    """Runs statements on one deployment's rows, and waits for a file that is locked."""

    def __init__(self, connection: sqlite3.Connection, deployment: bytes) -> None:
        self.raw, self.deployment = connection, deployment
        self._lock = threading.RLock()  # A lease is renewed from another thread.

    def execute(self, statement: str, *parameters: object) -> list[Any]:
        deadline = time.monotonic() + protocol.PATIENCE
        while True:
            try:
                with self._lock:
                    return self.raw.execute(statement, parameters).fetchall()
            except sqlite3.OperationalError as error:
                is_busy = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
                if not is_busy or time.monotonic() > deadline:
                    raise

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Lock the file, unless it is locked already. After an error, closing it rolls back."""
        with self._lock:
            if self.raw.in_transaction:
                yield
            else:
                self.execute("BEGIN IMMEDIATE")
                yield
                self.execute("COMMIT")


class _Transaction(SharedTransaction):
    def __init__(self, connection: _Connection) -> None:
        self._connection, self._deployment = connection, connection.deployment
        self._execute = connection.execute
        super().__init__()

    def _look(self) -> tuple[bytes, bool, None]:
        query = f"SELECT CAST(value AS BLOB), rank - {_NOW} {_IN_TABLE}"
        version, left = (self._execute(query, self._deployment, TURN) or [(b"", 0)])[0]
        # A lease that is too long was taken before the machine's clock was set back.
        return version, 0 < (left or 0) < 2e6 * turns.LEASE, None

    def _swap(self, old: bytes, new: bytes, lease: float, changes: Sequence[Change]) -> bool:
        name, run_many = self._deployment, self._connection.raw.executemany
        with self._connection.writing():
            if self._look()[0] != old:
                return False
            turn = f"REPLACE INTO satcore_rows VALUES (?, ?, '', ? + {_NOW}, ?)"
            self._execute(turn, name, TURN, round(lease * 1e6) or protocol.NEVER, new)
            deleted = [(name, table, key) for table, key, row in changes if row is None]
            run_many(f"DELETE {_IN_TABLE} AND key = ?", deleted)
            run_many(_WRITE, [(name, *at, row.time, row.value) for *at, row in changes if row])
        return True

    def fetch(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        query = f"SELECT key, CAST(value AS BLOB) {_IN_TABLE} AND key IN "
        marks = f"({','.join('?' * len(keys))})"
        found = dict(self._execute(query + marks, self._deployment, table, *keys))
        return [found.get(key) for key in keys]

    def fetch_times(
        self, tables: Sequence[str], until: int, after: int, most: int
    ) -> list[tuple[str, int]]:
        select = f"SELECT * FROM (SELECT key, rank {_LISTED} AND rank %s ? ORDER BY rank LIMIT ?)"
        query = " UNION ALL ".join([select % "<=", select % ">"] * len(tables))
        ranges = [
            (self._deployment, table, end, most) for table in tables for end in (until, after)
        ]
        return self._execute(query, *(parameter for each in ranges for parameter in each))

    def keys(self, table: str) -> list[str]:
        return [key for (key,) in self._execute(f"SELECT key {_LISTED}", self._deployment, table)]

    def scan(self) -> Iterator[tuple[str, str, Row]]:
        self._execute("BEGIN")
        self._look()  # which waits for the lock that the transaction then keeps
        query = """SELECT shelf, key, CAST(value AS BLOB), rank FROM satcore_rows
            WHERE deployment = ? AND shelf <> ? AND shelf || key NOT GLOB '*[^ -~]*'"""
        for table, key, value, rank in self._connection.raw.execute(
            query, (self._deployment, TURN)
        ):
            yield table, key, Row(value, rank)


class SQLiteStore(SharedStore):
    def __init__(self, path: str, deployment: str) -> None:
        if path in ("", ":memory:") or "\0" in path:
            raise ValueError("a SQLite store needs the path of a file; for memory, pass store=None")
        self._path, self._deployment = Path(path).absolute(), utf8(deployment)
        option = re.search(r"\?(\w+)=", path)
        if option and not self._path.exists():
            raise ValueError(f"a SQLite store's URL takes no option, but it has {option[1]!r}")

    def __str__(self) -> str:
        return f"sqlite:///{self._path}"

    @contextmanager
    def _connected(self, mode: str = "rw") -> Iterator[_Connection]:
        """Even a reader's mode is not "ro", which could not roll back what a killed writer left."""
        # The whole path is quoted, since SQLite refuses a URI that names a Windows share's host.
        uri = f"file:{quote(bytes(self._path), safe='')}?mode={mode}"
        try:
            with (
                fork_guard(),
                closing(
                    sqlite3.connect(
                        uri,
                        timeout=_BUSY_WAIT,
                        isolation_level=None,
                        check_same_thread=False,
                        uri=True,
                    )
                ) as opened,
            ):
                connection = _Connection(opened, self._deployment)
                # A deleted row is overwritten with zeros, since it may hold users' contexts.
                connection.execute("PRAGMA secure_delete = true")
                yield connection
        except sqlite3.Error as error:
            if mode == "rw" and not self._path.exists():
                raise NoStoreError(f"cannot use {self}: there is no such file") from None
            cause = error if self._path.parent.exists() else "there is no such folder"
            kind = NoStoreError if "no such table" in str(error) else StoreError
            raise kind(f"cannot use {self}: {cause}") from error

    @contextmanager
    def _begun(self, *, sets_up: bool) -> Iterator[_Transaction]:
        if sets_up and not self._path.exists():
            # Only the owner may read a new file. If it cannot be made, SQLite will say why.
            with fork_guard(), suppress(OSError):
                self._path.resolve().touch(0o600, exist_ok=False)
        with self._connected("rwc" if sets_up else "rw") as connection:
            for statement in _SET_UP if sets_up else ():
                connection.execute(statement)
            yield _Transaction(connection)
            if sets_up:
                connection.execute("COMMIT")

    def append(self, key: str, rows: Mapping[str, Row]) -> bool:
        name = self._deployment
        with self._connected() as connection:
            if connection.execute("PRAGMA journal_mode") == [("wal",)]:
                connection.execute("PRAGMA synchronous = NORMAL")  # The next fold flushes it.
            with connection.writing():
                exists = connection.execute(
                    f"SELECT 1 {_IN_TABLE} AND key = 'settings'", name, META
                )
                for table, row in rows.items() if exists else ():
                    connection.execute(_WRITE, name, table, key, row.time, row.value)
        return bool(exists)

    def expect_crowd(self) -> None:
        """Turn on the write-ahead log, with which no append waits for the disk or for a reader.

        It is not on from the start, since a reader of such a file must be able to write beside it.
        """
        with suppress(StoreError), self._connected() as connection:
            connection.execute("PRAGMA journal_mode = WAL")

    def deployments(self) -> list[str]:
        with self._connected() as connection:
            query = "SELECT DISTINCT deployment FROM satcore_rows WHERE shelf = ?"
            return [from_utf8(name) for (name,) in connection.execute(query, META)]

    def erase(self) -> None:
        step = f"""DELETE FROM satcore_rows WHERE rowid IN (SELECT rowid FROM satcore_rows
            WHERE deployment = ? AND shelf NOT IN (?, ?) LIMIT {KEYS_AT_ONCE})"""
        for kept in (META, ERASED):
            has_more = True
            while has_more:
                with self._connected() as connection:
                    connection.execute(step, self._deployment, kept, ERASED)
                    has_more = connection.raw.total_changes == KEYS_AT_ONCE
                time.sleep(0.005)  # lets the other deployments' workers have the file
        # Rebuilding the file drops its free pages, in which an earlier satcore left deleted rows.
        with self._connected() as connection:
            connection.execute("VACUUM")
