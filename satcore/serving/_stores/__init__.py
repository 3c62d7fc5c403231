"""From a URL to a store. Nothing is opened until its first transaction."""

import re

from satcore.serving._stores.memory import MemoryStore
from satcore.serving._stores.protocol import Store


def store_at(url: object, deployment: str) -> Store:
    """Make the store that a URL names. No message repeats the URL, which may hold a password."""
    if url is None:
        return MemoryStore()
    if not isinstance(url, str):
        raise TypeError(f"store must be a URL or None, not a {type(url).__name__}")
    if url.startswith("sqlite:///"):
        from satcore.serving._stores.sqlite import SQLiteStore

        return SQLiteStore(url.removeprefix("sqlite:///"), deployment)
    if url.startswith(("redis://", "rediss://", "valkey://", "valkeys://", "unix://")):
        from satcore.serving._stores.redis import RedisStore

        return RedisStore(url, deployment)
    if re.match(r"postgres(ql)?(\+\w+)?://", url):  # SQLAlchemy adds the name of a driver.
        from satcore.serving._stores.postgres import PostgresStore

        return PostgresStore(url, deployment)
    raise ValueError(
        "a store's URL must be sqlite:///path, redis://host or postgresql://user@host/database"
    )
