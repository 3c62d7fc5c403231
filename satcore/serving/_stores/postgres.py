"""A store on PostgreSQL. All the changes of a transaction are one statement.

So the server holds no lock while it waits for a worker, which may have been lost.
"""

import os
import re
import selectors
import socket
import threading
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from hashlib import blake2s
from typing import Any
from urllib.parse import quote, urlsplit

from satcore._extras import needs_extra
from satcore._text import from_utf8, utf8
from satcore.serving._stores import protocol, turns
from satcore.serving._stores.protocol import (
    ERASED,
    KEYS_AT_ONCE,
    META,
    ROWS_AT_ONCE,
    NoStoreError,
    Row,
    StoreError,
)
from satcore.serving._stores.turns import TURN, Change, SharedStore, SharedTransaction
from satcore.serving._stores.urls import ServerURL

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

_LONGEST_STALL = 10_000  # in milliseconds: how long a frozen worker can keep others from setting up
_SCHEMA = """
    SELECT pg_advisory_xact_lock(hashtext('satcore_rows'));
    CREATE TABLE IF NOT EXISTS satcore_rows (
        deployment bytea, shelf text COLLATE "C", key text COLLATE "C",
        rank bigint, value bytea NOT NULL, PRIMARY KEY (deployment, shelf, key));
    CREATE INDEX IF NOT EXISTS satcore_ranks ON satcore_rows (deployment, shelf, rank)
        WHERE rank IS NOT NULL"""
_IN_TABLE = "FROM satcore_rows WHERE deployment = %s AND shelf = %s"
_NOW = "(extract(epoch FROM clock_timestamp()) * 1e6)::bigint"
_TURN = f"deployment = %(name)s AND shelf = '{TURN}' AND key = ''"
_FIRST_TURN = f"""INSERT INTO satcore_rows
    VALUES (%(name)s, '{TURN}', '', {_NOW} + %(lease)s, %(new)s)
    ON CONFLICT DO NOTHING RETURNING 1"""
_NEXT_TURN = f"""UPDATE satcore_rows SET rank = {_NOW} + %(lease)s, value = %(new)s
    WHERE {_TURN} AND EXISTS (
        SELECT FROM satcore_rows WHERE {_TURN} AND value = %(old)s FOR UPDATE SKIP LOCKED)
    RETURNING 1"""
_APPEND = f"""INSERT INTO satcore_rows SELECT %(name)s, shelf, %(key)s, rank, value
    FROM unnest(%(shelves)b::text[], %(ranks)b::bigint[], %(values)b::bytea[])
        AS new(shelf, rank, value)
    WHERE EXISTS (SELECT FROM satcore_rows
        WHERE deployment = %(name)s AND shelf = '{META}' AND key = 'settings')
    RETURNING 1"""
# It makes the changes if the version has been replaced. Each row to delete is looked up by itself,
# since the planner could otherwise choose to scan a large table.
_CHANGE = """WITH allowed AS ({turn}),
    deleted AS (DELETE FROM satcore_rows WHERE EXISTS (SELECT FROM allowed) AND ctid = ANY(ARRAY(
        SELECT (SELECT ctid FROM satcore_rows
            WHERE deployment = %(name)s AND shelf = old_shelf AND key = old_key)
        FROM unnest(%(old_shelves)b::text[], %(old_keys)b::text[]) AS old(old_shelf, old_key)))),
    written AS (INSERT INTO satcore_rows SELECT %(name)s, * FROM unnest(
            %(shelves)b::text[], %(keys)b::text[], %(ranks)b::bigint[], %(values)b::bytea[])
        WHERE EXISTS (SELECT FROM allowed)
        ON CONFLICT (deployment, shelf, key)
        DO UPDATE SET rank = excluded.rank, value = excluded.value)
    SELECT count(*) FROM allowed"""
# A worker that is lost in the last bytes of its statement leaves the version's row locked.
_END_LOST_SESSION = f"""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE backend_xid = (SELECT xmax FROM satcore_rows WHERE {_TURN}) AND usename = current_user
    AND wait_event = 'ClientRead'
    AND clock_timestamp() - state_change > %(lease)s * interval '1 s'"""
_IS_SCARCE = """SELECT 2 * sum(numbackends) > current_setting('max_connections')::int
    FROM pg_stat_database"""

_Parameters = Sequence[object] | Mapping[str, object] | None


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
        self._lock = threading.Lock()  # A lease is renewed from another thread.
        self.is_scarce: bool | None = None  # whether over half of the server's connections are used
        self.close = weakref.finalize(self, _close_in_own_process, self._connection, self.process)
        self.close.atexit = False  # the sync at exit still needs the connection

    def execute(self, sql: str, parameters: _Parameters = None) -> list[Any]:
        with self._lock:
            self._deadline = time.monotonic() + 1.2 * protocol.PATIENCE  # after a lock's timeout
            try:
                return self._until_serialized(sql.encode(), parameters)
            except psycopg.OperationalError:
                if time.monotonic() > self._deadline:
                    raise psycopg.OperationalError("timeout: the server is silent") from None
                raise
            finally:
                self._deadline = float("inf")

    def _until_serialized(self, sql: bytes, parameters: _Parameters) -> list[Any]:
        """Run a statement, and run it again if the server has undone it for another's sake.

        That happens where the database's default isolation is stricter than READ COMMITTED. The
        session does not change that default, since a pooler would hand the change on to others.
        """
        while True:
            try:
                cursor = self._connection.execute(sql, parameters, binary=bool(parameters))
                return cursor.fetchall() if cursor.description else []
            except psycopg.errors.SerializationFailure:
                if not self.is_idle or time.monotonic() > self._deadline:
                    raise

    @property
    def is_idle(self) -> bool:
        return self._connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE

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
                # The statement is cancelled first, since a server that waits for a lock does not
                # notice a hang-up, and each sync would leave it one more connection. Before
                # version 17, libpq has no timeout for that.
                if psycopg.capabilities.has_cancel_safe():
                    with suppress(psycopg.Error, OSError):
                        self._connection.cancel_safe(timeout=protocol.PATIENCE / 5)
                with suppress(OSError):
                    line.shutdown(socket.SHUT_RDWR)


_inherited: list[object] = []


def _close_in_own_process(connection: psycopg.Connection[Any], process: int) -> None:
    if process == os.getpid():
        connection.close()
    else:
        _inherited.append(connection)  # closing it would end the parent's session


class _Transaction(SharedTransaction):
    def __init__(self, session: _Session, deployment: bytes) -> None:
        self._execute, self._deployment = session.execute, deployment
        super().__init__()

    def _look(self) -> tuple[bytes, bool, int]:
        query = f"SELECT value, rank, {_NOW} FROM (SELECT) AS one LEFT JOIN satcore_rows ON {_TURN}"
        ((version, end, now),) = self._execute(query, {"name": self._deployment})
        # A lease that is too long was taken before the server's clock was set back.
        return version or b"", 0 < (end or 0) - now < 2e6 * turns.LEASE, now

    def _swap(self, old: bytes, new: bytes, lease: float, changes: Sequence[Change]) -> bool:
        name, length = self._deployment, round(lease * 1e6) or protocol.NEVER
        parameters: dict[str, object] = {"name": name, "old": old, "new": new, "lease": length}
        deleted = [(table, key) for table, key, row in changes if row is None]
        written = [(table, key, row.time, row.value) for table, key, row in changes if row]
        for names, rows in (
            (("old_shelves", "old_keys"), deleted),
            (("shelves", "keys", "ranks", "values"), written),
        ):
            parameters |= {each: [row[i] for row in rows] for i, each in enumerate(names)}
        if self._execute(_CHANGE.format(turn=_NEXT_TURN if old else _FIRST_TURN), parameters)[0][0]:
            return True
        if not self.is_outdated():
            self._execute(_END_LOST_SESSION, {"name": name, "lease": turns.LEASE})
        return False

    def fetch(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        query = f"SELECT key, value {_IN_TABLE} AND key = ANY(%s)"
        found = dict(self._execute(query, (self._deployment, table, list(keys))))
        return [found.get(key) for key in keys]

    def fetch_times(
        self, tables: Sequence[str], until: int, after: int, most: int
    ) -> list[tuple[str, int]]:
        ranges = [("<=", until), *[(">", after)] * (after != protocol.FOREVER)]
        selects, parameters = [], []
        for table in tables:
            for sign, end in ranges:
                selects += [
                    f"(SELECT key, rank {_IN_TABLE} AND rank {sign} %s ORDER BY 2 LIMIT %s)"
                ]
                parameters += [self._deployment, table, end, most]
        return self._execute(" UNION ALL ".join(selects), parameters)

    def keys(self, table: str) -> list[str]:
        found = self._execute(f"SELECT key {_IN_TABLE}", (self._deployment, table))
        return [key for (key,) in found]

    def scan(self) -> Iterator[tuple[str, str, Row]]:
        query = """SELECT shelf, key, value, rank FROM satcore_rows
            WHERE deployment = %s AND (deployment, shelf, key) > (%s, %s, %s)
            ORDER BY deployment, shelf, key LIMIT %s"""
        name, table, key = self._deployment, "", ""
        self._execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        while found := self._execute(query, (name, name, table, key, ROWS_AT_ONCE)):
            for table, key, value, rank in found:
                if table != TURN:
                    yield table, key, Row(value, rank)
        self._execute("COMMIT")


class PostgresStore(SharedStore):
    def __init__(self, url: str, deployment: str) -> None:
        url = _for_libpq(url)
        self._url = ServerURL(url, "postgresql://user:password@host:port/database")
        # libpq ends a password at its first "@", and would look up and show the rest as a host.
        if urlsplit(url).netloc.count("@") > 1:
            raise self._url.malformed()
        if not _parses(url):
            raise self._url.refusal(lambda name, value: _parses(f"postgresql://?{quote(name)}=0"))
        self._address, self._deployment = url, utf8(deployment)
        digest = blake2s(b"satcore:" + self._deployment, digest_size=7).digest()
        self._lock = int.from_bytes(digest, "little")
        self._session: _Session | None = None

    def __str__(self) -> str:
        return str(self._url)

    @contextmanager
    def _connected(self) -> Iterator[_Session]:
        """Any failure closes the session, which rolls back whatever it had begun."""
        try:
            session = self._session
            if session is None or session.process != os.getpid() or session.has_ended():
                self.close()
                session = self._session = _Session(self._address)
            with session.watched():
                if session.is_scarce is None:
                    session.is_scarce = session.execute(_IS_SCARCE)[0][0]
                yield session
        except psycopg.errors.UndefinedTable:
            self.close()
            raise NoStoreError(f"cannot use {self}: no worker has synced with it yet") from None
        except psycopg.Error as error:
            self.close()
            cause = self._url.without_secrets(" ".join(str(error).split()))
            raise StoreError(f"cannot use {self}: {cause}") from None
        except BaseException:
            if self._session is None or not self._session.is_idle:
                self.close()
            raise

    @contextmanager
    def _begun(self, *, sets_up: bool) -> Iterator[_Transaction]:
        with self._connected() as session:
            if sets_up:  # Earlier releases take turns under this lock.
                session.execute(
                    f"""BEGIN ISOLATION LEVEL READ COMMITTED;
                    SET LOCAL lock_timeout = {round(protocol.PATIENCE * 1000)};
                    SET LOCAL idle_in_transaction_session_timeout = {_LONGEST_STALL};
                    SELECT pg_advisory_xact_lock({self._lock})"""
                )
                if session.execute("SELECT to_regclass('satcore_rows') IS NULL")[0][0]:
                    session.execute(_SCHEMA)
            yield _Transaction(session, self._deployment)
            if sets_up:
                session.execute("COMMIT")

    def append(self, key: str, rows: Mapping[str, Row]) -> bool:
        values, ranks = map(list, zip(*rows.values(), strict=True))
        new = {"key": key, "shelves": list(rows), "ranks": ranks, "values": values}
        with self._connected() as session:
            return bool(session.execute(_APPEND, {"name": self._deployment, **new}))

    def deployments(self) -> list[str]:
        with self._connected() as session:
            query = "SELECT DISTINCT deployment FROM satcore_rows WHERE shelf = %s"
            return [from_utf8(name) for (name,) in session.execute(query, (META,))]

    def erase(self) -> None:
        # Each step goes on from the last one's key, so that it need not pass the dead rows.
        step = f"""WITH deleted AS (DELETE FROM satcore_rows WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM satcore_rows WHERE deployment = %s AND shelf NOT IN (%s, %s)
                AND (deployment, shelf, key) > (%s, %s, %s)
                ORDER BY deployment, shelf, key LIMIT {KEYS_AT_ONCE})) RETURNING shelf, key)
            SELECT shelf, key FROM deleted ORDER BY shelf DESC, key DESC LIMIT 1"""
        name = self._deployment
        with self._connected() as session:
            for kept in (META, ERASED):
                last = [("", "")]
                while last:
                    last = session.execute(step, (name, kept, ERASED, name, *last[0]))

    def rest(self) -> None:
        if self._session is not None and self._session.is_scarce:
            self.close()

    def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            session.close()


def _for_libpq(url: str) -> str:
    """Respell a URL of SQLAlchemy's, such as postgresql+asyncpg://host, and leave any other."""
    if not (parts := re.fullmatch(r"(\w+)\+(\w+)(://[^?]*)\??(.*)", url, re.DOTALL)):
        return url
    scheme, driver, place, query = parts.groups()
    # SQLAlchemy writes a space in an option as a plus, which libpq would take literally.
    options = query.replace("+", "%20").split("&")
    if driver == "asyncpg":
        # Its "ssl" is libpq's "sslmode". Its cache is left out, since no statement is prepared.
        options = [
            re.sub("^ssl=(?!true$)", "sslmode=", option)
            for option in options
            if not option.startswith("prepared_statement_cache_size=")
        ]
    return f"{scheme}{place}?{'&'.join(options)}"


def _parses(url: str) -> bool:
    try:
        conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        return False
    return True
