"""Each decision counts once, on every store."""

import random

import numpy as np
import pytest

import satcore as sc
from satcore.serving import StoreError, SyncReport
from support_serving import (
    ARMS,
    WINDOW,
    Clock,
    assert_exact,
    lose_next_reply,
    sync_twice,
    totals_of,
    traffic,
    worker,
)


@pytest.mark.parametrize("seed", range(3))
def test_random_traffic_matches_the_ledger(store, clock, ledger, seed):
    rng, segments, tickets = random.Random(seed), ("", "sport", "'; DROP TABLE x; {*}\0\udc80"), []
    workers = [worker(store, clock, seed=i) for i in range(3)]
    for step in range(1, 6001):
        clock.time += 1 / 16
        chosen, action = rng.choice(workers), rng.random()
        if action < 0.6 or not tickets:
            slate = chosen.slate(rng.randint(1, 3), rng.choice(segments))
            ledger.decided(*slate)
            tickets += [decision.ticket for decision in slate]
        elif action < 0.985:
            ticket, value = rng.choice(tickets[-1500:]), rng.randint(0, 4) / 4
            assert chosen.reward(ticket, value) == ledger.rewarded(ticket, clock.time, value)
        else:
            chosen.sync()
        if step % 2000 == 0:
            sync_twice(*workers)
            assert totals_of(chosen, "sport") == ledger.totals(clock.time, "sport")
    assert_exact(ledger, clock, *workers, segments=segments)
    assert workers[0].segments == tuple(sorted(segments))


def test_a_decision_enters_when_its_window_closes(store, clock):
    recommender = worker(store, clock)
    decision, unclicked = recommender.slate(2)
    clock.time += WINDOW - 1e-6
    assert recommender.reward(decision.ticket, 0.5) == "accepted"
    assert recommender.sync() == SyncReport(2, 1, 0, 0, 0, 0, 0)
    assert (totals_of(recommender), recommender.status().open_decisions) == ({}, 2)
    clock.time += 1e-6
    assert recommender.reward(unclicked.ticket) == "expired"
    recommender.sync()
    assert totals_of(recommender) == {decision.arm: (1, 0.5), unclicked.arm: (1, 0)}


def test_the_earliest_reward_wins_even_if_it_is_synced_after_the_close(store, clock):
    early, late = worker(store, clock), worker(store, clock)
    decision = late.decide()
    early.reward(decision.ticket, 0.25)
    clock.time += 1
    late.reward(decision.ticket, 1)
    clock.time += WINDOW
    late.sync()
    assert totals_of(late) == {decision.arm: (1, 1)}
    sync_twice(early, late)
    assert totals_of(late) == {decision.arm: (1, 0.25)}


def test_a_click_synced_before_its_impression(store, clock, ledger):
    shower, clicked = worker(store, clock), worker(store, clock)
    traffic(shower, ledger, clock, 3000, clicked_on=clicked)
    clicked.sync()
    assert clicked.status().open_decisions == clicked.health().lost_rewards == 0
    assert_exact(ledger, clock, shower, clicked)
    assert clicked.health().lost_rewards == 0


def test_a_reward_whose_decision_died_is_left_out_and_reported(store, clock, ledger, caplog):
    dying, living = worker(store, clock), worker(store, clock)
    traffic(dying, ledger, clock, clicked_on=living)
    dying.sync()
    ledger.lose(traffic(dying, ledger, clock, clicked_on=living))
    assert_exact(ledger, clock, living)
    assert living.health().lost_rewards == 10
    assert "10 rewards are left out" in caplog.text


def test_a_reward_is_lost_only_until_its_decision_arrives(store, clock, ledger):
    slow, clicked = worker(store, clock), worker(store, clock)
    traffic(slow, ledger, clock, clicked_on=clicked)
    clock.time += WINDOW
    assert clicked.sync().unmatched_rewards == clicked.health().lost_rewards == 10
    assert_exact(ledger, clock, slow, clicked)
    assert clicked.health().lost_rewards == 0


def test_clicks_on_the_tickets_of_a_worker_without_a_store(clock, opened_stores):
    tickets = [each.ticket for each in worker(None, clock).slate(4)]
    restarted = worker(None, clock)
    restarted._syncer.ledger.store = opened_stores[1]  # the fixture would share the first
    assert {restarted.reward(ticket) for ticket in tickets} == {"accepted"}
    clock.time += WINDOW
    restarted.sync()
    assert (restarted.status().served_count, restarted.health().lost_rewards) == (0, 4)


def test_work_synced_a_day_late_counts_with_its_clicks(store, clock, ledger):
    recommender = worker(store, clock)
    traffic(recommender, ledger, clock)
    clock.time += 25 * 3600
    assert_exact(ledger, clock, recommender)


@pytest.mark.parametrize("fault", [StoreError, KeyboardInterrupt])
def test_a_sync_whose_reply_is_lost_counts_once(store, clock, ledger, opened_stores, fault):
    recommender = worker(store, clock)
    recommender.sync()
    for _ in range(4):
        traffic(recommender, ledger, clock)
        lose_next_reply(opened_stores[0], fault)
        with pytest.raises(fault):
            recommender.sync()
        clock.time += WINDOW / 2
    assert recommender.health().failed_syncs == 4
    assert_exact(ledger, clock, recommender)
    assert recommender.health().failed_syncs == 0


@pytest.mark.parametrize("skew", [-7, 7])
def test_a_clock_that_is_off(store, clock, ledger, skew):
    right, wrong = worker(store, clock), worker(store, lambda: clock.time + skew)
    for _ in range(10):
        traffic(right, ledger, clock, clicked_on=wrong)
        traffic(wrong, ledger, clock, clicked_on=right)
        clock.time += WINDOW / 5
        sync_twice(right, wrong)
    assert_exact(ledger, clock, right, wrong)


def test_a_clock_that_steps_back(store, clock, ledger):
    recommender = worker(store, clock)
    first = traffic(recommender, ledger, clock)[0]
    recommender.sync()
    clock.time -= 20
    assert recommender.reward(first.ticket, 0.5) == "accepted"  # a repeat, though it looks earlier
    traffic(recommender, ledger, clock)
    assert_exact(ledger, clock, recommender)


def pass_retention(clock, *workers):
    """Nothing is purged until a second sync has confirmed the time."""
    for seconds in (WINDOW + 100, WINDOW):
        clock.time += seconds
        sync_twice(*workers)


def test_work_past_the_retention_is_dropped_and_reported(store, clock, ledger, caplog):
    steady, cut_off = (worker(store, clock, retention=100) for _ in range(2))
    decisions = traffic(steady, ledger, clock)
    cut_off.reward(decisions[0].ticket)
    cut_off.slate(3)
    steady.sync()
    pass_retention(clock, steady)
    assert cut_off.sync() == SyncReport(3, 1, 3, 1, 0, 0, 0)
    assert "3 decisions and 1 rewards were past the retention" in caplog.text
    assert (cut_off.health().lost_decisions, cut_off.health().lost_rewards) == (3, 1)
    assert_exact(ledger, clock, steady, cut_off)


def test_the_longest_retention_rules(store, clock, ledger):
    brief, patient = worker(store, clock, retention=100), worker(store, clock, retention=1000)
    patient.sync()
    traffic(patient, ledger, clock, clicked_on=brief)
    traffic(brief, ledger, clock, clicked_on=patient)
    brief.sync()
    pass_retention(clock, brief)
    assert_exact(ledger, clock, patient, brief)


def test_a_lost_reply_is_not_counted_again_after_the_retention(clock, ledger, opened_stores):
    behind = Clock()
    cut_off, steady = worker(None, behind, retention=100), worker(None, clock, retention=100)
    cut_off.sync()
    traffic(cut_off, ledger, clock)
    lose_next_reply(opened_stores[0], StoreError)
    with pytest.raises(StoreError):
        cut_off.sync()
    steady.sync()
    for _ in range(2):
        pass_retention(clock, steady)
    assert cut_off.sync().dropped_decisions == 30  # though its own clock has stood still
    assert_exact(ledger, clock, steady)


def test_the_store_keeps_nothing_by_the_ticket_once_retention_has_passed(
    store, clock, ledger, opened_stores
):
    def rows(transaction):
        return [len(transaction.keys(each)) for each in ("open", "earliest", "numbers")]

    recommender = worker(store, clock, retention=100)
    traffic(recommender, ledger, clock, 3000)
    recommender.sync()
    assert opened_stores[0].read(rows) == [1, 3, 1]
    for _ in range(2):
        pass_retention(clock, recommender)
    assert opened_stores[0].read(rows) == [0, 0, 0]
    traffic(recommender, ledger, clock)
    assert_exact(ledger, clock, recommender)


def test_a_full_queue_is_counted_and_flatters_no_arm(clock, caplog):
    recommender = worker(None, clock, queue_limit=10)
    for _ in range(25):
        assert recommender.reward(recommender.decide().ticket) == "accepted"
    assert recommender.health().queued_decisions == 10
    assert recommender.sync() == SyncReport(10, 10, 0, 0, 15, 15, 0)
    assert "15 decisions and 15 rewards passed queue_limit" in caplog.text
    clock.time += WINDOW
    assert recommender.sync() == SyncReport(0, 0, 0, 0, 0, 0, 0)
    assert recommender.totals().counts.sum() == recommender.totals().sums.sum() == 10
    assert recommender.health().lost_decisions == 15


def test_counts_and_sums_decay_from_the_time_of_the_decision(store, clock, ledger):
    recommender = worker(store, clock, half_life=200)
    for _ in range(8):
        traffic(recommender, ledger, clock, 100)
        clock.time += 37
        recommender.sync()
    status, decayed = recommender.status(), ledger.totals(clock.time, half_life=200)
    counts, sums = np.array([decayed[arm] for arm in ARMS]).T
    assert status.counts == pytest.approx(counts)
    assert status.means == pytest.approx(sums / counts)
    assert status.served_count == pytest.approx(counts.sum())
    assert_exact(ledger, clock, recommender)


def test_a_long_idle_time_returns_to_the_prior(clock, ledger):
    recommender = worker(None, clock, half_life=100)
    traffic(recommender, ledger, clock, 400)
    for idle in (WINDOW, 1e8):
        clock.time += idle
        recommender.sync()
    assert recommender.status().leader is None
    assert recommender.decide().propensity == pytest.approx(1 / 4)
    assert recommender.totals().counts.sum() == 400


def test_a_clock_far_ahead_does_not_stop_learning(clock, ledger):
    right, wrong = worker(None, clock, half_life=1e4), worker(None, lambda: 4e9, half_life=1e4)
    wrong.decide()
    wrong.sync()
    clock.time += 1
    traffic(right, ledger, clock, 400)
    clock.time += WINDOW
    right.sync()
    assert right.status().counts.sum() == pytest.approx(400, rel=0.01)


def test_rewards_outside_the_unit_range(clock):
    recommender = worker(None, clock, sc.SatUCB(1, 0.5))
    for value in (-3, 12):
        recommender.reward(recommender.decide().ticket, value)
    clock.time += WINDOW
    recommender.sync()
    assert totals_of(recommender) == {0: (2, 9)}
    assert recommender.status().upper[0] > recommender.status().served_mean == 4.5
