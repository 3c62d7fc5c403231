"""Workers in processes of their own. Run as `processes.py SCENARIO STORE`, it prints their work."""

import itertools
import json
import os
import signal
import sys
import time

from satcore.serving._stores import redis, sqlite
from support_serving import Clock, worker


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
        connection = self._connection
        connection.execute("PRAGMA cache_size = 0")  # spills the changes into the file
        if when == "before":
            connection.set_trace_callback(lambda statement: statement == "COMMIT" and die())
        execute(self)
        die()

    def half_exec(self, pipeline, transaction, execute=redis.RedisStore._commit):
        if when == "after":
            execute(self, pipeline, transaction)
        else:
            for command in (["MULTI"], ["DEL", self._prefix + "segments"]):
                pipeline.connection.send_command(*command)
        die()

    recommender = worker(store, Clock())
    serve(recommender)
    recommender.sync()
    serve(recommender, 3000)
    sqlite._Transaction.commit, redis.RedisStore._commit = half_commit, half_exec
    recommender.sync()


def forks(store, sync_every):
    recommender = worker(store, Clock(), sync_every=json.loads(sync_every))
    recommender.sync()
    children = []
    for _ in range(4):
        serve(recommender)
        time.sleep(0.002)
        if (child := os.fork()) == 0:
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


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
