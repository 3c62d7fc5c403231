"""Lets Ctrl-C stop a long query."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

T = TypeVar("T")

_SECONDS_BETWEEN_LOOKS = 0.05


def interruptibly(connection: "DuckDBPyConnection", query: Callable[[], T]) -> T:
    """On the main thread, DuckDB may take the Ctrl-C and still wait for its workers to finish."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(query)
        try:
            while not running.done():
                wait([running], _SECONDS_BETWEEN_LOOKS)
        finally:
            while not running.done():
                connection.interrupt()
                wait([running], _SECONDS_BETWEEN_LOOKS)
    return running.result()
