"""What the tests of serving share."""

import csv
import json
import os
import subprocess
import sys
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections import defaultdict
from hashlib import blake2s
from pathlib import Path

import pytest

import satcore as sc
from satcore.serving import Decision, Experiments, Recommender, StoreError
from support import data_file

WINDOW = 64
FLEET_WINDOW = 600  # of the workers that run on real clocks
SHORT_LEASE = 0.5  # in seconds
ARMS = ["a", "b", "c", "d"]


class Clock:
    def __init__(self, time=1_700_000_000.0):
        self.time = time

    def __call__(self):
        return self.time


def worker(store, clock, policy=None, **options):
    options = {"window": WINDOW, "secret": "key", "seed": 0, **options}
    return Recommender(policy or sc.SatThompson(ARMS, 0.5), store=store, clock=clock, **options)


def experiments(store, clock, threshold=None, **options):
    options = {"window": WINDOW, "secret": "key", "seed": 0, **options}
    return Experiments(threshold or sc.WithinBest(0.1), store=store, clock=clock, **options)


def forged(ticket, name="default", secret=b""):
    """The ticket's decision, signed as anyone could who knows the name and that secret."""
    key = blake2s(name.encode(), key=blake2s(secret).digest(), person=b"ticket-1").digest()
    stamp = urlsafe_b64decode(ticket)[:44]
    return urlsafe_b64encode(stamp + blake2s(stamp, key=key, digest_size=16).digest()).decode()


def upworthy_tests():
    """Each test's click rates, by variant."""
    tests = defaultdict(dict)
    with data_file("upworthy/tests.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            tests[row["test_id"]][row["variant"]] = int(row["clicks"]) / int(row["impressions"])
    return list(tests.values())


def sync_twice(*workers):
    for each in workers * 2:
        each.sync()


def totals_of(recommender, segment=""):
    totals = recommender.totals(segment)
    rows = zip(totals.arms, totals.counts, totals.sums, strict=True)
    return {arm: (count, total) for arm, count, total in rows if count}


def assert_exact(ledger, clock, *workers, segments=("",)):
    """Once every window has closed."""
    clock.time += 2 * WINDOW
    sync_twice(*workers)
    assert ledger.totals(clock.time, segments[0])
    for each in workers:
        for segment in segments:
            assert totals_of(each, segment) == ledger.totals(clock.time, segment)
            assert each.status(segment).open_decisions == 0


def traffic(recommender, ledger, clock, size=30, clicked_on=None):
    """Every third decision is rewarded."""
    decisions = [ledger.decided(recommender.decide()) for _ in range(size)]
    for decision in decisions[::3]:
        outcome = (clicked_on or recommender).reward(decision.ticket)
        assert outcome == ledger.rewarded(decision.ticket, clock.time, 1) == "accepted"
    return decisions


HERE = Path(__file__).parent


def launch(*arguments, **variables):
    command = [sys.executable, HERE / "serving/processes.py", *arguments]
    environment = {**os.environ, "PYTHONPATH": str(HERE), **variables}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, **pipes, text=True, env=environment)


def work_of(process, status=0, feed=""):
    output = process.communicate(feed, timeout=120)[0]
    assert process.returncode == status
    return [(Decision(**row), clicked) for row, clicked in map(json.loads, output.splitlines())]


def survives(outage, message, store, clock, ledger):
    recommender = worker(store, clock)
    traffic(recommender, ledger, clock)
    recommender.sync()
    with outage():
        for _ in range(2):
            traffic(recommender, ledger, clock)
            with pytest.raises(StoreError, match=message):
                recommender.sync()
        assert recommender.health().queued_decisions == 60
    assert_exact(ledger, clock, recommender, worker(store, clock))


def keys_of(store, table):
    return store.read(lambda reader: reader.keys(table))


def spoil(store, table, key, is_missing=False):
    """Flips a bit of a row, or deletes it."""

    def work(transaction):
        (value,), time = transaction.get(table, [key]), transaction.timed(table, 2**61).get(key)
        transaction.delete(table, key)
        if not is_missing:
            transaction.put(table, key, value[:3] + bytes([value[3] ^ 4]) + value[4:], time)

    store.transact(work)


def lose_next_reply(store, fault):
    """The store's next transaction commits, and then raises."""
    transact = store.transact

    def lose_reply(*arguments, **options):
        transact(*arguments, **options)
        del store.transact
        raise fault

    store.transact = lose_reply


shared_stores = pytest.mark.parametrize("store", ["sqlite", "redis", "postgres"], indirect=True)
in_memory = pytest.mark.parametrize("store", ["memory"], indirect=True)
