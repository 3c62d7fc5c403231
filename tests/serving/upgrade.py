"""Upgrades under a running worker of each release, which `make upgrade` builds."""

import json
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import contextmanager
from pathlib import Path

import pytest

import satcore as sc
from satcore import serving
from satcore.serving import Decision
from support_serving import WINDOW, assert_exact, experiments, totals_of, worker

ROOT = Path(__file__).parents[2]
# It evaluates each line of its input, and prints the value or the error.
RELEASED = """
import dataclasses, json, pickle, sys
from collections.abc import Mapping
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
def trained(policy):
    policy.update_totals([0, 1, 2], [40, 50, 60], [4, 30, 9])
    return policy
def reports():
    start(None)
    decision = worker.decide()
    worker.reward(decision.ticket, 0.5)
    worker.decide()
    at(now[0] + 100)
    return decision, worker.sync(), worker.health(), worker.status(), worker.totals()
def plain(value):
    if dataclasses.is_dataclass(value):
        names = [each.name for each in dataclasses.fields(value) if each.name[0] != "_"]
        value = {name: getattr(value, name) for name in names}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value.tolist() if hasattr(value, "tolist") else value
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


# Each is code that makes an object, and code that reads plain values from it.
PICKLED = {
    "sc.BernoulliBandit([0.5], seed=0)": "it.means, [it.pull(0) for _ in range(30)]",
    "sc.CategoricalBandit([0, 1], [[1, 1]], seed=0)": "it.means, [it.pull(0) for _ in range(30)]",
    "trained(sc.Thompson(3)).status()": "it",
    "sc.Evaluator(sc.GaussianBandit([0.5, 0.7]), 10, 3).run({'a': sc.UCB1(2)})": (
        "str(it), vars(it['a'])"
    ),
    "sc.Evaluator(sc.GaussianBandit([0.5, 0.7]), 10, 3, 0.6, seed=1, delay=2)": (
        "vars(it.run({'a': sc.UCB1(2)})['a'])"
    ),
    "sc.mdp.river_swim(seed=0)": (
        "it.rewards, it.transitions.toarray(), [it.step(1, 1) for _ in range(30)]"
    ),
    "sc.MDPEvaluator(sc.mdp.river_swim(), 10, 3, seed=1)": (
        "vars(it.run({'a': sc.mdp.UCRL2(6, 2)})['a'])"
    ),
    "sc.logs.advise_threshold(sc.logs.Totals([0, 1], [99, 99], [5, 9]), 99)": "it",
    "reports()": "it",
}


def assert_has_the_values(new, old):
    """A newer record may have further fields, but must have every one of the old."""
    if isinstance(old, dict):
        for name, value in old.items():
            assert_has_the_values(field_of(new, name), value)
    elif isinstance(old, list):
        for own, value in zip(new, old, strict=True):
            assert_has_the_values(own, value)
    else:
        assert new == old or (new != new and old != old)


def field_of(record, name):
    if isinstance(record, Mapping):
        return {str(key): value for key, value in record.items()}[name]
    return getattr(record, name)


@every_release
@pytest.mark.parametrize(("code", "reading"), PICKLED.items(), ids=PICKLED)
def test_what_it_pickled_still_opens(release, code, reading):
    with released(release) as old:
        old("__import__('satcore.logs'), __import__('satcore.mdp')")
        pickled, values = old(f"(pickle.dumps(it := {code}).hex(), plain(({reading})))")
    loaded = pickle.loads(bytes.fromhex(pickled))
    assert repr(loaded)  # which reads every field of a report
    assert values
    assert_has_the_values(eval(reading, {"sc": sc, "it": loaded}), values)


@pytest.mark.parametrize("store", ["sqlite", "redis", "postgres"], indirect=True)
def test_a_running_test_keeps_its_proof_and_its_open_decisions(store, clock):
    """The release goes on with a twin of the test, whose proof the upgraded one must match."""
    serve = "[(d.arm, d.ticket) for d in (both[{0}].decide('t', user=u) for u in range(*{1}))]"
    with released("released-0.2.0") as old:
        old(
            "globals().update(both=[sc.serving.Experiments(sc.WithinBest(0.1), window=64, "
            "holdout=0.3, secret='key', clock=lambda: now[0], store=each) "
            f"for each in ({store!r}, None)])"
        )
        old("[each.open('t', ['old', 'new']) for each in both]")
        for period in range(3):
            users = 600 * period, 600 * period + 600
            served = [old(serve.format(twin, users)) for twin in (0, 1)]
            clicks = [[t for i, (a, t) in enumerate(s) if i % 9 < 1 + (a == "new")] for s in served]
            old(f"[both[1].reward(ticket) for ticket in {clicks[1]}]")
            if period < 2:
                old(f"[both[0].reward(ticket) for ticket in {clicks[0]}]")
                clock.time += WINDOW
                old(f"at({clock.time})")
            old("[each.sync() for each in both]")
        old(f"at({clock.time + WINDOW}), both[1].sync()")
        counts, interval = old("[(v := both[1].verdict('t')).counts, v.lift_interval]")
    tests = experiments(store, clock)
    assert {tests.reward(ticket) for ticket in clicks[0]} == {"accepted"}
    clock.time += WINDOW
    tests.sync()
    found = tests.verdict("t")
    assert (found.counts, found.lift_interval) == (counts, pytest.approx(interval))
    for arm, ticket in served[0][:50]:
        assert tests.decide("t", previous=ticket).arm == arm
    assert tests.decide("t", user=0).propensity == pytest.approx(0.995)
