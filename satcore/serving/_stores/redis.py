"""A store on Redis or Valkey. A table is a hash, and its rows' times are a sorted set.

Only writing runs a script, so a reader needs no right but to read.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, unquote_to_bytes, urlencode

from satcore._extras import needs_extra
from satcore._text import from_utf8, utf8
from satcore.serving._stores import protocol
from satcore.serving._stores.protocol import (
    ERASED,
    META,
    ROWS_AT_ONCE,
    Row,
    StoreChangedError,
    StoreError,
    StoreFullError,
)
from satcore.serving._stores.turns import Change, SharedStore, SharedTransaction
from satcore.serving._stores.urls import ServerURL

with needs_extra("redis"):
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry

_KEYS_IN_SCAN = 1000
# The key "clock" expires at this time, in milliseconds. Its time to live tells the server's time,
# even to a user who may not run TIME.
_END_OF_TIME = 7_258_118_400_000

# KEYS: the version, the lease, the clock, the count of appends, the list of keys, and each changed
# table's hash and sorted set. ARGV: three arguments of the script's own, and then for each change
# a table, key, value and time.
# The field "" keeps an emptied table's keys in being, so a listed key that lacks it has been lost.
_WRITE = """
for i = 4, #ARGV, 4 do
    local rows, times = KEYS[tonumber(ARGV[i])], KEYS[ARGV[i] + 1]
    local key, value, time = ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]
    if key == '' then
        redis.call('SREM', KEYS[5], rows, times)
    elseif time == 'deleted' then
        redis.call('HDEL', rows, key)
        redis.call('ZREM', times, key)
    else
        redis.call('HSET', rows, key, value)
        if redis.call('SADD', KEYS[5], rows) == 1 then redis.call('HSET', rows, '', '') end
        if time ~= '' then
            redis.call('ZADD', times, time, key)
            if redis.call('SADD', KEYS[5], times) == 1 then redis.call('ZADD', times, 'inf', '') end
        end
    end
end
return 1
"""
# Its arguments are the old and the new version, and the lease in milliseconds. A full server
# refuses a script's first write unless that is a deletion, so a lease of -1 is one of 0 that frees.
_SWAP = f"""
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
if ARGV[3] ~= '0' then redis.call('DEL', KEYS[2]) end
redis.call('SET', KEYS[1], ARGV[2])
if tonumber(ARGV[3]) > 0 then
    redis.call('SET', KEYS[2], '', 'PX', ARGV[3])
else
    redis.call('DEL', KEYS[2])
end
if redis.call('SETNX', KEYS[3], '') == 1 then redis.call('PEXPIREAT', KEYS[3], '{_END_OF_TIME}') end
{_WRITE}"""
# Its first table is META.
_APPEND = f"""
if redis.call('HEXISTS', KEYS[6], 'settings') == 0 then return 0 end
redis.call('INCR', KEYS[4])
{_WRITE}"""


def _run(
    client: redis.Redis, prefix: str, script: str, own: Sequence[Any], changes: Sequence[Change]
) -> bool:
    """Run a script that makes these changes if it can, and tell whether it has."""
    keys = [prefix + name for name in ("changes", "turn", "clock", "appends", "keys")]
    places, arguments = {}, [*own]
    for table in dict.fromkeys([META, *(table for table, _, _ in changes)]):
        places[table] = b"%d" % (len(keys) + 1)
        keys += [prefix + table, f"{prefix}{table}:ranks"]
    for table, key, row in changes:
        if row is None:
            arguments += [places[table], key, b"", b"deleted"]
        else:
            arguments += [places[table], key, row.value, b"" if row.time is None else row.time]
    return bool(client.eval(script, len(keys), *keys, *arguments))


def _is_key(field: bytes) -> bool:
    """A key that is not ASCII is damaged, so its row counts as missing."""
    return bool(field) and field.isascii()


class _Transaction(SharedTransaction):
    def __init__(self, client: redis.Redis, prefix: str) -> None:
        self._client: Any = client  # its replies are typed for asyncio as well
        self._prefix = prefix
        super().__init__()

    def _look(self) -> tuple[bytes, bool, int | None]:
        with self._client.pipeline(transaction=False) as asked:
            asked.mget(self._prefix + "changes", self._prefix + "turn")
            (version, lease), left = asked.pttl(self._prefix + "clock").execute()
        return version or b"", lease is not None, 1000 * (_END_OF_TIME - left) if left > 0 else None

    def _swap(self, old: bytes, new: bytes, lease: float, changes: Sequence[Change]) -> bool:
        milliseconds = round(1000 * lease) or -(self.frees_space or not changes)
        return _run(self._client, self._prefix, _SWAP, (old, new, milliseconds), changes)

    def fetch(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        values: list[bytes | None] = self._client.hmget(self._prefix + table, keys)
        return values

    def fetch_times(
        self, tables: Sequence[str], until: int, after: int, most: int
    ) -> list[tuple[str, int]]:
        with self._client.pipeline(transaction=False) as asked:
            for times in (f"{self._prefix}{table}:ranks" for table in tables):
                asked.zrangebyscore(times, "-inf", until, 0, most, withscores=True)
                if after != protocol.FOREVER:
                    asked.zrangebyscore(times, f"({after}", "(inf", 0, most, withscores=True)
            found = [each for own in asked.execute() for each in own]
        return [(key.decode(), int(time)) for key, time in found if _is_key(key)]

    def keys(self, table: str) -> list[str]:
        return [key.decode() for key in self._client.hkeys(self._prefix + table) if _is_key(key)]

    def lost_tables(self) -> set[str]:
        names = [name.decode() for name in self._client.smembers(self._prefix + "keys")]
        with self._client.pipeline(transaction=False) as asked:
            for name in names:
                (asked.zscore if name.endswith(":ranks") else asked.hget)(name, "")
            lost = [name for name, mark in zip(names, asked.execute(), strict=True) if mark is None]
        return {name.removeprefix(self._prefix).removesuffix(":ranks") for name in lost}

    def scan(self) -> Iterator[tuple[str, str, Row]]:
        marks = self._prefix + "changes", self._prefix + "appends"
        before = self._client.mget(marks)
        for name in self._client.scan_iter(self._prefix + "*", _KEYS_IN_SCAN, "hash"):
            table, cursor = name.decode().removeprefix(self._prefix), None
            while cursor != 0:
                cursor, found = self._client.hscan(name, cursor or 0, count=ROWS_AT_ONCE)
                found = {key: value for key, value in found.items() if _is_key(key)}
                with self._client.pipeline(transaction=False) as asked:
                    for key in found:
                        asked.zscore(name + b":ranks", key)
                    times = asked.execute()
                for (key, value), time in zip(found.items(), times, strict=True):
                    yield table, key.decode(), Row(value, None if time is None else int(time))
                if self._client.mget(marks) != before:
                    raise StoreChangedError
        if self._client.mget(marks) != before:
            raise StoreChangedError


class RedisStore(SharedStore):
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

    @contextmanager
    def _begun(self, *, sets_up: bool) -> Iterator[_Transaction]:
        with self._connected() as client:  # Earlier releases heed the same version and lease.
            yield _Transaction(client, self._prefix)

    def append(self, key: str, rows: Mapping[str, Row]) -> bool:
        changes = [(table, key, row) for table, row in rows.items()]
        with self._connected() as client:
            return _run(client, self._prefix, _APPEND, ("", "", ""), changes)

    def deployments(self) -> list[str]:
        with self._connected() as client:
            keys = set(client.scan_iter("satcore:{*}:meta", _KEYS_IN_SCAN))
        return [from_utf8(unquote_to_bytes(key[len("satcore:{") : -len("}:meta")])) for key in keys]

    def erase(self) -> None:
        with self._connected() as client:  # The server frees the keys in the background.
            keys = set(client.scan_iter(self._prefix + "*", _KEYS_IN_SCAN))
            if keys := keys - {f"{self._prefix}{ERASED}".encode()}:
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
