"""Upgrades under a running worker of each release, which `make upgrade` builds."""

import json
import os
import pickle
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import satcore as sc
from satcore import serving
from satcore.serving import Decision
from support_serving import WINDOW, assert_exact, totals_of, worker

ROOT = Path(__file__).parents[2]
# It evaluates each line of its input, and prints the value or the error.
RELEASED = """
import json, pickle, sys
import satcore as sc
from satcore.serving import Recommender
assert "released" in sc.__file__
now = [1.7e9]
def start(store, secret=None):
    global worker
    policy = sc.SatThompson(list("abcd"), 0.5)
    worker = Recommender(policy, store=store, window=64, secret=secret, clock=lambda: now[0])
def at(time):
    now[0] = time
for line in sys.stdin:
    try:
        value = eval(line)
    except Exception as error:
        value = repr(error)
    print(json.dumps(value, default=str), flush=True)
"""


every_release = pytest.mark.parametrize("release", ["released", "released-0.2.0"])


@contextmanager
def released(release):
    variables = {**os.environ, "PYTHONPATH": str(ROOT / f"build/quick-{release}")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-P", "-c", RELEASED], env=variables, **pipes
    ) as process:

        def run(code):
            print(code, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield run


@pytest.mark.parametrize("secret", ["key", None])
@pytest.mark.parametrize(
    ("release", "store"),
    [
        *(("released", store) for store in ("sqlite", "redis")),
        *(("released-0.2.0", store) for store in ("sqlite", "redis", "postgres")),
    ],
    indirect=["store"],
)
def test_a_running_deployment_is_upgraded_whole(release, store, secret, clock, ledger):
    clock.time = now = round(time.time()) + 3600  # so that a reader finds no window closed

    def start(**options):
        return worker(store, clock, secret=secret, **options)

    with released(release) as old:
        old(f"at({now}), start({store!r}, {secret!r})")
        for arms in ("abcd", "bcd", "abcde"):
            old(f"worker.set_arms(list({arms!r})), worker.sync()")
        for _ in range(12):
            clock.time += WINDOW / 8
            rows = old(f"at({clock.time}) or [worker.decide(s).to_row() for s in ['', 'x'] * 20]")
            for row in rows:
                ledger.decided(Decision(**row))
            for row in rows[::3]:
                answer = old(f"worker.reward({row['ticket']!r}, 0.5)")
                assert answer == ledger.rewarded(row["ticket"], clock.time, 0.5)
            old("worker.sync()")

        assert totals_of(serving.read(store), "x") == ledger.totals(clock.time, "x")
        with pytest.raises(sc.StateError, match="window"):
            start(window=1).sync()
        assert old("worker.sync()").startswith("SyncReport")  # neither of those has migrated it

        new = start()
        new.sync()
        assert new.status("x").open_decisions == old("worker.status('x').open_decisions") == 160
        assert "upgrade to a newer satcore" in old("worker.sync()")
        assert old("worker.decide().arm") in new.arms  # it goes on serving
    clock.time += 1
    for ticket in list(ledger.decisions)[::2]:
        assert new.reward(ticket) == ledger.rewarded(ticket, clock.time, 1)
    clock.time += WINDOW / 2
    new.sync()
    assert totals_of(new) == ledger.totals(clock.time)
    assert_exact(ledger, clock, new, start(), segments=("", "x"))


@every_release
@pytest.mark.parametrize(
    "code",
    [
        "sc.BernoulliBandit([0.5])",
        "sc.CategoricalBandit([0, 1], [[1, 1]])",
        "sc.Thompson(3).status()",
        "sc.Evaluator(sc.GaussianBandit([0.5]), 10).run({'a': sc.UCB1(1)})",
        "sc.Evaluator(sc.GaussianBandit([0.5]), 10)",
        "sc.mdp.river_swim()",
        "sc.MDPEvaluator(sc.mdp.river_swim(), 10)",
        "sc.logs.advise_threshold(sc.logs.Totals([0, 1], [99, 99], [5, 9]), 99)",
        "worker.decide(), worker.sync(), worker.health(), worker.status(), worker.totals()",
    ],
)
def test_what_it_pickled_still_opens(release, code):
    with released(release) as old:
        old("start(None), __import__('satcore.logs'), __import__('satcore.mdp')")
        pickled = old(f"pickle.dumps(({code})).hex()")
    loaded = pickle.loads(bytes.fromhex(pickled))
    assert repr(loaded)  # which reads every field of a report
    if isinstance(loaded, sc.Evaluator):
        assert list(loaded.run({"a": sc.UCB1(1)})) == ["a"]
