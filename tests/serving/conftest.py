from contextlib import ExitStack

import pytest

from loopback import RedisServer
from reference.serving import Ledger
from satcore.serving import _recommender
from satcore.serving._stores import store_at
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


@pytest.fixture(autouse=True)
def opened_stores(monkeypatch):
    """Closes them all afterwards. Workers share a memory store, so that one suite tests all."""
    stores, in_memory = [], {}

    def record(url, name):
        stores.append(store_at(url, name))
        return in_memory.setdefault(name, stores[-1]) if url is None else stores[-1]

    monkeypatch.setattr(_recommender, "store_at", record)
    yield stores
    for each in stores:
        each.close()


@pytest.fixture(params=["memory", "sqlite", "redis"])
def store(request, tmp_path):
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
