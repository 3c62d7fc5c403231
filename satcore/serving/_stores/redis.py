"""The store of many machines. A shelf is a hash, and its ranks are a sorted set.

WATCH makes a transaction atomic. Workers also take turns, only so that their work is seldom wasted.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

from satcore._extras import needs_extra
from satcore._text import utf8
from satcore.serving._stores import protocol
from satcore.serving._stores.protocol import Store, StoreError, T, Transaction

with needs_extra("redis"):
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry

_FIRST_TURN = 1000  # in milliseconds: how long a killed worker holds up the others
_ATTEMPTS = 6


class _Transaction(Transaction):
    def __init__(self, client: redis.Redis, prefix: str) -> None:
        super().__init__()
        self._client: Any = client  # its replies are typed for asyncio as well
        self._prefix = prefix

    def fetch(self, shelf: str, keys: Sequence[str]) -> list[bytes]:
        return [value or b"" for value in self._client.hmget(self._prefix + shelf, keys)]

    def ranked(self, shelf: str, highest: int) -> dict[str, int]:
        ranks = f"{self._prefix}{shelf}:ranks"
        found = self._client.zrangebyscore(ranks, "-inf", highest, withscores=True)
        return {key.decode(): int(rank) for key, rank in found}

    def queue_changes(self) -> None:
        for shelf, keys in self.deleted.items():
            self._client.hdel(self._prefix + shelf, *keys)
            self._client.zrem(f"{self._prefix}{shelf}:ranks", *keys)
        for shelf, rows in self.written.items():
            values = {key: row.value for key, row in rows.items()}
            self._client.hset(self._prefix + shelf, mapping=values)
            if ranks := {key: row.rank for key, row in rows.items() if row.rank is not None}:
                self._client.zadd(f"{self._prefix}{shelf}:ranks", ranks)
        if self.deleted or self.written:
            self._client.incr(self._prefix + "changes")


class RedisStore(Store):
    def __init__(self, url: str, deployment: str) -> None:
        self._url = url
        self._prefix = f"satcore:{{{quote(utf8(deployment), safe='')}}}:"
        try:
            parts = urlsplit(url)
            if "@" in parts.path + parts.fragment or ("@" in parts.query and not parts.path):
                raise ValueError
            self._client, self._process = self._connect(), os.getpid()
        except (ValueError, TypeError, redis.RedisError):
            raise ValueError(
                "the store's URL is not of the form redis://:password@host:port/db; "
                "percent-encode any punctuation in the password"
            ) from None
        self._name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        passwords = [unquote(parts.password or ""), *parse_qs(parts.query).get("password", [])]
        self._passwords = [password for password in passwords if password]

    def __str__(self) -> str:
        return self._name

    def _connect(self) -> redis.Redis:
        client: redis.Redis = redis.Redis.from_url(
            self._url,
            socket_timeout=protocol.PATIENCE,
            socket_connect_timeout=protocol.PATIENCE,
            retry=Retry(NoBackoff(), 0),
        )
        pool = client.connection_pool
        pool.connection_kwargs["decode_responses"] = False  # whatever a shared URL asks for
        pool.connection_class(**pool.connection_kwargs)  # refuses an unknown option, without I/O
        return client

    @contextmanager
    def _connected(self) -> Iterator[redis.Redis]:
        if self._process != os.getpid():
            self._client, self._process = self._connect(), os.getpid()
        try:
            yield self._client
        except redis.RedisError as error:
            message = str(error)
            for password in self._passwords:
                message = message.replace(password, "***")
            raise StoreError(f"cannot use {self}: {message}") from None

    def read(self, work: Callable[[Transaction], T]) -> T:
        with self._connected() as client:
            return work(_Transaction(client, self._prefix))

    def transact(self, work: Callable[[Transaction], T]) -> T:
        with self._connected() as client:
            for attempt in range(_ATTEMPTS):
                self._wait_for_turn(client, _FIRST_TURN * 2**attempt)
                try:
                    return self._attempt(client, work)
                except redis.WatchError as error:
                    if error.__context__ is not None:  # how it reports a lost connection
                        raise error.__context__ from None
        raise StoreError(f"cannot use {self}: other workers keep changing it")

    def close(self) -> None:
        if self._process == os.getpid():
            self._client.close()

    def _wait_for_turn(self, client: redis.Redis, milliseconds: int) -> None:
        deadline = time.monotonic() + protocol.PATIENCE
        while not client.set(self._prefix + "turn", 1, px=milliseconds, nx=True):
            if time.monotonic() > deadline:
                raise StoreError(f"cannot use {self}: other workers keep it busy")
            time.sleep(0.003)

    def _attempt(self, client: redis.Redis, work: Callable[[Transaction], T]) -> T:
        with client.pipeline() as pipeline:
            pipeline.execute_command("WATCH", self._prefix + "changes")  # type: ignore[no-untyped-call]
            transaction = _Transaction(pipeline, self._prefix)
            try:
                result = work(transaction)
            except ValueError:
                self._commit(pipeline, _Transaction(pipeline, self._prefix))  # were the reads torn?
                raise
            self._commit(pipeline, transaction)
            return result

    def _commit(self, pipeline: "redis.client.Pipeline", transaction: _Transaction) -> None:
        pipeline.multi()
        transaction.queue_changes()
        pipeline.delete(self._prefix + "turn")
        pipeline.execute()
