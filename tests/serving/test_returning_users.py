"""Live tests whose users come back: they keep their arm, and count as one unit each."""

import logging
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import satcore as sc
from satcore import serving
from satcore._core.serving.tickets import key_of
from satcore.serving._accumulators import earlier_shares
from support import assert_drawn_from
from support_serving import WINDOW, Clock, experiments, forged, shared_stores, sync_twice

ARMS = ["old", "new"]
EVEN = {"old": 1, "new": 1}


def next_window(clock, *workers):
    clock.time += WINDOW
    sync_twice(*workers)


def let_win(tests, clock, arm, id="t"):
    for decision in [tests.decide(id) for _ in range(400)]:
        tests.reward(decision.ticket, decision.arm == arm)
    next_window(clock, tests)


def ticket_of(tests, arm, id="t"):
    return next(each for each in iter(lambda: tests.decide(id), None) if each.arm == arm).ticket


def test_previous_holds_an_arm_on_every_worker_until_the_test_ends(store, clock):
    first, second = experiments(store, clock), experiments(store, clock)
    first.open("t", ARMS)
    ticket = ticket_of(first, "old")
    let_win(first, clock, "new")
    for _ in range(3):
        clock.time += 30 * 86_400
        sync_twice(first, second)
    assert Counter(second.decide("t").arm for _ in range(200))["new"] > 190
    for tests in (first, second) * 20:
        kept = tests.decide("t", user="someone", previous=ticket)
        assert (kept.arm, kept.propensity, kept.restricted) == ("old", 1, True)
        assert kept.ticket != ticket
        ticket = kept.ticket
    assert first.reward(ticket) == "accepted"
    second.finish("t", ship="new")
    assert second.decide("t", previous=ticket).arm == "new"


def test_a_previous_that_is_not_this_tests_is_ignored(clock):
    tests, foreign = experiments(None, clock), experiments(None, clock, name="other")
    for each, id in ((tests, "t"), (tests, "u"), (foreign, "t")):
        each.open(id, [*ARMS, "pulled"])
    own = ticket_of(tests, "old")
    others = [ticket_of(tests, "old", "u"), ticket_of(foreign, "old"), ticket_of(tests, "pulled")]
    tests.remove_arms("t", ["pulled"])
    for previous in (*others, forged(own, secret=b"guess"), own[:-1], own.encode(), 7, ""):
        found = {tests.decide("t", previous=previous).arm for _ in range(40)}
        assert found == set(ARMS)
    with pytest.raises(TypeError, match="ticket, not the decision"):
        tests.decide("t", previous=tests.decide("t"))


@given(st.text() | st.text("AZaz09-_=+/\x00é\ud800", min_size=80, max_size=80))
def test_no_text_for_previous_raises(text):
    tests = experiments(None, Clock())
    tests.open("t", ARMS)
    assert tests.decide("t", previous=text).propensity == 0.5


def test_the_proof_weighs_each_reward_by_its_users_first_shares(store, clock):
    """The sums are worked out here from the propensities, which the ledger never sees."""
    workers, rng = (
        [experiments(store, clock, seed=i, holdout=i / 4) for i in range(3)],
        random.Random(0),
    )
    firsts, tickets, expected = {}, {}, Counter()
    for period in range(12):
        for _ in range(150):
            tests, user = rng.choice(workers), rng.randrange(60 * (period + 1))
            tests.open("t", ARMS)
            decision = tests.decide("t", previous=tickets.get(user))
            other = 1 - firsts.setdefault(user, decision.propensity)
            tickets[user] = decision.ticket
            if rng.random() < {"old": 0.1, "new": 0.13}[decision.arm]:
                rng.choice(workers).reward(decision.ticket)
                expected["gain" if decision.arm == "new" else "control_gain"] += other
                expected["variance"] += other * (1 - other)
        sync_twice(*workers)
        rng.shuffle(workers)  # the first to sync sets the shares, by its own holdout
        next_window(clock, *workers)
    assert len(set(firsts.values())) > 8
    replica = workers[0]._syncer.ledger.replica
    row = replica.layout.dense(replica.segments[key_of("t")], 3)[2]
    assert {name: row[replica.layout[name]] for name in expected} == pytest.approx(expected)


def test_users_whose_shares_are_no_longer_kept_still_count_in_the_totals(clock, monkeypatch):
    monkeypatch.setattr(earlier_shares, "_MOST_SHARES", 0)
    monkeypatch.setattr(earlier_shares, "_FEWEST_SETS", 1)
    tests = experiments(None, clock)
    tests.open("t", ARMS)
    ticket = ticket_of(tests, "new")
    let_win(tests, clock, "new")
    tests.add_arms("t", ["c"])
    tests.sync()
    before, sums = tests.verdict("t").comparisons["new"].interval[0], tests.totals("t").sums
    tests.reward(tests.decide("t", previous=ticket).ticket)
    next_window(clock, tests)
    assert (tests.totals("t").sums - sums).tolist() == [0, 1, 0]
    assert tests.verdict("t").comparisons["new"].interval[0] == pytest.approx(before, rel=0.02)


def false_proofs(call, family="bernoulli"):
    """Run 25 tests of equal arms on 40 users each, and count those that prove a difference."""
    clock, rng = Clock(), np.random.default_rng(0)
    tests, proven = experiments(None, clock, family=family), set()
    ids, rates, last = list(map(str, range(25))), rng.beta(0.2, 1.8, (25, 40)), {}
    for _ in range(3):
        for id, own in zip(ids, rates, strict=True):
            tests.open(id, ARMS, split=EVEN)
            for user in rng.integers(40, size=500).tolist():
                last[id, user] = decision = call(tests, id, user, last.get((id, user)))
                if rng.random() < own[user]:
                    tests.reward(decision.ticket, 1 if family == "bernoulli" else 20 + user)
        next_window(clock, tests)
        proven |= {id for id in ids if tests.verdict(id).comparisons["new"].outcome != "unproven"}
    return len(proven), tests.verdict("0")


@pytest.mark.parametrize("family", ["bernoulli", "revenue"])
@pytest.mark.parametrize(
    "call",
    [
        lambda tests, id, user, last: tests.decide(id, user=user),
        lambda tests, id, user, last: tests.decide(id, previous=last and last.ticket),
    ],
    ids=["user", "previous"],
)
def test_keen_users_prove_nothing(call, family):
    proven, found = false_proofs(call, family)
    assert proven <= 1
    assert "Users return, so 100 views tell as much as" in str(found)
    assert found.split_fits


def test_the_same_traffic_misleads_a_test_that_is_not_told_its_users():
    def call(tests, id, user, last):
        while (decision := tests.decide(id)).arm != ARMS[user % 2]:
            pass
        return decision

    assert false_proofs(call)[0] >= 5


def test_returning_users_can_still_prove_a_real_lift(clock):
    tests, rng = experiments(None, clock), np.random.default_rng(0)
    tests.open("t", ARMS, split=EVEN)
    rates = rng.beta(0.5, 4.5, 4000)
    for user in rng.integers(4000, size=30_000).tolist():
        decision = tests.decide("t", user=user)
        if rng.random() < rates[user] * {"old": 1, "new": 1.5}[decision.arm]:
            tests.reward(decision.ticket)
    next_window(clock, tests)
    found = tests.verdict("t")
    assert found.beats_control
    assert found.lift_interval[0] < 0.5 < found.lift_interval[1]


def test_users_who_come_once_cost_no_certainty(clock):
    tests, rng = experiments(None, clock), random.Random(0)
    tests.open("t", ARMS, split=EVEN)
    for user in range(6000):
        tests.reward(tests.decide("t", user=user).ticket, rng.random() < 0.1)
    next_window(clock, tests)
    live, plain = tests.verdict("t"), sc.verdict(tests.totals("t"))
    assert live.chance_best == pytest.approx(plain.chance_best, abs=0.02)
    assert live.intervals["new"] == pytest.approx(plain.intervals["new"], rel=0.02)


@shared_stores
def test_a_fixed_split_never_moves(store, clock):
    first, second = experiments(store, clock, holdout=0.5), experiments(store, clock)
    first.open("t", ARMS, split={"new": 10, "old": 90})
    before = [first.decide("t", user=user) for user in range(3000)]
    for decision in before:
        first.reward(decision.ticket, decision.arm == "new")
    next_window(clock, first, second)
    second.open("t", ARMS)
    after = [second.decide("t", user=user) for user in range(3000)]
    assert [each.arm for each in after] == [each.arm for each in before]
    assert {each.arm: each.propensity for each in after} == {"old": 0.9, "new": 0.1}
    assert_drawn_from([each.arm for each in after], {"old": 0.9, "new": 0.1})
    found = serving.read(store).verdict("t")
    assert (found.beats_control, found.split_fits) == (True, True)
    assert "which fits the plan" in str(found)


def test_a_later_split_is_logged_once_and_changes_nothing(clock, caplog):
    tests = experiments(None, clock)
    with caplog.at_level(logging.WARNING, "satcore.serving"):
        for split in (EVEN, {"old": 50, "new": 50}, *[{"old": 1, "new": 9}] * 3):
            tests.open("t", ARMS, split=split)
    assert (caplog.text.count("keeps its shares"), tests.decide("t").propensity) == (1, 0.5)


@pytest.mark.parametrize(("new_rate", "outcome"), [(0.3, "unproven"), (0.5, "better")])
def test_an_arm_whose_users_have_more_views_must_win_by_the_view_too(new_rate, outcome, clock):
    tests, rng = experiments(None, clock), random.Random(0)
    tests.open("t", ARMS, split=EVEN)
    for user in range(4000):
        for _ in range(2):
            decision = tests.decide("t", user=user)
            tests.reward(
                decision.ticket, rng.random() < {"old": 0.3, "new": new_rate}[decision.arm]
            )
            if decision.arm == "old":
                break
    next_window(clock, tests)
    found = tests.verdict("t")
    assert (found.split_fits, found.comparisons["new"].outcome) == (None, outcome)
    assert "one arm's users have more of them" in str(found)


def test_the_users_of_a_removed_arm_are_drawn_anew_by_the_shares(clock):
    """Their first race would favour the added arm, since the control has lost it already."""
    tests = experiments(None, clock)
    tests.open("t", ARMS, split=EVEN)
    firsts = {user: tests.decide("t", user=user) for user in range(4000)}
    tests.add_arms("t", ["corrected"])
    tests.remove_arms("t", ["new"])
    again = [
        tests.decide("t", user=u, previous=d.ticket) for u, d in firsts.items() if d.arm == "new"
    ]
    assert_drawn_from([each.arm for each in again], {"old": 0.5, "corrected": 0.5})


@pytest.mark.parametrize("split", [None, EVEN])
def test_an_arm_does_not_win_by_getting_the_first_visits(split, clock):
    """First visits earn five times as much, and nearly all of the added arm's views are such."""
    tests, rng, tickets = experiments(None, clock), random.Random(0), []
    tests.open("t", ARMS, split=split, expires=20 * WINDOW)
    for period in range(20):
        if period == 16:
            tests.add_arms("t", ["worse"])
        for _ in range(3000):
            if is_first := not tickets or rng.random() < 0.3:
                tickets.append(None)
            user = -1 if is_first else rng.randrange(len(tickets))
            decision = tests.decide("t", previous=tickets[user])
            tickets[user], rate = decision.ticket, 0.2 if is_first else 0.04
            if rng.random() < rate * (0.8 if decision.arm == "worse" else 1):
                tests.reward(decision.ticket)
        next_window(clock, tests)
    found = tests.verdict("t")
    assert -0.5 < found.comparisons["worse"].lift < -0.05  # By the view, it would be about +0.4.
    assert found.shipped in ARMS


def test_young_tests_move_few_returning_users(clock):
    """Under the rule alone, about a third of these return visits would see another arm."""
    tests, rng = experiments(None, clock, holdout=0.1), random.Random(0)
    rates, last, moved = {"a": 0.012, "b": 0.015, "c": 0.018, "d": 0.014}, {}, []
    for _ in range(30):
        for id in map(str, range(20)):
            tests.open(id, list(rates))
            for user in (rng.randrange(3000) for _ in range(200)):
                decision = tests.decide(id, user=user)
                moved += [last[id, user] != decision.arm] if (id, user) in last else []
                last[id, user] = decision.arm
                if rng.random() < rates[decision.arm]:
                    tests.reward(decision.ticket)
        clock.time += WINDOW
        tests.sync()
    assert np.mean(moved) < 0.25
