"""What a store's URL may say, and what no message may show of it."""

import sys
import traceback

import pytest

from satcore import serving
from satcore.serving import StoreError
from satcore.serving._stores import store_at
from support_serving import assert_exact, traffic, worker

only_postgres = pytest.mark.parametrize("store", ["postgres"], indirect=True)


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2@{}/0",
        "redis://user:hunter2@{}/0",
        "redis://{}/0?password=hunter2",
        "redis://:1/hunter2@{}/0",
        "redis://:1?hunter2@{}/0",
        "redis://:1#hunter2@{}/0",
        "redis://:hunter2",
        "redis://:hunter2@{}/0?nonsense=1",
        "postgres://:hunter2@{}?connect_timeout=1&sslmode=disable&gssencmode=disable&x=1",
        "postgres://me:1/hunter2@{}/db",
        "postgres://me:hunter2",
        "postgres://me:hunter2%zz@{}/db",
        "postgres://{}/db?password=a&hunter2=b",
        "postgresql+psycopg://:hunter2@{}/db?x=1",
        "postgresql+psycopg2://me:1/hunter2@{}/db",
        "postgresql+psycopg2://me:hunter2%zz@{}/db",
        "postgresql+asyncpg://me:hunter2",
        "postgresql+asyncpg://{}/db?ssl=require&password=a&hunter2=b",
        "postgresql+://:hunter2@{}",
        "mysql+pymysql://:hunter2@{}",
        "mysql://:hunter2@{}",
    ],
)
def test_a_password_is_in_no_message(url, own_redis, clock, refusal):
    url = url.format(f"127.0.0.1:{own_redis('--requirepass', 'another').port}")
    with pytest.raises((StoreError, ValueError)) as raised:
        worker(url, clock).sync()
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    assert "hunter2" not in refusal("status", url) + refusal("status", "sqlite:///x", url)


def test_the_right_password_opens_the_store(own_redis, clock):
    port = own_redis("--requirepass", "hunter/2").port
    with worker(f"redis://:hunter%2F2@127.0.0.1:{port}?decode_responses=1", clock) as recommender:
        recommender.decide()
        recommender.sync()
    assert recommender.status().open_decisions == 1
    assert "hunter" not in repr(recommender)


@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg"])
def test_postgres_needs_the_right_password_and_never_shows_it(scheme, own_postgres, clock):
    url = own_postgres(password="hunter/2").url.replace("postgresql", scheme)
    refused = worker(url.replace("@", ":hunter3@"), clock)
    with pytest.raises(StoreError, match="password authentication failed") as raised:
        refused.sync()
    with worker(url.replace("@", ":hunter%2F2@"), clock) as recommender:
        recommender.decide()
    assert recommender.status().open_decisions == 1
    assert "hunter" not in repr(recommender) + "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("redis://:x@127.0.0.1/0?db=0&timeuot=1", "option: 'timeuot'"),
        ("redis://:x@127.0.0.1/0?socket_timeout=soon", "option: 'socket_timeout'"),
        ("redis://127.0.0.1/prod", "a database's number, not '/prod'"),
        ("postgresql://me:x@127.0.0.1/db?sslmode=disable&pool=3", "option: 'pool'"),
        ("postgresql+asyncpg://me:x@127.0.0.1/db?ssl=require&pool=3", "option: 'pool'"),
        ("sqlite:///a.db?timeout=30", "takes no option, but it has 'timeout'"),
    ],
)
def test_a_bad_part_is_named(url, message, clock):
    with pytest.raises(ValueError, match=message):
        worker(url, clock)


@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg"])
def test_the_end_of_a_password_is_never_taken_for_a_host(scheme):
    with pytest.raises(ValueError, match="percent-encode"):
        store_at(f"{scheme}://me:a@hunter2@127.0.0.1/db", "default")


@pytest.mark.skipif(sys.platform == "win32", reason="no file can have such a name")
def test_a_file_that_was_named_like_an_option_still_opens(tmp_path, clock):
    (tmp_path / "a.db?timeout=30").touch()
    assert worker(f"sqlite:///{tmp_path}/a.db?timeout=30", clock).sync().decisions == 0


def test_valkey_is_another_name_for_redis(own_redis, clock, ledger):
    url = own_redis().url
    recommender = worker(url.replace("redis", "valkey"), clock)
    traffic(recommender, ledger, clock)
    assert_exact(ledger, clock, recommender, worker(url, clock))


def test_a_failed_handshake_is_not_damage(own_redis, impatient, clock):
    with pytest.raises(StoreError):
        worker(f"rediss://127.0.0.1:{own_redis().port}?ssl_cert_reqs=none", clock).sync()


@only_postgres
@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "asyncpg", "psycopg_async"])
def test_sqlalchemys_spelling_names_the_same_store(driver, store, sqlite, clock, ledger, satcore):
    url = store.replace("://", f"+{driver}://")
    recommender = worker(url, clock)
    traffic(recommender, ledger, clock)
    assert_exact(ledger, clock, recommender, worker(store, clock))
    assert serving.read(url).status().served_count == recommender.status().served_count
    for command in (
        ("status", url),
        ("check", url),
        ("copy", url, sqlite),
        ("delete", url, "--yes"),
        ("copy", sqlite, url),
    ):
        assert satcore(*command)[0] == 0


@only_postgres
def test_a_plus_in_an_option_is_a_space_only_for_sqlalchemy(store, postgres_server, clock):
    for url in (store, store.replace("://", "+psycopg://")):
        worker(f"{url}?application_name=a+b%2Bc", clock).sync()
    with postgres_server.client() as client:
        names = client.execute("SELECT application_name FROM pg_stat_activity").fetchall()
    assert {("a+b+c",), ("a b+c",)} <= set(names)


@only_postgres
def test_asyncpgs_own_options_are_understood(store, clock):
    url = store.replace("://", "+asyncpg://") + "?prepared_statement_cache_size=0&ssl="
    assert worker(url + "disable", clock).sync().decisions == 0
    with pytest.raises(StoreError, match="SSL was required"):
        worker(url + "require", clock).sync()
