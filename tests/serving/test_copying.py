"""`satcore copy` and `satcore delete`."""

import shutil
import socket
import sqlite3
import tracemalloc
from contextlib import closing

import pytest

import satcore as sc
from satcore import serving
from satcore.serving import _copying
from satcore.serving._stores import store_at
from support import STORED
from support_serving import WINDOW, assert_exact, shared_stores, totals_of, traffic, worker


@pytest.fixture
def backup(tmp_path):
    return f"sqlite:///{tmp_path}/backup.db"


def every_row(url, name="default"):
    with closing(store_at(url, name)) as opened:
        return opened.read(lambda reader: {row for row in reader.scan() if row[0] != "erased"})


def deploy(store, clock, ledger, **options):
    recommender = worker(store, clock, **options)
    for _ in range(4):
        clock.time += WINDOW / 2
        decisions = traffic(recommender, ledger, clock, 300)
        recommender.sync()
    return recommender, decisions


@shared_stores
def test_a_backup_restores_with_its_open_decisions_and_tickets(
    store, backup, clock, ledger, satcore
):
    _, decisions = deploy(store, clock, ledger)
    worker(store, clock, name="other:{*}").sync()
    before = every_row(store)
    assert satcore("copy", store, backup)[::2] == (0, "")
    assert every_row(store) == every_row(backup) == before
    assert satcore("delete", store, "--yes")[0] == 0
    assert (every_row(store), serving.read(store, name="other:{*}").segments) == (set(), ())
    assert "Copied the deployment 'default'" in satcore("copy", backup, store)[1]
    assert every_row(store) == before
    restored = worker(store, clock)
    for decision in decisions[:5]:
        assert restored.reward(decision.ticket) == ledger.rewarded(decision.ticket, clock.time, 1)
    assert_exact(ledger, clock, restored)


def test_between_two_servers(own_redis, own_postgres, clock, ledger, satcore):
    first, second, third = own_redis().url, own_postgres().url, own_redis().url
    deploy(first, clock, ledger)
    assert satcore("copy", first, second)[0] == satcore("copy", second, third)[0] == 0
    assert_exact(ledger, clock, worker(third, clock))


@pytest.mark.parametrize("name", ["store.sqlite", "store.rdb"])
def test_a_store_of_version_1_is_only_read(name, tmp_path, backup, own_redis, clock, satcore):
    shutil.copy(STORED / "v1" / name, tmp_path / name)
    url = own_redis("--dbfilename", name).url if "rdb" in name else f"sqlite:///{tmp_path / name}"
    before, page = every_row(url), tmp_path / "report.html"
    for command in (("status", url), ("report", url, "--out", page), ("copy", url, backup)):
        assert satcore(*command)[::2] == (0, "")
    assert every_row(url) == every_row(backup) == before
    assert "sport" in page.read_text()
    clock.time += WINDOW
    migrated = worker(backup, clock, sc.SatThompson(["unused"], 0.5), half_life=WINDOW)
    migrated.sync()
    assert totals_of(migrated, "sport") == {"b": (4, 1)}
    assert migrated.reward((STORED / "v1/store.tickets").read_text().split()[1]) == "accepted"


@shared_stores
def test_it_never_overwrites(store, backup, clock, ledger, refusal):
    deploy(backup, clock, ledger)
    worker(store, clock).sync()
    before = every_row(store)
    assert "already holds a deployment named 'default'" in refusal("copy", backup, store)
    assert "already holds" in refusal("copy", store, store)
    assert every_row(store) == before


def changing_meanwhile(monkeypatch, change):
    """Makes a change at each row of the journal that is copied, once the source is checked."""
    verified, inspect, calls = _copying.rows.verified, _copying.inspect, []

    def verify(table, key, value):
        if table == "journal" and len(calls) % 2 == 0:
            calls.append(key)
            change()
            calls.append(key)
        return verified(table, key, value)

    def inspect_and_go_on(*arguments):
        found = inspect(*arguments)
        monkeypatch.setattr(_copying.rows, "verified", verify)
        return found

    monkeypatch.setattr(_copying, "inspect", inspect_and_go_on)


@pytest.mark.parametrize("store", ["redis", "postgres"], indirect=True)
def test_a_live_source_gives_a_snapshot_or_says_to_stop(
    store, backup, clock, ledger, satcore, monkeypatch
):
    recommender, _ = deploy(store, clock, ledger)
    before = every_row(store)
    monkeypatch.setattr("satcore.serving._stores.postgres.ROWS_AT_ONCE", 2)
    changing_meanwhile(monkeypatch, lambda: (recommender.decide(), recommender.sync()))
    status, _, error = satcore("copy", store, backup)
    assert every_row(store) != before
    if store.startswith("redis"):
        assert (status, "stop its workers" in error) == (2, True)
    else:
        assert every_row(backup) == before


@shared_stores
@pytest.mark.parametrize("cleans_up", [True, False])
def test_an_interrupted_copy_leaves_nothing_that_looks_whole(
    store, backup, clock, ledger, cleans_up, monkeypatch, satcore, refusal
):
    deploy(backup, clock, ledger)
    write, target = _copying._write, store_at(store, "default")

    def interrupted(*arguments, finishes):
        if finishes:
            raise KeyboardInterrupt
        write(*arguments, finishes=finishes)

    with monkeypatch.context() as patch, closing(target):
        patch.setattr(_copying, "_write", interrupted)
        if not cleans_up:  # as if it were killed
            patch.setattr(target, "erase", lambda: None)
        with pytest.raises(KeyboardInterrupt):
            _copying.copy(store_at(backup, "default"), target, "default")
    if not cleans_up:
        assert "a copy into it has not finished" in refusal("status", store)
        with pytest.raises(sc.StateError, match="has not finished"):
            worker(store, clock).sync()
        assert satcore("delete", store, "--yes")[0] == 0
    assert every_row(store) == set()


def test_a_damaged_source_is_not_backed_up(tmp_path, backup, clock, ledger, refusal):
    deploy(store := f"sqlite:///{tmp_path}/it.db", clock, ledger)
    with closing(sqlite3.connect(tmp_path / "it.db")) as connection, connection:
        connection.execute("UPDATE satcore_rows SET value = x'0011223344' WHERE shelf = 'earliest'")
    assert "does not match its checksum" in refusal("copy", store, backup)
    assert not (tmp_path / "backup.db").exists()


def test_only_a_few_rows_are_in_memory_at_once(tmp_path, backup, clock):
    worker(url := f"sqlite:///{tmp_path}/it.db", clock).sync()
    source = store_at(url, "default")
    source.transact(
        lambda store: [_copying.rows.put(store, "open", str(i), bytes(50_000)) for i in range(400)]
    )
    tracemalloc.start()
    size = _copying.copy(source, store_at(backup, "default"), "default")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 4


@shared_stores
def test_an_unknown_name_lists_the_others(store, backup, clock, refusal, tmp_path):
    worker(store, clock, name="é {x}").sync()
    for command in (["status"], ["delete", "--yes"], ["report", "--out", tmp_path / "it.html"]):
        assert "no deployment named 'default', only 'é {x}'" in refusal(*command, store)
    assert "only 'é {x}'" in refusal("copy", store, backup)
    assert not list(tmp_path.glob("[bi]*"))


@pytest.mark.parametrize("scheme", ["redis", "postgresql"])
def test_an_unreachable_store_gives_one_sentence_without_its_password(
    scheme, backup, tmp_path, refusal
):
    with socket.socket() as unheard:  # bound, so that nothing else can be listening there
        unheard.bind(("127.0.0.1", 0))
        url = f"{scheme}://user:hunter2@127.0.0.1:{unheard.getsockname()[1]}/0"
        for command in (
            ["status", url],
            ["report", url, "--out", tmp_path / "it.html"],
            ["copy", url, backup],
            ["copy", backup, url],
            ["delete", url, "--yes"],
        ):
            message = refusal(*command)
            assert "cannot use" in message
            assert "hunter2" not in message


@pytest.mark.parametrize(("answer", "deletes"), [("y", True), ("", False), (None, False)])
def test_delete_asks_or_needs_yes(backup, clock, answer, deletes, monkeypatch, satcore):
    worker(backup, clock).sync()
    monkeypatch.setattr("sys.stdin.isatty", lambda: answer is not None)
    monkeypatch.setattr("builtins.input", lambda question: answer)
    status, _, error = satcore("delete", backup)
    assert (status == 0, every_row(backup) == set()) == (deletes, deletes)
    assert ("give --yes" in error) == (answer is None)
