"""What the tests of serving share."""

import csv
import json
import os
import random
import shutil
import subprocess
import sys
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections import Counter, defaultdict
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


COSTS = {"small": 1.0, "medium": 4.0, "large": 20.0}
QUALITY = {"small": 0.6, "medium": 0.9, "large": 0.95}
TASKS = sc.Features.from_sample([{"task": "easy"}, {"task": "hard"}])
both_routers = pytest.mark.parametrize("features", [None, TASKS], ids=["plain", "contextual"])


def router(features=None, costs=COSTS, threshold=0.8, **options):
    if features is None:
        return sc.Cheapest(costs, threshold, seed=0, **options)
    return sc.ContextualCheapest(costs, threshold, features=features, seed=0, **options)


class Fleet:
    """Workers of one router. A request's grade and its other values go to the next worker.

    The small arm is better on easy tasks, and worse on hard ones, by `TASK_EFFECT`.
    """

    TASK_EFFECT = 0.35

    def __init__(self, store, clock, policy=None, size=2, **options):
        policy, options = policy or router(), {"missing": "ignore", **options}
        self.workers = [worker(store, clock, policy, seed=i, **options) for i in range(size)]
        self.first, self.clock, self.rng = self.workers[0], clock, random.Random(0)
        self.has_context = isinstance(policy, sc.ContextualCheapest)
        self.quality, self.decisions, self.grades = dict(QUALITY), [], []

    def context(self, task="easy"):
        return {"context": {"task": task}} if self.has_context else {}

    def serve(self, size=100, rounds=1, graded=1.0, values=None, **request):
        """Each round closes its windows. It gives the true mean quality, and the arms' counts."""
        qualities, arms, rng, workers = [], Counter(), self.rng, self.workers
        for _ in range(rounds):
            for i in range(size):
                task, other = rng.choice(["easy", "hard"]), workers[(i + 1) % len(workers)]
                self.clock.time += 0.001  # or the workers' random ids would decide the order
                decision = workers[i % len(workers)].decide(**self.context(task), **request)
                effect = self.has_context * (decision.arm == "small") * self.TASK_EFFECT
                qualities.append(self.quality[decision.arm] + effect * (-1, 1)[task == "easy"])
                arms[decision.arm] += 1
                self.decisions.append(decision)
                if rng.random() < graded:
                    grade = float(rng.random() < qualities[-1])
                    other.reward(decision.ticket, grade)
                    self.grades.append((decision, grade))
                if values is not None:
                    other.record(decision.ticket, values(decision.arm))
            self.close_windows()
        return sum(qualities) / len(qualities), arms

    def close_windows(self):
        for each in self.workers:
            each.sync()
        self.clock.time += WINDOW
        for each in self.workers:
            each.sync()


def mean_cost(arms, costs=COSTS):
    return sum(costs[arm] * count for arm, count in arms.items()) / arms.total()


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


needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is missing")
shared_stores = pytest.mark.parametrize("store", ["sqlite", "redis", "postgres"], indirect=True)
in_memory = pytest.mark.parametrize("store", ["memory"], indirect=True)
