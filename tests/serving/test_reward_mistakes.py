"""Rewards that lack an amount, repeat with another, or come late, and what a worker says."""

from functools import partial

import numpy as np
import pytest

import satcore as sc
from satcore._core.serving.queue import COUNTER_NAMES
from support_serving import ARMS, WINDOW, experiments, sync_twice, worker


def logged(caplog, words):
    return [message for message in caplog.messages if words in message]


@pytest.mark.parametrize("request_", [{}, {"context": [0.5]}])
def test_revenue_needs_its_amount(request_, clock):
    kind = partial(sc.ContextualSatThompson, features=1) if request_ else sc.SatThompson
    served = worker(None, clock, kind(ARMS, 1.0, family="revenue"))
    with pytest.raises(TypeError, match="family='revenue' a reward needs its amount"):
        served.reward(served.decide(**request_).ticket)
    assert served.health().queued_rewards == 0


def test_a_policy_without_a_family_takes_a_click_without_an_amount(clock):
    served = worker(None, clock, sc.SimpleSat(ARMS, 0.5))
    assert served.reward(served.decide().ticket) == "accepted"


def test_none_is_no_reward_where_missing_rewards_are_ignored(clock):
    router = worker(None, clock, sc.Cheapest({"a": 1, "b": 2}, 0.9), missing="ignore")
    ticket = router.decide().ticket
    assert (router.reward(ticket, None), router.reward(ticket, 0.5)) == ("accepted", "accepted")
    clock.time += WINDOW
    sync_twice(router)
    assert router.totals().sums.sum() == 0.5
    with pytest.raises(TypeError, match="skip the call"):
        worker(None, clock, name="plain").reward(ticket, None)


@pytest.mark.parametrize(
    ("options", "second", "events", "warnings"),
    [
        ({}, 30, (None, None), 1),
        ({}, 20, (None, None), 0),
        ({}, 30, ("x", "y"), 0),
        ({"combine": "first"}, 30, (None, None), 0),
    ],
)
def test_a_dropped_amount_is_logged_once(options, second, events, warnings, clock, caplog):
    shop = worker(None, clock, sc.SatThompson(ARMS, 1.0, family="gaussian"), **options)
    for _ in range(2):
        ticket = shop.decide().ticket
        for amount, event in zip((20, second), events, strict=True):
            shop.reward(ticket, amount, event=event)
            shop.sync()
    assert len(logged(caplog, "event=")) == warnings


@pytest.mark.parametrize("syncs_between", [False, True])
@pytest.mark.parametrize(
    ("options", "amounts", "total"),
    [
        ({}, (20, 30), 50),
        ({}, (20, 30, 20, 30), 50),
        ({}, (19.9, float(np.float32(19.9))), 19.9),
        ({"combine": "first"}, (20, 30), 20),
    ],
)
def test_different_amounts_add_up_without_events(
    options, amounts, total, syncs_between, clock, caplog
):
    shop = worker(None, clock, sc.SatThompson(ARMS, 1.0, family="revenue"), **options)
    ticket = shop.decide().ticket
    for amount in amounts:
        clock.time += 1
        shop.reward(ticket, amount)
        if syncs_between:
            shop.sync()
    clock.time += WINDOW
    sync_twice(shop)
    assert shop.totals().sums.sum() == pytest.approx(total)
    assert shop.totals().nonzero.sum() == 1
    assert not logged(caplog, "event=")


def test_a_deployment_that_was_made_to_count_the_first_amount_keeps_doing_so(clock, tmp_path):
    store, policy = f"sqlite:///{tmp_path / 'shop.db'}", sc.SatThompson(ARMS, 1.0, family="revenue")
    with worker(store, clock, policy, combine="first") as founder:
        founder.sync()
    with worker(store, clock, policy) as shop:
        ticket = shop.decide().ticket
        for amount in (20, 30):
            clock.time += 1
            shop.reward(ticket, amount)
        clock.time += WINDOW
        sync_twice(shop)
        assert shop.totals().sums.sum() == 20


@pytest.mark.parametrize(("late", "warnings"), [(12, 0), (50, 1)])
def test_many_expired_rewards_are_counted_and_logged_once_a_day(late, warnings, clock, caplog):
    served = worker(None, clock)
    for pause, days in ((0, 1), (0, 1), (86_400, 2)):
        clock.time += pause
        tickets = [served.decide().ticket for _ in range(200)]
        for ticket in (*tickets[late:], "forged"):
            served.reward(ticket)
        clock.time += WINDOW
        for ticket in tickets[:late]:
            served.reward(ticket)
        served.sync()
        assert len(logged(caplog, f"of {WINDOW:g} s and are left out")) == warnings * days
    assert (served.health().expired_rewards, served.health().invalid_rewards) == (3 * late, 3)


def test_health_leaves_out_what_an_earlier_worker_has_added_to_the_metrics(clock):
    served = worker(None, clock)
    served.reward("forged")
    served._core.queue.count_in(np.full(len(COUNTER_NAMES), 7.0))
    assert (served.health().expired_rewards, served.health().invalid_rewards) == (0, 1)


def test_an_empty_user_is_no_user(clock):
    served, tests = worker(None, clock), experiments(None, clock, name="tests")
    tests.open("t", ARMS)
    assert {served.decide(user="").arm for _ in range(100)} == set(ARMS)
    assert {tests.decide("t", user="").arm for _ in range(100)} == set(ARMS)


def test_an_even_split_is_fixed_and_cheap_to_open_again(clock, monkeypatch):
    tests = experiments(None, clock)
    for _ in range(2):
        tests.open("t", ["old", "new"], split="even")
    monkeypatch.setattr(tests, "_open", None)
    tests.open("t", ["old", "new"], split="even")
    for decision in [tests.decide("t") for _ in range(500)]:
        tests.reward(decision.ticket, decision.arm == "new")
    clock.time += WINDOW
    sync_twice(tests)
    assert tests.decide("t").propensity == 0.5
