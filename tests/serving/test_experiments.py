"""A test's life, from `open` to `delete`, on every store."""

import logging
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import satcore as sc
from satcore import serving
from satcore.serving import StoreError
from support_serving import (
    WINDOW,
    assert_exact,
    experiments,
    in_memory,
    lose_next_reply,
    shared_stores,
    sync_twice,
    totals_of,
    worker,
)

ARMS = ["original", "b", "c"]
DAY = 86_400


def click_on(tests, id, arm, views=90):
    decisions = [tests.decide(id) for _ in range(views)]
    for decision in decisions:
        if decision.arm == arm:
            tests.reward(decision.ticket)
    return decisions


def close_windows(clock, *workers):
    clock.time += WINDOW
    sync_twice(*workers)


def shown(tests, id):
    return {tests.decide(id).arm for _ in range(40)}


def test_workers_count_each_tests_views_and_clicks_once(store, clock, ledger):
    workers = [experiments(store, clock, seed=seed) for seed in range(3)]
    arms = {"one": ARMS, "": ["x", "original"], "é\n\x00'": ["", "=1+1", "\ud800", "b"]}
    for step in range(240):
        tests, other = workers[step % 3], workers[step // 3 % 3]
        for id in arms:
            tests.open(id, arms[id])
            decision = ledger.decided(tests.decide(id))
            assert (decision.segment, decision.arm in arms[id]) == (id, True)
            for clicked_on in (other, tests) if step % 4 == 0 else ():
                outcome = clicked_on.reward(decision.ticket)
                assert outcome == ledger.rewarded(decision.ticket, clock.time, 1)
        clock.time += 1
        if step % 7 == 0:
            other.sync()
    sync_twice(*workers)
    assert_exact(ledger, clock, *workers, experiments(store, clock), segments=tuple(arms))
    assert workers[0].ids == tuple(sorted(arms))
    assert sum(workers[1].verdict("one").counts.values()) == 240


def test_open_reaches_the_others_at_a_sync(store, clock):
    first, second = experiments(store, clock), experiments(store, clock)
    first.open("t", ARMS)
    assert (first.ids, shown(first, "t")) == (("t",), set(ARMS))
    with pytest.raises(KeyError, match="no test 't'"):
        second.decide("t")
    sync_twice(first, second)
    second.open("t", tuple(ARMS))
    with pytest.raises(ValueError, match="has the arms"):
        second.open("t", ARMS[::-1])
    assert second.totals("t").arms == tuple(ARMS)


def test_the_first_to_sync_wins_a_race(store, clock, caplog):
    loser, winner = experiments(store, clock), experiments(store, clock)
    loser.open("t", ["b", "z"])
    winner.open("t", ARMS)
    click_on(loser, "t", "b")
    winner.sync()
    with caplog.at_level(logging.WARNING, "satcore.serving"):
        loser.sync()
    assert "another worker opened the test 't' first" in caplog.text
    close_windows(clock, loser, winner)
    assert loser.totals("t").arms == tuple(ARMS)
    assert totals_of(winner, "t") == {}
    assert shown(loser, "t") == set(ARMS)


def test_the_first_call_fixes_the_expiry_and_the_leader_ships(store, clock):
    first, second = experiments(store, clock), experiments(store, clock)
    first.open("t", ARMS, expires=timedelta(seconds=3 * WINDOW))
    click_on(first, "t", "c")
    close_windows(clock, first, second)
    second.open("t", ARMS, expires=DAY)
    assert second.verdict("t").shipped is None
    clock.time += 2 * WINDOW
    assert shown(second, "t") == {"c"}  # before any sync
    assert second.decide("t").propensity == 1
    sync_twice(first, second)
    late = experiments(store, clock)
    late.open("t", ARMS, expires=DAY)
    late.sync()
    for tests in (first, second, late):
        assert (shown(tests, "t"), tests.verdict("t").shipped) == ({"c"}, "c")
    assert str(late.verdict("t")).startswith('The test has ended with "c".')


def test_finish_ships_one_arm_everywhere_and_ends_the_verdicts_data(store, clock):
    first, second = experiments(store, clock), experiments(store, clock)
    first.open("t", ARMS)
    click_on(first, "t", "b")
    close_windows(clock, first, second)
    assert first.finish("t") == "b"
    first.open("t", ARMS)
    click_on(first, "t", "nothing", 60)
    close_windows(clock, first, second)
    assert second.totals("t").counts.sum() == 150
    assert sum(second.verdict("t").counts.values()) == 90
    assert (second.finish("t"), shown(second, "t")) == ("b", {"b"})
    assert second.finish("t", ship="c") == "c"
    sync_twice(second, first)
    assert (first.finish("t"), shown(first, "t")) == ("c", {"c"})


@in_memory
def test_a_test_without_clicks_ends_with_its_control(store, clock):
    tests = experiments(store, clock)
    tests.open("t", ARMS, expires=2 * WINDOW)
    assert str(tests.verdict("t")) == "There is no verdict yet: it has no data."
    click_on(tests, "t", "nothing")
    close_windows(clock, tests)
    assert "there has been no click in 90 views" in str(tests.verdict("t"))
    close_windows(clock, tests)
    assert shown(tests, "t") == {"original"}


def test_a_deleted_id_is_remembered_for_good(store, clock):
    first, second = (experiments(store, clock, retention=DAY) for _ in range(2))
    first.open("t", ARMS)
    sync_twice(first, second)
    ticket = second.decide("t").ticket
    first.delete("t")
    first.open("t", ARMS)
    assert first.ids == ()
    sync_twice(first, second)
    assert second.reward(ticket) == "accepted"
    joiner = experiments(store, clock)
    joiner.open("t", ARMS)
    close_windows(clock, joiner, first, second)
    for tests in (first, second, joiner):
        tests.open("t", ["x", "y"])
        tests.delete("t")
        assert (tests.ids, tests.health().lost_rewards) == ((), 0)
        with pytest.raises(KeyError, match="deleted"):
            tests.decide("t")
    for _ in range(3):
        clock.time += 100 * DAY
        sync_twice(first, second)
    for tests in (first, experiments(store, clock)):
        tests.open("t", ARMS)
        tests.sync()
        with pytest.raises(KeyError, match="deleted"):
            tests.decide("t")


def test_a_sync_whose_reply_was_lost_repeats_nothing(store, clock, opened_stores):
    tests = experiments(store, clock)
    tests.sync()
    tests.open("t", ARMS)
    clicks = sum(each.arm == "b" for each in click_on(tests, "t", "b"))
    tests.finish("t", ship="c")
    lose_next_reply(opened_stores[0], StoreError("the reply was lost"))
    with pytest.raises(StoreError):
        tests.sync()
    other = experiments(store, clock)
    other.sync()
    other.finish("t", ship="b")
    close_windows(clock, other, tests)
    assert (totals_of(tests, "t")["b"], shown(tests, "t")) == ((clicks, clicks), {"b"})


@shared_stores
def test_a_store_holds_tests_or_a_recommender(store, clock):
    with experiments(store, clock) as tests:
        tests.open("t", ARMS)
        click_on(tests, "t", "b")
        close_windows(clock, tests)
    with pytest.raises(sc.StateError, match="Experiments"):
        worker(store, clock).sync()
    live = serving.read(store)
    assert (live.segments, live.totals("t").arms) == (("t",), tuple(ARMS))
    assert str(live.verdict("t")) == str(tests.verdict("t"))
    worker(store, clock, name="other").sync()
    with pytest.raises(sc.StateError, match="Recommender"):
        experiments(store, clock, name="other").sync()


def test_many_tests_share_one_thread_and_one_connection(clock, opened_stores):
    threads = set(threading.enumerate())
    with experiments(None, clock, sync_every=3600) as tests:
        for id in map(str, range(50)):
            tests.open(id, ARMS)
            tests.decide(id)
        assert (len(set(threading.enumerate()) - threads), len(opened_stores)) == (1, 1)


def test_threads_open_and_decide_while_one_syncs(clock):
    tests = experiments(None, clock)

    def serve(_):
        for id in map(str, range(200)):
            tests.open(id, ARMS)
            tests.reward(tests.decide(id).ticket)

    with ThreadPoolExecutor(4) as pool:
        running = [pool.submit(serve, each) for each in range(4)]
        while not all(each.done() for each in running):
            tests.sync()
    assert [each.result() for each in running] == [None] * 4
    close_windows(clock, tests)
    assert [tests.totals(id).sums.sum() for id in tests.ids] == [4] * 200


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: t.open("u", ["only"]), ValueError, "from 2 to 1,000 arms"),
        (lambda t: t.open("u", map(str, range(1001))), ValueError, "it has 1,001"),
        (lambda t: t.open("u", ["a", "a"]), ValueError, "repeated"),
        (lambda t: t.open("u", "ab"), TypeError, "must be a list"),
        (lambda t: t.open("u", [1, 2]), TypeError, "must be a str"),
        (lambda t: t.open(17, ARMS), TypeError, "id must be a str"),
        (lambda t: t.open("u", ARMS, expires=-1), ValueError, "expires"),
        (lambda t: t.open("u", ARMS, threshold=2), ValueError, r"\[0, 1\]"),
        (lambda t: t.open("u", ARMS, threshold=sc.AboveControl(0, "z")), ValueError, "not one of"),
        (lambda t: t.open("u", ARMS, threshold=sc.AboveControl(0, "b")), ValueError, "first arm"),
        (lambda t: t.finish("t", ship="z"), ValueError, "no arm 'z'"),
        (lambda t: t.verdict("t", slack=0), ValueError, "slack"),
        (lambda t: t.decide("t", user=1.5), TypeError, "user"),
        *(
            (lambda t, name=name: getattr(t, name)("u"), KeyError, "no test 'u'")
            for name in ("decide", "finish", "delete", "verdict", "status", "totals")
        ),
    ],
)
def test_bad_input_changes_nothing(call, error, message, clock):
    tests = experiments(None, clock)
    tests.open("t", ARMS)
    with pytest.raises(error, match=message):
        call(tests)
    assert tests.sync().decisions == 0
    assert (tests.ids, shown(tests, "t")) == (("t",), set(ARMS))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": 1}, "holdout"),
        ({"holdout": math.nan}, "holdout"),
        ({"family": "gaussian"}, "family='revenue'"),
        ({"reward_cap": 5}, "reward_cap is for"),
        ({"combine": "sum"}, "revenue"),
    ],
)
def test_bad_options(options, message, clock):
    with pytest.raises(ValueError, match=message):
        experiments(None, clock, **options)
