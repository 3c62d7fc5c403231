"""What a worker does by default: it loads before it answers, syncs, and loses nothing at exit."""

import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import satcore as sc
from loopback import wait_until
from satcore import serving
from satcore.serving import Experiments, Recommender, _lifecycle, _worker
from support import needs_posix
from support_serving import ARMS, Clock, totals_of

BRIEF = 0.2  # a window that a test can wait for


def plain(store, window=60, **options):
    return Recommender(sc.SatThompson(ARMS, 0.5), window=window, store=store, **options)


def test_it_learns_without_a_call_of_sync(sqlite):
    with plain(sqlite, BRIEF) as recommender:
        decision = recommender.decide()
        assert recommender.reward(decision.ticket) == "accepted"
        assert wait_until(lambda: totals_of(recommender)) == {decision.arm: (1, 1)}


@pytest.mark.parametrize(
    ("options", "pause"),
    [
        ({}, 2),
        ({"clock": time.time}, 2),
        ({"clock": Clock()}, None),
        ({"sync_every": None}, None),
        ({"clock": Clock(), "sync_every": 5}, 5),
    ],
)
def test_a_clock_or_none_leaves_the_syncs_to_the_caller(options, pause):
    assert plain(None, **options)._lifecycle.pause == pause


def test_a_restarted_worker_shows_no_removed_arm_and_no_loser(sqlite):
    def start_tests():
        tests = Experiments(sc.WithinBest(0.1), window=60, store=sqlite, name="tests")
        tests.open("x", ["winner", "libel"])
        return tests

    with plain(sqlite) as recommender, start_tests() as tests:
        recommender.remove_arms(["d"])
        tests.finish("x", ship="winner")
    with plain(sqlite) as recommender, start_tests() as tests, ThreadPoolExecutor(4) as pool:
        shown = set(pool.map(lambda _: recommender.decide().arm, range(200)))
        assert shown == {"a", "b", "c"}
        assert {tests.decide("x").arm for _ in range(100)} == {"winner"}


def test_nothing_is_opened_or_started_before_the_first_use_or_for_a_race(sqlite, tmp_path):
    threads = set(threading.enumerate())
    recommender = plain(sqlite, 1)
    assert repr(recommender).startswith("<Recommender")
    assert set(threading.enumerate()) <= threads
    recommender.set_threshold(0.4)
    world = sc.BernoulliBandit([0.1, 0.2, 0.3, 0.6])
    sc.Evaluator(world, 50, runs=1, traffic=sc.Traffic(10)).run({"it": recommender})
    assert set(threading.enumerate()) <= threads
    assert not list(tmp_path.iterdir())


def test_a_silent_store_delays_only_the_first_answer(sqlite, opened_stores, monkeypatch, caplog):
    monkeypatch.setattr(_lifecycle, "FIRST_WAIT", 0.05)
    recommender, back = plain(sqlite), threading.Event()
    read = opened_stores[0].read
    opened_stores[0].read = lambda work: back.wait(60) and read(work)
    tickets = [recommender.decide().ticket for _ in range(10)]
    assert caplog.text.count("has not loaded") == 1
    back.set()
    recommender.close()
    monkeypatch.setattr(_lifecycle, "FIRST_WAIT", 60)
    with plain(sqlite) as other:
        assert {other.reward(ticket) for ticket in tickets} == {"accepted"}
        assert other.status().open_decisions == 10


def test_a_worker_that_is_dropped_syncs_once_more(sqlite):
    plain(sqlite).decide()
    wait_until(lambda: serving.read(sqlite).status().open_decisions == 1)


PROGRAM = """
import multiprocessing, sys
import satcore as sc
from satcore.serving import Recommender

recommender = Recommender(sc.SatThompson(2, 0.5), window=60, store=sys.argv[1])

def serve():
    for i in range(100):
        recommender.reward(recommender.decide().ticket, i < 30)

if __name__ == "__main__":
    for method in sys.argv[2:]:
        child = multiprocessing.get_context(method).Process(target=serve)
        child.start()
        child.join()
    serve()
"""


def run_program(folder, *arguments):
    (folder / "program.py").write_text(PROGRAM)
    command = [sys.executable, folder / "program.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stderr


@pytest.mark.integration
def test_a_process_and_its_children_sync_when_they_exit(sqlite, tmp_path):
    assert run_program(tmp_path, sqlite, "fork" if hasattr(os, "fork") else "spawn", "spawn") == ""
    later = Recommender(sc.SatThompson(2, 0.5), window=60, store=sqlite, clock=Clock(4e9))
    assert (later.totals().counts.sum(), later.totals().sums.sum()) == (300, 90)


@pytest.mark.integration
def test_a_process_exits_though_its_store_is_silent(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        said = run_program(
            tmp_path, f"redis://127.0.0.1:{silent.getsockname()[1]}?socket_timeout=600"
        )
    assert "has not loaded" in said
    assert "100 decisions, 100 rewards and 0 changes are lost" in said


def test_a_reader_counts_the_last_window_of_workers_that_have_ended(sqlite):
    with plain(sqlite, BRIEF) as recommender:
        decision = recommender.decide()
        recommender.reward(decision.ticket)
    found = wait_until(lambda: (each := serving.read(sqlite)).totals().counts.any() and each)
    assert (totals_of(found), found.status().open_decisions) == ({decision.arm: (1, 1)}, 0)


def test_a_reader_leaves_open_windows_open(sqlite):
    with plain(sqlite, 3600) as recommender:
        recommender.decide()
    assert serving.read(sqlite).status().open_decisions == 1


def trained(family="bernoulli"):
    policy = sc.SatThompson(ARMS, 0.03, family=family)
    sums = [10, 50, 10, 10]
    policy.update_totals(ARMS, [1000] * 4, sums, nonzero=sums, squares=sums)
    return policy


def share_of(arm, recommender, **request):
    return np.mean([recommender.decide(**request).arm == arm for _ in range(300)])


@pytest.mark.parametrize("family", ["bernoulli", "revenue"])
def test_a_new_deployment_starts_from_what_the_policy_has_learned_once(sqlite, family):
    for _ in range(2):
        with Recommender(trained(family), window=60, store=sqlite) as recommender:
            assert share_of("b", recommender) > 0.9
            assert totals_of(recommender) == {**dict.fromkeys(ARMS, (1000, 10)), "b": (1000, 50)}


def test_a_deployment_that_has_figures_ignores_what_the_policy_has_learned(sqlite):
    with plain(sqlite) as first:
        first.decide()
    with Recommender(trained(), window=60, store=sqlite) as second:
        assert totals_of(second) == {}


def trained_contextual(items):
    policy, rng = (
        sc.ContextualSatThompson(ARMS, 0.5, features=1, items=items),
        np.random.default_rng(0),
    )
    contexts, arms = rng.normal(size=(2000, 1)), rng.choice(ARMS, 2000).tolist()
    liked = np.where(contexts[:, 0] > 0, "a", "d")
    policy.update_many(contexts, arms, rng.random(2000) < np.where(liked == arms, 0.9, 0.1))
    return policy


@pytest.mark.parametrize(
    "items", [None, {arm: {"kind": arm} for arm in ARMS}], ids=["own", "items"]
)
def test_a_new_deployment_starts_from_a_contextual_model_once(sqlite, items):
    policy = trained_contextual(items)
    for _ in range(2):
        with Recommender(policy, window=60, store=sqlite) as recommender:
            assert share_of("a", recommender, context=[2.0]) > 0.9
            assert share_of("d", recommender, context=[-2.0]) > 0.9
            learned = recommender.learned_policy()
            assert learned.counts.tolist() == policy.counts.tolist()
            for arm, each in policy.predict([1.0]).items():
                assert learned.predict([1.0])[arm].mean == pytest.approx(each.mean, abs=0.02)


def test_a_trained_policy_is_served_while_the_store_is_away(outage):
    first = Recommender(trained(), window=60, store=outage.url)
    second = Recommender(trained_contextual(None), window=60, store=outage.url, name="other")
    with first, second, outage():
        assert share_of("b", first) > 0.9
        assert share_of("a", second, context=[2.0]) > 0.9


def test_a_race_starts_from_what_the_policy_has_learned():
    world = sc.BernoulliBandit([0.01, 0.05, 0.01, 0.01])
    evaluator = sc.Evaluator(world, 200, runs=1, traffic=sc.Traffic(10), seed=0)
    assert evaluator.run({"it": Recommender(trained(), window=1)})["it"].pulls[0, 1] > 190


def test_a_second_order_adds_to_the_first_and_a_repeat_does_not():
    policy = sc.SatThompson(["a"], 0.4, family="revenue")
    with Recommender(policy, window=BRIEF) as shop:
        ticket = shop.decide().ticket
        for amount, order in ((5, "order-1"), (95, "order-2"), (5, "order-1")):
            assert shop.reward(ticket, amount, event=order) == "accepted"
        assert wait_until(lambda: shop.sync() and totals_of(shop)) == {"a": (1, 100)}


@pytest.mark.parametrize(
    ("family", "options", "remedy"),
    [("bernoulli", {}, "family='revenue'"), ("revenue", {"combine": "first"}, "leave combine out")],
)
def test_an_event_that_would_be_dropped_is_refused(family, options, remedy):
    with Recommender(sc.SatThompson(2, 0.4, family=family), window=60, **options) as recommender:
        with pytest.raises(ValueError, match=remedy):
            recommender.reward(recommender.decide().ticket, 1, event="order-1")
        assert recommender.health().queued_rewards == 0


def test_a_failed_background_sync_is_logged_and_retried(outage, monkeypatch, caplog):
    monkeypatch.setattr(_worker, "_USUAL_PAUSE", 0.01)
    with plain(outage.url) as recommender:
        with outage():
            recommender.decide()
            wait_until(lambda: recommender.health().failed_syncs > 2)
        assert "has not loaded" in caplog.text
        wait_until(lambda: recommender.status().open_decisions == 1)


def test_a_dropped_worker_that_leaves_the_syncs_to_its_caller_syncs_at_exit(sqlite):
    plain(sqlite, sync_every=None).decide()
    _lifecycle._sync_at_exit()
    assert serving.read(sqlite).status().open_decisions == 1


@needs_posix
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_a_fork_does_not_repeat_an_edit_that_its_parent_has_made(sqlite):
    recommender, (waiting, go) = plain(sqlite), os.pipe()
    recommender.add_arms(["recalled"])
    if (child := os.fork()) == 0:
        os.read(waiting, 1)
        os._exit("recalled" in recommender.arms)
    recommender.sync()
    recommender.remove_arms(["recalled"])
    recommender.close()
    os.write(go, b"!")
    assert os.waitpid(child, 0)[1] == 0
    for end in (waiting, go):
        os.close(end)
