"""Faults that only PostgreSQL has, and a fleet of processes on it."""

import json
import os
import select
import signal
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from loopback import Forwarder, wait_until
from satcore import serving
from satcore.serving import StoreError
from satcore.serving._stores import protocol, turns
from support_serving import (
    FLEET_WINDOW,
    SHORT_LEASE,
    assert_exact,
    launch,
    survives,
    totals_of,
    traffic,
    worker,
)


def test_it_crashes_and_restarts(own_postgres, clock, ledger):
    server = own_postgres()

    @contextmanager
    def outage():
        server.kill()
        yield
        server.start()

    survives(outage, "cannot use postgresql://127.0.0.1", server.url, clock, ledger)


only_postgres = pytest.mark.parametrize("store", ["postgres"], indirect=True)
OTHERS = "FROM pg_stat_activity WHERE usename = 'satcore' AND backend_type = 'client backend' "
OTHERS += "AND pid <> pg_backend_pid()"
WAITING = "SELECT pid FROM pg_locks WHERE NOT granted"


@only_postgres
def test_an_ended_connection_fails_no_sync(store, postgres_server, clock, ledger):
    recommender = worker(store, clock)
    recommender.sync()
    with postgres_server.client() as client:
        assert client.execute(f"SELECT pg_terminate_backend(pid, 5000) {OTHERS}").fetchall()
    traffic(recommender, ledger, clock)
    assert_exact(ledger, clock, recommender)


@only_postgres
def test_it_falls_silent(store, postgres_server, impatient, clock):
    recommender = worker(store, clock)
    recommender.sync()
    with postgres_server.client() as client:
        processes = [pid for (pid,) in client.execute(f"SELECT pid {OTHERS}")]
    recommender.decide()
    try:
        for pid in processes:
            os.kill(pid, signal.SIGSTOP)
        with pytest.raises(StoreError, match="the server is silent"):
            recommender.sync()
    finally:
        for pid in processes:
            os.kill(pid, signal.SIGCONT)
    assert recommender.health().queued_decisions == 1


@only_postgres
def test_its_table_is_locked(store, postgres_server, clock, ledger, monkeypatch):
    @contextmanager
    def outage():
        with postgres_server.client() as client, client.transaction(), monkeypatch.context() as own:
            own.setattr(protocol, "PATIENCE", 0.5)
            client.execute("LOCK TABLE satcore_rows")
            yield

    survives(outage, "timeout", store, clock, ledger)


@only_postgres
def test_a_statement_that_timed_out_keeps_no_connection(store, postgres_server, clock):
    recommender = worker(store, clock)
    recommender.sync()
    with postgres_server.client() as client, client.transaction():
        client.execute("LOCK TABLE satcore_rows")
        with pytest.raises(StoreError, match="timeout"):
            recommender.sync()
        wait_until(lambda: not client.execute(WAITING).fetchall())


@only_postgres
def test_deployments_create_the_table_together_and_reading_never_does(store, clock):
    with pytest.raises(StoreError, match="no worker has synced"):
        serving.read(store)
    workers = [worker(store, clock, name=str(i)) for i in range(6)]
    with ThreadPoolExecutor(6) as pool:
        assert [each.decisions for each in pool.map(lambda each: each.sync(), workers)] == [0] * 6


class Member:
    """A worker process. Its work is `synced` for sure, or else `in_doubt`."""

    def __init__(self, url, skew, pool):
        self.process = launch("fleet_member", url, str(skew))
        self.synced, self.in_doubt, self.offset, self.syncs = [], [], 0, 0
        self.listener = pool.submit(self.listen)

    def listen(self):
        for line in self.process.stdout:
            with suppress(json.JSONDecodeError):  # a line that a kill cut short
                kind, content = json.loads(line)
                if kind == "syncing":
                    self.in_doubt += content
                else:
                    self.synced, self.in_doubt = self.synced + self.in_doubt, []
                    self.offset, self.syncs = content, self.syncs + 1

    def stop(self, *, kill):
        if kill:
            self.process.kill()
        self.process.stdin.close()
        self.listener.result(120)
        self.process.stdout.close()
        assert self.process.wait() == (-signal.SIGKILL if kill else 0)


def test_four_processes_through_kills_a_restart_and_a_wrong_clock(own_postgres):
    server, year, clicked, everyone = own_postgres(), 365 * 86400, set(), []

    def join(skew):
        everyone.append(Member(server.url, skew, pool))
        return everyone[-1]

    def serve():
        """Each worker gets the clicks on every third decision that its neighbour has synced."""
        for member, neighbour in zip(live, live[1:] + live[:1], strict=True):
            tickets = {each[1] for each in neighbour.synced[::3] if each[0] == "decided"} - clicked
            clicked.update(tickets)
            member.process.stdin.write("".join(f"{ticket}\n" for ticket in tickets))
            member.process.stdin.flush()
        targets = {member: member.syncs + 8 for member in live}
        wait_until(lambda: all(member.syncs >= syncs for member, syncs in targets.items()), 120)

    with ThreadPoolExecutor(8) as pool:
        try:
            live = [join(0) for _ in range(3)]
            serve()
            live.append(join(year))
            for victim in (0, 1):
                serve()
                serve()
                live[victim].stop(kill=True)
                live[victim] = join(0)
            server.kill()
            server.start()
            serve()
            serve()
            for member in live:
                member.stop(kill=False)
        finally:
            for member in everyone:
                member.process.kill()
    assert [round(member.offset / year, 4) for member in live] == [0, 0, 0, -1]

    def totals(work):
        decisions = {each[1]: tuple(each[2:]) for each in work if each[0] == "decided"}
        rewarded = [each[1] for each in work if each[0] != "decided"]
        return Counter(decisions.values()), Counter(decisions[ticket] for ticket in rewarded)

    observer = worker(server.url, lambda: time.time() + year + FLEET_WINDOW, window=FLEET_WINDOW)
    observer.sync()
    found = {
        (s, arm): pair for s in observer.segments for arm, pair in totals_of(observer, s).items()
    }
    counted = tuple(Counter({cell: pair[i] for cell, pair in found.items()}) for i in (0, 1))
    # A killed worker's last sync was made whole or not at all.
    synced = [each for member in everyone for each in member.synced]
    first, second = everyone[0].in_doubt, everyone[1].in_doubt
    assert counted in [totals(synced + more) for more in ([], first, second, first + second)]
    assert (len(observer.segments), counted[1].total() > 300) == (100, True)


def test_a_database_whose_encoding_is_sql_ascii(own_postgres, clock, ledger):
    url = own_postgres(encoding="SQL_ASCII").url
    first = worker(url, clock, name="é")
    traffic(first, ledger, clock)
    assert_exact(ledger, clock, first, worker(url, clock, name="é"))
    assert totals_of(serving.read(url, name="é")) == ledger.totals(clock.time)


class Cutter(Forwarder):
    """Once `left_out` is set, the next write lacks that many bytes, and its line falls silent."""

    left_out = 0

    def finish_request(self, near, address):
        with socket.create_connection(("127.0.0.1", self.target)) as far, suppress(OSError):
            while True:
                for source in select.select([near, far], [], [])[0]:
                    if not (data := source.recv(1 << 20)):
                        return
                    if self.left_out and b"INSERT INTO" in data:
                        far.sendall(data[: -self.left_out])
                        while far.recv(1 << 16):
                            pass
                        return
                    (far if source is near else near).sendall(data)


@only_postgres
@pytest.mark.parametrize("left_out", [1000, 5])  # in its parameters, or after it has run
def test_a_worker_that_is_lost_within_a_statement_holds_nobody_up(
    store, postgres_server, clock, ledger, left_out, monkeypatch
):
    monkeypatch.setattr(turns, "LEASE", SHORT_LEASE)
    with Cutter(postgres_server.port) as line:
        lost = worker(store.replace(str(postgres_server.port), str(line.port)), clock)
        lost.slate(4)
        line.left_out = left_out
        with monkeypatch.context() as patch, pytest.raises(StoreError, match="silent"):  # noqa: PT012
            patch.setattr(protocol, "PATIENCE", 0.2)
            lost.sync()
        other = worker(store, clock)
        other.add_arms(["e"])
        traffic(other, ledger, clock)
        assert_exact(ledger, clock, other)
    with postgres_server.client() as client:  # The lost session would keep the table from a DROP.
        client.execute(f"SELECT pg_terminate_backend(pid) {OTHERS}")


def test_more_workers_than_connections(own_postgres, clock, ledger):
    url = own_postgres("-c", "max_connections=8").url
    workers = [worker(url, clock) for _ in range(12)]
    for each in workers:
        traffic(each, ledger, clock)
    assert_exact(ledger, clock, *workers)


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_a_stricter_default_isolation_fails_no_sync(own_postgres, level, clock, ledger):
    server = own_postgres("-c", f"default_transaction_isolation={level}")
    recommender = worker(server.url, clock)
    traffic(recommender, ledger, clock)
    with server.client() as client, ThreadPoolExecutor(1) as pool:
        with client.transaction():
            client.execute("UPDATE satcore_rows SET value = value WHERE key = 'head'")
            sync = pool.submit(recommender.sync)
            wait_until(lambda: client.execute(WAITING).fetchall())
        sync.result()
    assert_exact(ledger, clock, recommender)
