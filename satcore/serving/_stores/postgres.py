"""A store on PostgreSQL. Workers take turns, in order of arrival, under an advisory lock."""

import os
import selectors
import socket
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import blake2s
from typing import Any
from urllib.parse import quote

from satcore._extras import needs_extra
from satcore._text import from_utf8, utf8
from satcore.serving._stores import protocol
from satcore.serving._stores.protocol import (
    FOREVER,
    KEYS_AT_ONCE,
    ROWS_AT_ONCE,
    NoStoreError,
    Row,
    Store,
    StoreError,
    T,
    Transaction,
)
from satcore.serving._stores.urls import ServerURL

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

_LONGEST_STALL = 60_000  # in milliseconds: how long a frozen worker can keep the lock
_SCHEMA = """
    SELECT pg_advisory_xact_lock(hashtext('satcore_rows'));
    CREATE TABLE IF NOT EXISTS satcore_rows (
        deployment bytea, shelf text COLLATE "C", key text COLLATE "C",
        rank bigint, value bytea NOT NULL, PRIMARY KEY (deployment, shelf, key));
    CREATE INDEX IF NOT EXISTS satcore_ranks ON satcore_rows (deployment, shelf, rank)
        WHERE rank IS NOT NULL"""
_IN_TABLE = "FROM satcore_rows WHERE deployment = %s AND shelf = %s"
_DELETE = """DELETE FROM satcore_rows WHERE deployment = %s AND shelf = %s AND key = ANY(%s)"""
_WRITE = """INSERT INTO satcore_rows SELECT %s, * FROM unnest(
        %b::text[], %b::text[], %b::bigint[], %b::bytea[])
    ON CONFLICT (deployment, shelf, key)
    DO UPDATE SET rank = excluded.rank, value = excluded.value"""


class _Session:
    """A connection on which no statement waits long for a silent server.

    libpq has no timeout for a reply, so a thread shuts the socket down when one is overdue.
    """

    def __init__(self, url: str) -> None:
        timeout = conninfo_to_dict(url).get("connect_timeout", round(protocol.PATIENCE + 0.49))
        # Without the encoding, a database whose own is SQL_ASCII would give its keys as bytes.
        self._connection = psycopg.connect(
            url,
            autocommit=True,
            prepare_threshold=None,
            connect_timeout=timeout,
            client_encoding="utf8",
        )
        self.process, self._deadline = os.getpid(), float("inf")
        self.close = weakref.finalize(self, _close_in_own_process, self._connection, self.process)
        self.close.atexit = False  # the sync at exit still needs the connection

    def execute(self, sql: str, parameters: Sequence[object] | None = None) -> list[Any]:
        self._deadline = time.monotonic() + 1.2 * protocol.PATIENCE  # after the lock's own timeout
        try:
            cursor = self._connection.execute(sql.encode(), parameters, binary=bool(parameters))
            return cursor.fetchall() if cursor.description else []
        except psycopg.OperationalError:
            if time.monotonic() > self._deadline:
                raise psycopg.OperationalError("timeout: the server is silent") from None
            raise
        finally:
            self._deadline = float("inf")

    def has_ended(self) -> bool:
        """Whether the server has hung up, as in a restart: an idle one has nothing else to say."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._connection.fileno(), selectors.EVENT_READ)
            return bool(selector.select(0))

    @contextmanager
    def watched(self) -> Iterator[None]:
        done = threading.Event()
        with socket.socket(fileno=socket.dup(self._connection.fileno())) as line:
            watchdog = threading.Thread(target=self._watch, args=(line, done), daemon=True)
            with suppress(RuntimeError):  # a closing interpreter starts no thread
                watchdog.start()
            try:
                yield
            finally:
                done.set()

    def _watch(self, line: socket.socket, done: threading.Event) -> None:
        while not done.wait(protocol.PATIENCE / 20):
            if time.monotonic() > self._deadline:
                with suppress(OSError):
                    line.shutdown(socket.SHUT_RDWR)


_inherited: list[object] = []


def _close_in_own_process(connection: psycopg.Connection[Any], process: int) -> None:
    if process == os.getpid():
        connection.close()
    else:
        _inherited.append(connection)  # closing it would end the parent's session


class _Transaction(Transaction):
    def __init__(self, session: _Session, deployment: bytes) -> None:
        super().__init__()
        self._execute, self._deployment = session.execute, deployment

    def fetch(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        query = f"SELECT key, value {_IN_TABLE} AND key = ANY(%s)"
        found = dict(self._execute(query, (self._deployment, table, list(keys))))
        return [found.get(key) for key in keys]

    def timed(self, table: str, until: int, after: int = FOREVER) -> dict[str, int]:
        select = f"SELECT key, rank {_IN_TABLE} AND rank"
        parameters = self._deployment, table, until, self._deployment, table, after
        return dict(self._execute(f"{select} <= %s UNION ALL {select} > %s", parameters))

    def keys(self, table: str) -> list[str]:
        found = self._execute(f"SELECT key {_IN_TABLE}", (self._deployment, table))
        return [key for (key,) in found]

    def scan(self) -> Iterator[tuple[str, str, Row]]:
        query = """SELECT shelf, key, value, rank FROM satcore_rows
            WHERE deployment = %s AND (deployment, shelf, key) > (%s, %s, %s)
            ORDER BY deployment, shelf, key LIMIT %s"""
        name, table, key = self._deployment, "", ""
        while found := self._execute(query, (name, name, table, key, ROWS_AT_ONCE)):
            for table, key, value, rank in found:
                yield table, key, Row(value, rank)

    def deployments(self) -> list[str]:
        found = self._execute("SELECT DISTINCT deployment FROM satcore_rows WHERE shelf = 'meta'")
        return [from_utf8(name) for (name,) in found]

    def erase(self) -> None:
        self._execute("DELETE FROM satcore_rows WHERE deployment = %s", (self._deployment,))

    def commit(self) -> None:
        for table, keys in self.deleted.items():
            self._execute(_DELETE, (self._deployment, table, keys))
        rows = [
            (table, key, row.time, row.value)
            for table, written in self.written.items()
            for key, row in written.items()
        ]
        for start in range(0, len(rows), KEYS_AT_ONCE):
            columns = map(list, zip(*rows[start : start + KEYS_AT_ONCE], strict=True))
            self._execute(_WRITE, (self._deployment, *columns))
        self._execute("COMMIT")


class PostgresStore(Store):
    def __init__(self, url: str, deployment: str) -> None:
        self._url = ServerURL(url, "postgresql://user:password@host:port/database")
        if not _parses(url):
            raise self._url.refusal(lambda name, value: _parses(f"postgresql://?{quote(name)}=0"))
        self._address, self._deployment = url, utf8(deployment)
        digest = blake2s(b"satcore:" + self._deployment, digest_size=7).digest()
        self._lock = int.from_bytes(digest, "little")
        self._session: _Session | None = None

    def __str__(self) -> str:
        return str(self._url)

    def transact(self, work: Callable[[_Transaction], T]) -> T:
        # Each statement must see what was committed before the lock was granted.
        opening = f"""BEGIN ISOLATION LEVEL READ COMMITTED;
            SET LOCAL lock_timeout = {round(protocol.PATIENCE * 1000)};
            SET LOCAL idle_in_transaction_session_timeout = {_LONGEST_STALL};
            SELECT pg_advisory_xact_lock({self._lock})"""
        try:
            return self._run(work, opening)
        except NoStoreError:
            return self._run(work, f"{opening}; {_SCHEMA}")

    def read(self, work: Callable[[_Transaction], T]) -> T:
        return self._run(work, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def deployments(self) -> list[str]:
        return self.read(_Transaction.deployments)

    def erase(self) -> None:
        self.transact(_Transaction.erase)

    def _run(self, work: Callable[[_Transaction], T], opening: str) -> T:
        try:
            with self._begun(opening) as session:
                transaction = _Transaction(session, self._deployment)
                result = work(transaction)
                transaction.commit()
                return result
        except psycopg.errors.UndefinedTable:
            raise NoStoreError(f"cannot use {self}: no worker has synced with it yet") from None
        except psycopg.Error as error:
            cause = self._url.without_secrets(" ".join(str(error).split()))
            raise StoreError(f"cannot use {self}: {cause}") from None

    @contextmanager
    def _begun(self, opening: str) -> Iterator[_Session]:
        """Begin a transaction. Any failure closes the session, which rolls it back."""
        session = self._session
        if session is None or session.process != os.getpid() or session.has_ended():
            self.close()
            session = self._session = _Session(self._address)
        try:
            with session.watched():
                session.execute(opening)
                yield session
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            session.close()


def _parses(url: str) -> bool:
    try:
        conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        return False
    return True
