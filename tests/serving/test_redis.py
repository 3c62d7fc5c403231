"""Faults that only Redis has."""

import re
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from loopback import Forwarder, wait_until
from satcore import serving
from satcore.serving import StoreError
from satcore.serving._stores import protocol, redis
from support import needs_posix
from support_serving import WINDOW, assert_exact, survives, totals_of, traffic, worker


def test_redis_restarts_with_its_append_only_file(own_redis, clock, ledger):
    server = own_redis("--appendonly", "yes", "--appendfsync", "always")

    @contextmanager
    def outage():
        server.kill()
        yield
        server.start()

    survives(outage, "cannot use redis://127.0.0.1", server.url, clock, ledger)


@needs_posix
def test_redis_falls_silent(own_redis, impatient, clock, ledger, monkeypatch):
    server = own_redis()

    @contextmanager
    def outage():
        server.process.send_signal(signal.SIGSTOP)
        yield
        server.process.send_signal(signal.SIGCONT)
        monkeypatch.setattr(protocol, "PATIENCE", 5)  # its late replies include a turn

    survives(outage, "Timeout", server.url, clock, ledger)


def test_redis_is_full(own_redis, clock, ledger):
    server = own_redis()

    @contextmanager
    def outage():
        with server.client() as client:
            client.config_set("maxmemory", 1)
            yield
            client.config_set("maxmemory", 0)

    survives(outage, "is over its maxmemory$", server.url, clock, ledger)


def test_a_full_redis_still_drains(own_redis, clock, ledger):
    server = own_redis()
    recommender = worker(server.url, clock)
    traffic(recommender, ledger, clock, 60_000)
    recommender.sync()
    with server.client() as client:
        client.config_set("maxmemory", client.info()["used_memory"] - 1_000_000)
    traffic(recommender, ledger, clock)
    clock.time += WINDOW
    with pytest.raises(StoreError, match="maxmemory"):
        recommender.sync()
    assert_exact(ledger, clock, recommender)


def before_next_commit(monkeypatch, action):
    commit = redis._Transaction.commit

    def once(transaction):
        monkeypatch.setattr(redis._Transaction, "commit", commit)
        return action(transaction, commit)

    monkeypatch.setattr(redis._Transaction, "commit", once)


def test_redis_commits_but_its_reply_is_lost(own_redis, clock, ledger, monkeypatch):
    def commit_and_hang_up(transaction, commit):
        commit(transaction)
        raise redis.redis.ConnectionError

    recommender = worker(own_redis().url, clock)
    recommender.sync()
    traffic(recommender, ledger, clock)
    before_next_commit(monkeypatch, commit_and_hang_up)
    with pytest.raises(StoreError):
        recommender.sync()
    assert_exact(ledger, clock, recommender)


def test_a_transaction_that_is_overtaken_is_done_again(own_redis, clock, ledger, monkeypatch):
    server = own_redis()
    slow, quick = worker(server.url, clock), worker(server.url, clock)
    slow.sync()
    for each in (slow, quick):
        traffic(each, ledger, clock)
    before_next_commit(
        monkeypatch, lambda transaction, commit: quick.sync() and commit(transaction)
    )
    try:
        raise KeyError("the caller is handling this")
    except KeyError:
        assert slow.sync().decisions == 30
    assert_exact(ledger, clock, slow, quick)


def test_a_restart_without_its_data_loses_only_the_open_decisions(own_redis, clock, ledger, caplog):
    server = own_redis()
    recommender = worker(server.url, clock)
    recommender.set_arms(["x", "y"])
    recommender.sync()
    traffic(recommender, ledger, clock)
    clock.time += WINDOW
    lost = [recommender.decide() for _ in range(50)]
    recommender.sync()
    server.kill()
    server.start()
    for decision in lost:
        recommender.reward(decision.ticket)
    traffic(recommender, ledger, clock)
    with suppress(StoreError):  # Its old connection may fail once.
        recommender.sync()
    assert_exact(ledger, clock, recommender, worker(server.url, clock))
    assert "has lost this deployment" in caplog.text
    assert (recommender.arms, recommender.health().lost_rewards) == (("x", "y"), 50)


def test_any_lost_key_is_noticed(own_redis, clock, ledger, satcore):
    server = own_redis()
    recommender = worker(server.url, clock)
    traffic(recommender, ledger, clock)
    recommender.sync()
    with server.client() as client:
        keys = client.smembers("satcore:{default}:keys")
        assert len(keys) == 14
        for key in keys:
            saved = client.dump(key)
            client.delete(key)
            status, out, _ = satcore("check", server.url)
            assert (status, "is missing" in out) == (1, True)
            client.restore(key, 0, saved)
    assert_exact(ledger, clock, recommender)


def test_a_table_that_is_evicted_with_its_manifest_stops_nothing(own_redis, clock, ledger, satcore):
    server = own_redis()
    with worker(server.url, clock) as first, server.client() as client:
        first.decide()
        first.sync()
        client.delete(*client.keys("*open*"))
    later = worker(server.url, clock)
    traffic(later, ledger, clock)
    assert "an unknown number of decisions" in satcore("check", server.url, "--repair", "--yes")[1]
    assert_exact(ledger, clock, later)
    assert satcore("check", server.url)[0] == 0


def test_a_user_who_may_only_read_can_read_check_and_copy(
    own_redis, sqlite, clock, ledger, satcore
):
    server = own_redis()
    with worker(server.url, clock) as recommender, server.client() as client:
        traffic(recommender, ledger, clock)
        client.execute_command("ACL SETUSER viewer on >pw %R~satcore:* +@read +@connection")
    url = server.url.replace("//", "//viewer:pw@")
    assert totals_of(serving.read(url)) == ledger.totals(clock.time + WINDOW)
    assert satcore("check", url)[0] == satcore("copy", url, sqlite)[0] == 0


def test_it_follows_a_failover_and_loses_only_the_replicas_lag(own_redis, clock, ledger):
    primary = own_redis("--repl-diskless-sync-delay", "0")
    replica = own_redis(
        "--replicaof", "127.0.0.1", str(primary.port), "--dbfilename", "replica.rdb"
    )
    with Forwarder(primary.port) as address, primary.client() as old, replica.client() as new:
        url = f"redis://127.0.0.1:{address.port}"
        recommender = worker(url, clock)
        traffic(recommender, ledger, clock)
        recommender.sync()
        version = "satcore:{default}:changes"
        wait_until(lambda: new.get(version) == old.get(version))
        new.replicaof("NO", "ONE")
        ledger.lose(traffic(recommender, ledger, clock))
        recommender.sync()

        address.target = replica.port  # the open connection still leads to the old primary
        old.replicaof("127.0.0.1", replica.port)
        traffic(recommender, ledger, clock)
        with pytest.raises(StoreError, match="read only"):
            recommender.sync()
        other = worker(url, clock)
        traffic(other, ledger, clock)
        other.sync()  # the new primary's journal is now as long as the one that was lost
        assert_exact(ledger, clock, recommender, other)


def test_the_documented_acl_is_enough(own_redis, clock, ledger):
    manual = (Path(__file__).parents[2] / "docs/operating.md").read_text(encoding="utf-8")
    rule = re.search(r"ACL SETUSER[^`]+", manual)[0].replace("PASSWORD", "secret").split()
    server = own_redis()
    with server.client() as client:
        client.execute_command(*rule)
    recommender = worker(server.url.replace("//", "//satcore:secret@") + "1", clock, retention=1)
    traffic(recommender, ledger, clock)
    for _ in range(3):
        assert_exact(ledger, clock, recommender)
    assert recommender._syncer.ledger.store.read(lambda reader: reader.time) > 0
