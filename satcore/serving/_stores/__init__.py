"""From a URL to a store. Nothing is opened until its first transaction."""

from satcore.serving._stores.memory import MemoryStore
from satcore.serving._stores.protocol import Store


def store_at(url: object, deployment: str) -> Store:
    """No message repeats the URL, which may hold a password."""
    if url is None:
        return MemoryStore()
    if not isinstance(url, str):
        raise TypeError(f"store must be a URL or None, not a {type(url).__name__}")
    if url.startswith("sqlite:///"):
        from satcore.serving._stores.sqlite import SQLiteStore

        return SQLiteStore(url.removeprefix("sqlite:///"), deployment)
    if url.startswith(("redis://", "rediss://", "unix://")):
        from satcore.serving._stores.redis import RedisStore

        return RedisStore(url, deployment)
    raise ValueError(
        "a store's URL must be sqlite:///relative/path, sqlite:////absolute/path or redis://host"
    )
