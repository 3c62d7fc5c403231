"""A crowd of workers in several processes, through every kind of fault in turn."""

import json
import re
from contextlib import closing

import pytest

from loopback import wait_until
from satcore import serving
from satcore.serving._ledger import rows
from satcore.serving._stores import store_at
from support import needs_posix
from support_serving import Clock, keys_of, launch, spoil

HOUR = 3600


class Host:
    """A process with 8 workers, which does one round of traffic and syncs for each order."""

    def __init__(self, url, skew=0):
        self.process, self.skew = launch("host", url), skew
        self.is_dead = False

    def order(self, time, **order):
        print(json.dumps({"time": time + self.skew, **order}), file=self.process.stdin, flush=True)

    def answers(self):
        """Gives what its workers did, until the round ends or the process does."""
        while (line := self.process.stdout.readline()) and (answer := json.loads(line)):
            yield answer
        self.is_dead = not line

    def end(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture(params=["sqlite", "redis", "postgres"])
def server(request, outage):
    """Gives a store's URL, and a function that makes it fail and gives one that ends that."""
    if request.param == "sqlite":
        away = outage()
        return outage.url, lambda: (away.__enter__(), lambda: away.__exit__(None, None, None))[1]
    if request.param == "redis":
        own = request.getfixturevalue("own_redis")("--appendonly", "yes", "--appendfsync", "always")
    else:
        own = request.getfixturevalue("own_postgres")()
    return own.url, lambda: (own.kill(), own.start)[1]


@needs_posix
@pytest.mark.integration
def test_kills_an_outage_a_wrong_clock_and_a_damaged_row(server, satcore):
    (url, fail), clock, queued, carried, kills = server, Clock(), {}, [0, 0], []

    def run(rounds, seconds=2, **order):
        for _ in range(rounds):
            clock.time += seconds
            for host in hosts:
                host.order(clock.time, **order)
            for host in hosts[:]:
                for answer in host.answers():
                    worker = host, answer["worker"]
                    queued.setdefault(worker, []).append(answer["served"])
                    for served in queued.pop(worker) if answer["synced"] else ():
                        carried[:] = carried[0] + served[0], carried[1] + served[1]
                if host.is_dead:
                    kills.append(host)
                    hosts[hosts.index(host)] = Host(url)

    hosts = [Host(url) for _ in range(3)]
    try:
        run(3)
        for _ in range(2):
            wanted = len(kills) + 1
            wait_until(lambda wanted=wanted: run(1, dies=True) or len(kills) >= wanted, 120)
            run(2)
        restart = fail()
        run(3, HOUR, size=200)
        restart()
        run(3)
        hosts.append(Host(url, 8 * HOUR))
        run(3)
        with closing(store_at(url, "default")) as opened:
            wait_until(lambda: run(1) or keys_of(opened, rows.INBOX), 120)
            spoil(opened, rows.INBOX, keys_of(opened, rows.INBOX)[0])
        run(2)
        run(2, size=0)
        assert not any(host in hosts for host, _ in queued)
    finally:
        for host in (*hosts, *kills):
            host.end()
    status, out, _ = satcore("check", url, "--repair", "--yes")
    stated = re.search(r"Repaired.* up to (\d+) decisions, and up to (\d+) rewards", out)
    assert (status, satcore("check", url)[0], stated[1]) == (0, 0, "6")
    found = serving.read(url)
    totals = found.totals()
    assert totals.counts.sum() == carried[0] - int(stated[1]) > 10_000
    assert (totals.sums.sum(), found.status().open_decisions) == (carried[1] - int(stated[2]), 0)
