"""A store on Redis or Valkey. A table is a hash, and its rows' times are a sorted set.

A script commits a transaction, if nothing has changed since it began. Workers also take turns
under a lock, only so that their work is seldom wasted.
"""

import os
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote, unquote_to_bytes, urlencode

from satcore._extras import needs_extra
from satcore._state import StateError
from satcore._text import from_utf8, utf8
from satcore.serving._stores import protocol
from satcore.serving._stores.protocol import (
    FOREVER,
    ROWS_AT_ONCE,
    Row,
    Store,
    StoreChangedError,
    StoreError,
    StoreFullError,
    T,
    Transaction,
)
from satcore.serving._stores.urls import ServerURL

with needs_extra("redis"):
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry

_FIRST_LOCK = 1.0  # in seconds: how long a killed worker holds up the others
_SECONDS_BETWEEN_TRIES = 0.02  # at the lock
_ATTEMPTS = 6
_KEYS_IN_SCAN = 1000

# The field "" keeps an emptied table's keys in being, and "keys" lists them, so that a lost key
# shows. This gives the version, and the name of a lost key if there is one.
_BEGIN = """
for _, key in ipairs(redis.call('SMEMBERS', KEYS[2])) do
    if redis.call('EXISTS', key) == 0 then return {'', key} end
end
return {redis.call('GET', KEYS[1]) or '', ''}
"""
# KEYS: the version, the list of keys, and each changed table's hash and sorted set. ARGV: the old
# and the new version, whether it frees space, and for each change a table, key, value and time.
_COMMIT = """
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
-- A full server refuses a script's first write, unless that is a deletion.
if ARGV[3] == '1' then redis.call('DEL', KEYS[1]) end
redis.call('SET', KEYS[1], ARGV[2])
for i = 4, #ARGV, 4 do
    local rows, times = KEYS[tonumber(ARGV[i])], KEYS[ARGV[i] + 1]
    local key, value, time = ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]
    if time == 'deleted' then
        redis.call('HDEL', rows, key)
        redis.call('ZREM', times, key)
    else
        redis.call('HSET', rows, key, value)
        if redis.call('SADD', KEYS[2], rows) == 1 then redis.call('HSET', rows, '', '') end
        if time ~= '' then
            redis.call('ZADD', times, time, key)
            if redis.call('SADD', KEYS[2], times) == 1 then redis.call('ZADD', times, 'inf', '') end
        end
    end
end
return 1
"""


class _Transaction(Transaction):
    """Making one begins it: it reads the version that its commit must still find."""

    def __init__(self, client: redis.Redis, prefix: str) -> None:
        super().__init__()
        self._client: Any = client  # its replies are typed for asyncio as well
        self._prefix = prefix
        self._keys = [prefix + "changes", prefix + "keys"]
        self._version, lost = self._client.eval(_BEGIN, 2, *self._keys)
        if lost:
            raise StateError(
                f"it is damaged (its key {lost.decode()} is gone, perhaps evicted): restore it, or "
                "start afresh under another name"
            )

    def is_outdated(self) -> bool:
        return bool((self._client.get(self._keys[0]) or b"") != self._version)

    def fetch(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        values: list[bytes | None] = self._client.hmget(self._prefix + table, keys)
        return values

    def timed(self, table: str, until: int, after: int = FOREVER) -> dict[str, int]:
        times = f"{self._prefix}{table}:ranks"
        with self._client.pipeline(transaction=False) as both:
            both.zrangebyscore(times, "-inf", until, withscores=True)
            both.zrangebyscore(times, f"({after}", "(inf", withscores=True)
            return {key.decode(): int(time) for found in both.execute() for key, time in found}

    def keys(self, table: str) -> list[str]:
        return [key.decode() for key in self._client.hkeys(self._prefix + table) if key]

    def scan(self) -> Iterator[tuple[str, str, Row]]:
        for name in self._client.scan_iter(self._prefix + "*", _KEYS_IN_SCAN, "hash"):
            table, cursor = name.decode().removeprefix(self._prefix), None
            while cursor != 0:
                cursor, found = self._client.hscan(name, cursor or 0, count=ROWS_AT_ONCE)
                found.pop(b"", None)
                with self._client.pipeline(transaction=False) as asked:
                    for key in found:
                        asked.zscore(name + b":ranks", key)
                    times = asked.execute()
                for (key, value), time in zip(found.items(), times, strict=True):
                    yield table, key.decode(), Row(value, None if time is None else int(time))
                if self.is_outdated():
                    raise StoreChangedError
        if self.is_outdated():
            raise StoreChangedError

    def commit(self) -> bool:
        """Make the changes, unless another worker has made any. Return whether it did."""
        keys: list[str] = [*self._keys]
        changes: list[object] = []
        for table in {*self.deleted, *self.written}:
            place = len(keys) + 1
            keys += [self._prefix + table, f"{self._prefix}{table}:ranks"]
            for key in self.deleted[table]:
                changes += [place, key, "", "deleted"]
            for key, row in self.written[table].items():
                changes += [place, key, row.value, "" if row.time is None else row.time]
        if not changes:
            return not self.is_outdated()
        versions = self._version, secrets.token_hex(8)  # a counter would repeat after a failover
        frees = int(self.frees_space)
        return bool(self._client.eval(_COMMIT, len(keys), *keys, *versions, frees, *changes))


class RedisStore(Store):
    def __init__(self, url: str, deployment: str) -> None:
        self._url = parsed = ServerURL(url, "redis://:password@host:port/db")
        if parsed.scheme != "unix" and not re.fullmatch(r"/?\d*/?", parsed.path):
            raise ValueError(
                f"the path of the store's URL must be a database's number, not {parsed.path!r}: "
                "to keep deployments apart, use the name option"
            )
        self._prefix = f"satcore:{{{quote(utf8(deployment), safe='')}}}:"
        self._address = re.sub("^valkey", "redis", url)
        try:
            self._client, self._process = _make_client(self._address), os.getpid()
        except (ValueError, TypeError, redis.RedisError):
            raise parsed.refusal(self._accepts) from None

    def __str__(self) -> str:
        return str(self._url)

    def _accepts(self, name: str, value: str) -> bool:
        try:
            _make_client(f"{self._address.partition('?')[0]}?{urlencode({name: value})}")
        except (ValueError, TypeError, redis.RedisError):
            return False
        return True

    @contextmanager
    def _connected(self) -> Iterator[redis.Redis]:
        if self._process != os.getpid():
            self._client, self._process = _make_client(self._address), os.getpid()
        try:
            yield self._client
        except redis.RedisError as error:
            # After a failover the address leads elsewhere, while the old connection still answers.
            self._client.connection_pool.disconnect()
            if "maxmemory" in str(error):
                raise StoreFullError(f"cannot use {self}: it is over its maxmemory") from None
            raise StoreError(
                f"cannot use {self}: {self._url.without_secrets(str(error))}"
            ) from None

    def read(self, work: Callable[[Transaction], T]) -> T:
        with self._connected() as client:
            return work(_Transaction(client, self._prefix))

    def transact(self, work: Callable[[Transaction], T]) -> T:
        with self._connected() as client:
            for attempt in range(_ATTEMPTS):
                with self._locked(client, _FIRST_LOCK * 2**attempt):
                    transaction = _Transaction(client, self._prefix)
                    try:
                        result = work(transaction)
                    except ValueError:
                        if transaction.is_outdated():
                            continue  # the rows only seemed damaged, as they differed in age
                        raise
                    if transaction.commit():
                        return result
        raise StoreError(f"cannot use {self}: other workers keep changing it")

    @contextmanager
    def _locked(self, client: redis.Redis, seconds: float) -> Iterator[None]:
        lock = client.lock(
            self._prefix + "turn", seconds, _SECONDS_BETWEEN_TRIES, True, protocol.PATIENCE
        )
        held = False
        with suppress(redis.OutOfMemoryError):  # a full server must still be able to drain
            held = lock.acquire()
            if not held:
                raise StoreError(f"cannot use {self}: other workers keep it busy")
        try:
            yield
        except (redis.ConnectionError, redis.TimeoutError):
            held = False  # it expires, and another call would double the wait
            raise
        finally:
            if held:
                with suppress(redis.RedisError):
                    lock.release()

    def deployments(self) -> list[str]:
        with self._connected() as client:
            keys = set(client.scan_iter("satcore:{*}:meta", _KEYS_IN_SCAN))
        return [from_utf8(unquote_to_bytes(key[len("satcore:{") : -len("}:meta")])) for key in keys]

    def erase(self) -> None:
        with self._connected() as client, self._locked(client, _FIRST_LOCK * 2**_ATTEMPTS):
            keys = set(client.scan_iter(self._prefix + "*", _KEYS_IN_SCAN))
            if keys := keys - {f"{self._prefix}turn".encode()}:
                client.unlink(*keys)

    def close(self) -> None:
        if self._process == os.getpid():
            self._client.close()


def _make_client(url: str) -> redis.Redis:
    """Make a client, and check the URL's options, without any I/O."""
    client: redis.Redis = redis.Redis.from_url(
        url,
        socket_timeout=protocol.PATIENCE,
        socket_connect_timeout=protocol.PATIENCE,
        retry=Retry(NoBackoff(), 0),
    )
    options = client.connection_pool.connection_kwargs
    options["decode_responses"] = False  # whatever a shared URL asks for
    if options.get("ssl_cert_reqs") == "none":
        options["ssl_check_hostname"] = False
    client.connection_pool.connection_class(**options)
    return client
