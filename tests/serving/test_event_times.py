"""Rewards that are loaded later, with the time at which they happened."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

import satcore as sc
from satcore.serving import Recommender
from support_serving import (
    ARMS,
    TASKS,
    WINDOW,
    experiments,
    in_memory,
    router,
    sync_twice,
    worker,
)

DAY = 86_400


def deployment(kind, store, clock):
    """Gives a worker, its way to decide, and the name under which it has its totals."""
    if kind == "tests":
        tests = experiments(store, clock)
        tests.open("t", ARMS, expires=10 * DAY)
        return tests, lambda: tests.decide("t"), "t"
    policy = {
        "plain": None,
        "contextual": sc.ContextualSatThompson(ARMS, 0.5, features=TASKS),
        "router": router(),
        "contextual router": router(TASKS),
    }[kind]
    served = worker(store, clock, policy, missing="zero")
    context = {"task": "easy"} if "contextual" in kind else None
    return served, lambda: served.decide(context=context), ""


def counted(served, name=""):
    sync_twice(served)
    totals = served.totals(name)
    return totals.counts.sum(), totals.sums.sum()


def wait(served, clock, seconds):
    """Serves and syncs on the way, so that the store purges but keeps this worker's numbers."""
    for _ in range(8):
        clock.time += seconds / 8
        served.decide("other")
        served.sync()


@pytest.mark.parametrize("store", ["memory", "sqlite"], indirect=True)
@pytest.mark.parametrize("kind", ["plain", "contextual", "router", "contextual router", "tests"])
def test_a_click_inside_its_window_counts_once_after_its_decision_has_closed(kind, store, clock):
    served, decide, name = deployment(kind, store, clock)
    decisions = [decide() for _ in range(60)]
    served.reward(decisions[0].ticket)  # so the warehouse repeats this one
    for _ in range(4):
        served.sync()
        clock.time += 3600
    assert counted(served, name) == (60, 1)

    def load():
        loader = deployment(kind, store, clock)[0]
        assert loader.reward(decisions[1].ticket) == "expired"
        for delay, some, answer in ((WINDOW - 1, 20, "accepted"), (WINDOW, 40, "expired")):
            assert {loader.reward(d.ticket, time=d.time + delay) for d in decisions[:some]} == {
                answer
            }
        loader.sync()
        assert (counted(served, name), loader.health().lost_rewards) == ((60, 20), 0)
        if "contextual" in kind:
            return served.learned_policy().predict({"task": "easy"})
        return np.nan_to_num(served.status(name).means).tolist()

    assert load() == load()


@in_memory
def test_late_clicks_raise_a_contextual_models_level(store, clock):
    served = worker(store, clock, sc.ContextualSatThompson(1, 0.5, features=1))
    decisions = [served.decide(context=[i % 2]) for i in range(1000)]
    served.reward(decisions[-1].ticket)  # Without any reward, the model would wait for a load.
    for _ in range(2):
        clock.time += 3600
        served.sync()
    for decision in decisions[:200]:
        served.reward(decision.ticket, time=decision.time)
    served.sync()
    assert served.learned_policy().predict([0.5])[0].mean == pytest.approx(0.2, abs=0.05)


@in_memory
def test_a_recorded_value_takes_a_time_too(store, clock):
    served = worker(store, clock, router(costs={"only": 1.0}), missing="zero")
    decisions = [served.decide() for _ in range(50)]
    wait(served, clock, 7200)
    assert served.record(decisions[0].ticket, {"cost": 3}) == "expired"
    for _ in range(2):
        answers = {served.record(d.ticket, {"cost": 3}, time=d.time + 1) for d in decisions}
        served.sync()
        assert (answers, served.status().mean_cost) == ({"accepted"}, pytest.approx(3, rel=0.05))


@in_memory
def test_the_earliest_reward_counts_in_whatever_order_they_are_loaded(store, clock):
    served = worker(store, clock)
    decision = served.decide()
    clock.time += 30
    served.reward(decision.ticket, 1)
    wait(served, clock, 7200)
    for delay, value in ((20, 0.5), (10, 0.25), (15, 0.75)):
        served.reward(decision.ticket, value, time=decision.time + delay)
    assert counted(served) == (1, 0.25)


@in_memory
@pytest.mark.parametrize(
    "form",
    [
        int,
        np.float64,
        lambda s: datetime.fromtimestamp(s, timezone(timedelta(hours=-7))),
        lambda s: np.datetime64(int(s), "s"),
        lambda s: np.datetime64(int(s * 1e9), "ns"),
        lambda s: pd.Timestamp(s, unit="s", tz="UTC"),
    ],
)
def test_each_form_of_a_time(form, store, clock):
    served = worker(store, clock)
    decision = served.decide()
    clock.time += 3600
    answers = [served.reward(decision.ticket, time=form(decision.time + s)) for s in (63, 65)]
    assert answers == ["accepted", "expired"]


@in_memory
def test_rounding_and_a_little_skew_are_allowed(store, clock):
    clock.time += 0.9
    served = worker(store, clock)
    for time in (int(clock.time), clock.time - 4.9, clock.time + 4.9):
        assert served.reward(served.decide().ticket, time=time) == "accepted"
    clock.time += WINDOW
    assert counted(served) == (3, 3)


@in_memory
@pytest.mark.parametrize(
    ("time", "error", "message"),
    [
        (1_700_000_006, ValueError, "in the future, by 6.0 s"),
        (1_700_000_000_000, ValueError, "a number is in seconds"),
        (10**400, ValueError, "in the future"),
        (1_699_999_994, ValueError, "before its decision, by 6.0 s"),
        (-np.inf, ValueError, "before its decision"),
        (datetime.min.replace(tzinfo=UTC), ValueError, "before its decision"),
        (datetime(2023, 11, 14), ValueError, "no time zone"),
        (pd.Timestamp("2023-11-14"), ValueError, "no time zone"),
        (np.nan, ValueError, "missing"),
        (pd.NaT, ValueError, "missing"),
        (np.datetime64("NaT", "s"), ValueError, "missing"),
        *(
            (each, TypeError, "time must be seconds")
            for each in ("1", True, date(2023, 11, 14), timedelta(1), np.timedelta64(1, "s"), pd.NA)
        ),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_bad_time_is_refused_and_changes_nothing(time, error, message, store, clock):
    served = worker(store, clock, router(), missing="zero")
    ticket = served.decide().ticket
    with pytest.raises(error, match=message):
        served.reward(ticket, time=time)
    with pytest.raises(error, match=message):
        served.record(ticket, {"cost": 1}, time=time)
    assert served.health().queued_rewards == 0


@in_memory
def test_a_reward_past_the_retention_has_expired(store, clock):
    served = worker(store, clock, retention=DAY)
    first, second = served.decide(), served.decide()
    wait(served, clock, WINDOW + DAY - 1)
    assert served.reward(first.ticket, time=first.time) == "accepted"
    assert served.reward("nonsense", time=first.time) == "invalid"
    clock.time += 1
    assert served.reward(second.ticket, time=second.time) == "expired"
    assert (counted(served), served.health().lost_rewards) == ((2, 1), 0)


@pytest.mark.parametrize("has_loaded", [True, False])
def test_a_longer_retention_does_not_count_again_what_was_purged(has_loaded, outage, clock):
    served = worker(outage.url, clock, retention=DAY)
    decision = served.decide()
    served.reward(decision.ticket)
    wait(served, clock, 3 * DAY)
    loader = worker(outage.url, clock, retention=7 * DAY)
    if has_loaded:
        assert loader.reward(decision.ticket, time=decision.time) == "expired"
    else:
        with outage():
            loader.reward(decision.ticket, time=decision.time)
    assert (counted(loader), loader.health().lost_rewards) == ((1, 1), not has_loaded)


def test_a_reward_that_waits_for_the_secret_keeps_its_time(outage, clock):
    served, loader = (
        Recommender(sc.SatThompson(ARMS, 0.5), window=WINDOW, store=outage.url, clock=clock)
        for _ in range(2)
    )
    decision = served.decide()
    clock.time += 20
    served.reward(decision.ticket, 1)
    wait(served, clock, 7200)
    with outage():
        answers = [
            loader.reward(decision.ticket, value, time=decision.time + delay)
            for delay, value in ((30, 0.75), (10, 0.5), (WINDOW, 0.25))
        ]
        with pytest.raises(ValueError, match="before its decision"):
            loader.reward(decision.ticket, time=decision.time - 60)
    assert (answers, counted(loader)) == (["pending", "pending", "expired"], (1, 0.5))


@in_memory
def test_a_time_is_on_the_workers_own_clock(store, clock):
    served = worker(store, clock)
    served.sync()
    served._core.shift_time(-1000 * 10**6)
    decision = served.decide()
    clock.time += 3600
    answers = [served.reward(decision.ticket, time=decision.time + s) for s in (63, 65)]
    assert answers == ["accepted", "expired"]
