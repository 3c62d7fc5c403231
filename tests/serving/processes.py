"""Workers in processes of their own. Run as `processes.py SCENARIO STORE`, it prints their work."""

import ctypes
import itertools
import json
import os
import random
import select
import signal
import sys
import time
from contextlib import suppress

if skew := float(os.environ.get("CLOCK_SKEW", 0)):  # before satcore takes it for the system's clock
    time.time = lambda real=time.time: real() + skew

from satcore.serving import Experiments, StoreError
from satcore.serving._stores import sqlite, turns
from support_serving import FLEET_WINDOW, SHORT_LEASE, Clock, worker


def serve(recommender, size=30):
    """Every third decision is rewarded."""
    for i in range(size):
        decision = recommender.decide()
        clicked = i % 3 == 0 and recommender.reward(decision.ticket) == "accepted"
        os.write(1, json.dumps([decision.to_row(), clicked]).encode() + b"\n")


def killed_in_a_sync(store, when):
    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    def half_commit(self, execute=sqlite._Transaction.commit):
        connection = self._connection.raw
        connection.execute("PRAGMA cache_size = 0")  # spills the changes into the file
        if when == "before":
            connection.set_trace_callback(lambda statement: statement == "COMMIT" and die())
        execute(self)
        die()

    def half_statement(self, execute=turns.SharedTransaction.commit):
        if when == "after":
            execute(self)
        die()

    recommender = worker(store, Clock())
    serve(recommender)
    recommender.sync()
    serve(recommender, 3000)
    sqlite._Transaction.commit, turns.SharedTransaction.commit = half_commit, half_statement
    recommender.sync()


def stops_while_it_folds(store):
    """Takes the lease, stops itself just before it commits, and goes on if it is woken."""
    turns.LEASE, commit = SHORT_LEASE, turns.SharedTransaction.commit

    def stop_and_commit(self):
        turns.SharedTransaction.commit = commit
        self.hold()
        os.kill(os.getpid(), signal.SIGSTOP)
        commit(self)

    recommender = worker(store, Clock())
    serve(recommender)
    turns.SharedTransaction.commit = stop_and_commit
    recommender.close()


def host(store):
    """Runs 8 workers as test_fleet.py orders. If it `dies`, that is while it folds the inbox."""
    turns.LEASE, commit, clock, order = SHORT_LEASE, turns.SharedTransaction.commit, Clock(), {}

    def die_or_commit(self):
        if order.get("dies") and self.deleted.get("inbox"):
            os.kill(os.getpid(), signal.SIGKILL)
        commit(self)

    turns.SharedTransaction.commit = die_or_commit
    workers = [worker(store, clock, seed=None, half_life=86_400) for _ in range(8)]
    for order in map(json.loads, sys.stdin):
        clock.time = order["time"]
        for number, each in enumerate(workers):
            tickets = [each.decide().ticket for _ in range(order.get("size", 6))]
            clicks = [each.reward(ticket) for ticket in tickets[::3]].count("accepted")
            answer = {"worker": number, "served": [len(tickets), clicks], "synced": False}
            with suppress(StoreError):
                answer["synced"] = bool(each.sync())
            print(json.dumps(answer), flush=True)
        print("null", flush=True)


def with_a_wrong_machine_clock(store):
    """Serves a test with the default clock, which the caller has set 8 hours ahead."""
    with Experiments(0.5, store=store, window=FLEET_WINDOW, half_life=3600) as tests:
        tests.reward(tests.decide("running").ticket)
        tests.sync()
        tests.sync()
        print(tests.health().clock_offset)


def forks(store, sync_every, how):
    """With "libc", it forks as uWSGI does, without Python's hooks."""
    fork = ctypes.PyDLL(None).fork if how == "libc" else os.fork
    recommender = worker(store, Clock(), sync_every=json.loads(sync_every))
    recommender.sync()
    children = []
    for _ in range(4):
        serve(recommender)
        time.sleep(0.002)
        if (child := fork()) == 0:
            serve(recommender)
            if json.loads(sync_every):
                while recommender.health().queued_rewards or recommender.health().queued_decisions:
                    time.sleep(0.01)
            else:
                recommender.close()
            os._exit(0)
        children.append(child)
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * 4
    recommender.close()


def races(store):
    """Also clicks on every ticket that it reads, as the other racers do."""
    with worker(store, Clock(), seed=None) as recommender:
        tickets = sys.stdin.read().split()
        for start, end in itertools.pairwise(range(0, len(tickets) + 1, 10)):
            serve(recommender)
            assert {recommender.reward(each) for each in tickets[start:end]} == {"accepted"}
            recommender.sync()


def fleet_member(store, skew):
    """Serves 100 segments until standard input closes, and says what each sync carried."""
    rng, clock = random.Random(), lambda: time.time() + float(skew)
    recommender = worker(store, clock, window=FLEET_WINDOW, seed=None)
    unsent, received = [], b""
    while True:
        for _ in range(20):
            decision = recommender.decide(str(rng.randrange(100)))
            unsent.append(["decided", decision.ticket, decision.segment, decision.arm])
        if select.select([0], [], [], 0.03)[0]:
            if not (more := os.read(0, 1 << 16)):
                break
            *tickets, received = (received + more).split(b"\n")
            unsent += [[recommender.reward(each.decode()), each.decode()] for each in tickets]
        print(json.dumps(["syncing", unsent]), flush=True)
        unsent = []
        with suppress(StoreError):
            recommender.sync()
            print(json.dumps(["synced", recommender.health().clock_offset]), flush=True)
    print(json.dumps(["syncing", unsent]), flush=True)
    recommender.close()
    print(json.dumps(["synced", recommender.health().clock_offset]), flush=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
