"""A private DuckDB connection, whose queries Ctrl-C can stop. Importing this imports DuckDB."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from tempfile import TemporaryDirectory
from threading import Thread
from typing import TypeAlias, TypeVar

from satcore._extras import needs_extra
from satcore.logs._reading.times import zone_name

with needs_extra("data"):
    import duckdb

T = TypeVar("T")
Connection: TypeAlias = duckdb.DuckDBPyConnection

_SECONDS_BETWEEN_LOOKS = 0.05

# While this is set, a query that takes long tells it how many per cent are done.
on_progress: ContextVar[Callable[[float], object] | None] = ContextVar("on_progress", default=None)


@contextmanager
def connected(timezone: str = "UTC") -> Iterator[Connection]:
    """An empty database in memory, which never downloads an extension."""
    with TemporaryDirectory() as folder:
        config: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": folder,
        }
        try:
            with duckdb.connect(config=config) as connection:
                connection.execute(f"SET enable_progress_bar = {on_progress.get() is not None}")
                connection.execute("SET enable_progress_bar_print = false")
                # A type guessed from a sample of a pandas column could round the other rows.
                connection.execute("SET pandas_analyze_sample = 0")
                set_zone(connection, timezone)
                yield connection
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # DuckDB's answer to Ctrl-C
                raise KeyboardInterrupt from None
            raise


def set_zone(connection: Connection, timezone: str) -> None:
    """Make the connection read times that state no zone in this one."""
    try:
        connection.execute("SET TimeZone = ?", [zone_name(timezone)])
    except duckdb.Error:
        raise ValueError(f"the timezone {timezone!r} is unknown") from None


def interruptibly(connection: Connection, query: Callable[[], T]) -> T:
    """Run a query on another thread, and interrupt it if this one is interrupted.

    On the main thread, DuckDB may take the Ctrl-C and still wait for its workers to finish.
    """
    running: Future[T] = Future()

    def run() -> None:
        if running.set_running_or_notify_cancel():
            try:
                running.set_result(query())
            except BaseException as error:
                running.set_exception(error)

    # The future exists before the thread does, so a Ctrl-C during its start also stops the query.
    try:
        Thread(target=run).start()
        while wait([running], _SECONDS_BETWEEN_LOOKS).not_done:
            if (report := on_progress.get()) and (percent := connection.query_progress()) >= 0:
                report(percent)
    finally:
        running.cancel()
        while not running.done():
            connection.interrupt()
            wait([running], _SECONDS_BETWEEN_LOOKS)
    return running.result()
