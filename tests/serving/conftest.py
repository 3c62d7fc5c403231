from contextlib import ExitStack, contextmanager

import pytest

from loopback import PostgresServer, RedisServer
from reference.serving import Ledger
from satcore.serving import _lifecycle, _worker
from satcore.serving._ledger import checkpoint, journal, replica
from satcore.serving._stores import protocol, store_at
from support_serving import WINDOW, Clock


def start(folder, *options):
    if not RedisServer.installed:
        pytest.skip("redis-server is not installed")
    return RedisServer(folder, *options)


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with start(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def own_redis(tmp_path):
    """Starts a server, with the given options, that the test may kill."""
    with ExitStack() as servers:
        yield lambda *options: servers.enter_context(start(tmp_path, *options))


def start_postgres(*options, **how):
    if not PostgresServer.installed:
        pytest.skip("postgresql is not installed")
    return PostgresServer("-c", "fsync=off", *options, **how)


@pytest.fixture(scope="session")
def postgres_server():
    with start_postgres() as server:
        yield server


@pytest.fixture
def own_postgres():
    """Starts a server that the test may kill."""
    with ExitStack() as servers:
        yield lambda *options, **how: servers.enter_context(start_postgres(*options, **how))


@pytest.fixture(autouse=True)
def opened_stores(monkeypatch):
    """Closes them all afterwards. Workers share a memory store, so that one suite tests all."""
    stores, in_memory = [], {}

    def record(url, name):
        stores.append(store_at(url, name))
        return in_memory.setdefault(name, stores[-1]) if url is None else stores[-1]

    monkeypatch.setattr(_worker, "store_at", record)
    yield stores
    for thread in _lifecycle._running.copy():  # or they would sync when the tests end
        thread.stop()
    for each in stores:
        each.close()


@pytest.fixture
def own_memory(monkeypatch):
    """Gives each worker without a store a memory of its own, as it has outside the tests."""
    monkeypatch.setattr(_worker, "store_at", store_at)


@pytest.fixture
def sqlite(tmp_path):
    return f"sqlite:///{tmp_path}/clicks.db"


@pytest.fixture
def outage(tmp_path):
    """Gives a context in which the SQLite store at `outage.url` is away."""
    folder = tmp_path / "volume"
    folder.mkdir()

    @contextmanager
    def away():
        folder.rename(tmp_path / "elsewhere")
        yield
        (tmp_path / "elsewhere").rename(folder)

    away.url = f"sqlite:///{folder}/clicks.db"
    return away


@pytest.fixture(params=["memory", "sqlite", "redis", "postgres"])
def store(request, tmp_path):
    if request.param == "postgres":
        server = request.getfixturevalue("postgres_server")
        with server.client() as client:
            client.execute("DROP TABLE IF EXISTS satcore_rows")
        return server.url
    if request.param == "redis":
        server = request.getfixturevalue("redis_server")
        with server.client() as client:
            client.flushall()
        return server.url
    return None if request.param == "memory" else f"sqlite:///{tmp_path}/clicks.db"


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def ledger():
    return Ledger(WINDOW)


@pytest.fixture
def short_journal(monkeypatch):
    """Pages of 8 arms, and a journal of a few entries."""
    monkeypatch.setattr(checkpoint, "LEAST_JOURNAL_BYTES", 5000)
    for module in (journal, replica):
        monkeypatch.setattr(module, "PAGE_BITS", 3)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(protocol, "PATIENCE", 0.2)
