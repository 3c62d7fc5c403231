"""Upgrades under a running worker of the released commit, which `make upgrade` builds."""

import json
import os
import pickle
import subprocess
import sys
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
def start(store):
    global worker
    policy = sc.SatThompson(list("abcd"), 0.5)
    worker = Recommender(policy, store=store, window=64, secret="key", clock=lambda: now[0])
def at(time):
    now[0] = time
for line in sys.stdin:
    try:
        value = eval(line)
    except Exception as error:
        value = repr(error)
    print(json.dumps(value, default=str), flush=True)
"""


@contextmanager
def released():
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "build/released")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-P", "-c", RELEASED], env=variables, **pipes
    ) as process:

        def run(code):
            print(code, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield run


@pytest.mark.parametrize("store", ["sqlite", "redis"], indirect=True)
def test_a_running_deployment_is_upgraded_whole(store, clock, ledger):
    with released() as old:
        old(f"start({store!r})")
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
            worker(store, clock, window=1).sync()
        assert old("worker.sync()").startswith("SyncReport")  # neither of those has migrated it

        new = worker(store, clock)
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
    assert_exact(ledger, clock, new, worker(store, clock), segments=("", "x"))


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
def test_what_it_pickled_still_opens(code):
    with released() as old:
        old("start(None), __import__('satcore.logs'), __import__('satcore.mdp')")
        pickled = old(f"pickle.dumps(({code})).hex()")
    loaded = pickle.loads(bytes.fromhex(pickled))
    assert repr(loaded)
    if isinstance(loaded, sc.Evaluator):
        assert list(loaded.run({"a": sc.UCB1(1)})) == ["a"]
