"""However much waits, each transaction takes only so much of it, and all of it drains."""

import numpy as np
import pytest

import satcore as sc
from satcore.serving import StoreError, SyncReport, Totals
from satcore.serving._accumulators.totals import ArmTotals
from satcore.serving._ledger import catalogue, retention, rows
from satcore.serving._ledger.crowding import Effort
from satcore.serving._ledger.scheme import Accumulator
from support_serving import (
    WINDOW,
    assert_exact,
    in_memory,
    keys_of,
    totals_of,
    traffic,
    worker,
)

MOST = 100


@pytest.fixture(autouse=True)
def folds(monkeypatch):
    """Lets a transaction take MOST decisions, and lists how many each has opened and closed."""
    sizes, add = [], ArmTotals.add

    def count_and_add(self, draft, observed):
        sizes.append((len(observed.opened), len(observed.closed)))
        add(self, draft, observed)

    monkeypatch.setattr(Accumulator, "most_decisions", MOST)
    monkeypatch.setattr(ArmTotals, "add", count_and_add)
    return sizes


def test_a_long_queue_goes_in_parts_and_its_rewards_first(store, clock, ledger, folds, caplog):
    recommender = worker(store, clock)
    traffic(recommender, ledger, clock, 10 * MOST)
    clock.time += WINDOW
    assert recommender.sync() == SyncReport(1000, 334, 0, 0, 0, 0, 0)
    assert (max(folds), sum(closed for _, closed in folds)) == ((MOST, MOST), 1000)
    assert (totals_of(recommender), caplog.text) == (ledger.totals(clock.time), "")


def test_a_failure_between_two_parts_loses_nothing(store, clock, ledger, opened_stores):
    recommender, segments = worker(store, clock), [str(i) for i in range(5)]
    for segment in segments:
        ledger.decided(*(recommender.decide(segment) for _ in range(MOST)))
    transact, allowed = opened_stores[0].transact, iter(range(2))

    def fail_later(*arguments):
        if next(allowed, None) is None:
            del opened_stores[0].transact
            raise StoreError
        return transact(*arguments)

    opened_stores[0].transact = fail_later
    with pytest.raises(StoreError):
        recommender.sync()
    assert recommender.health().queued_decisions == 3 * MOST
    assert_exact(ledger, clock, recommender, segments=segments)


def test_windows_that_close_together_drain_even_past_the_retention(store, clock, ledger, folds):
    first = worker(store, clock, retention=1)
    for _ in range(30):
        traffic(first, ledger, clock, 40)
        clock.time += 1
        first.sync()
    clock.time += 100 * WINDOW
    first._syncer.sync(Effort.LEAST)
    assert 0 < first.totals().counts.sum() < 2 * MOST
    for _ in range(3):
        clock.time += 100 * WINDOW
        first._syncer.sync(Effort.LEAST)
    first.sync()
    assert totals_of(first) == ledger.totals(clock.time)
    assert max(closed for _, closed in folds) < 2 * MOST


@in_memory
def test_no_window_closes_before_the_rewards_in_the_inbox(
    store, clock, ledger, folds, opened_stores
):
    crowd = [worker(store, clock) for _ in range(30)]
    for _ in range(3):
        for each, clicked in zip(crowd, crowd[1:] + crowd[:1], strict=True):
            traffic(each, ledger, clock, 60, clicked)
            clock.time += 0.1
            each._syncer.sync(Effort.LEAST)
    crowd[0]._syncer.sync(Effort.LEAST)
    assert len(keys_of(opened_stores[0], rows.INBOX)) > 30
    assert_exact(ledger, clock, crowd[0])
    assert max(map(max, folds)) < 3 * MOST
    assert sum(closed for _, closed in folds) == 5400  # so no reward was a correction


@in_memory
def test_a_model_learns_a_backlog_whole(store, clock, folds):
    twin, policy = (
        sc.LinUCB(["a", "b"], features=1, prior_variance=1, family="gaussian") for _ in range(2)
    )
    recommender, rng = worker(store, clock, policy), np.random.default_rng(0)
    for number in rng.normal(size=8 * MOST):
        decision, reward = recommender.decide(context=[number]), number + rng.normal()
        recommender.reward(decision.ticket, reward)
        twin.update([number], decision.arm, reward)
    recommender.sync()
    clock.time += WINDOW
    recommender.sync()
    found = [each.predict([2])["a"].mean for each in (recommender.learned_policy(), twin)]
    assert (found[0], max(map(max, folds))) == (pytest.approx(found[1]), MOST)


@in_memory
def test_many_edits_go_in_parts_before_the_decisions(store, clock, folds):
    recommender = worker(store, clock)
    recommender.decide()
    folds.clear()
    for segment in range(10):
        recommender.warm_start(Totals(["a"], [9], [1]), key="start", segment=str(segment))
    recommender.sync()
    assert (folds, len(recommender.segments)) == ([(0, 0)] * 4 + [(1, 0)], 11)


@in_memory
def test_calls_that_add_and_remove_arms_change_the_catalogue_once(store, clock, monkeypatch):
    recommender, changes = worker(store, clock, sc.SatThompson(50, 0.5)), []
    recommender.warm_start(Totals([0, 49], [9, 9], [1, 1]), key="start")
    recommender.sync()
    followed_by = catalogue.CatalogueVersion.followed_by
    monkeypatch.setattr(
        catalogue.CatalogueVersion,
        "followed_by",
        lambda *own: changes.append(1) or followed_by(*own),
    )
    for arm in range(40):
        recommender.add_arms([50 + arm])
        recommender.remove_arms([arm, 50][: 1 + (arm == 5)])
    recommender.add_arms([0])  # which starts afresh, and so needs a second change
    recommender.sync()
    assert (recommender.arms, len(changes)) == ((*range(40, 50), *range(51, 90), 0), 2)
    assert totals_of(recommender) == {49: (9, 1)}


def test_a_purge_goes_in_parts(store, clock, ledger, opened_stores, monkeypatch):
    monkeypatch.setattr(retention, "_MOST_ROWS", 2)
    workers, left = [worker(store, clock, retention=100) for _ in range(7)], []
    for each in workers:
        traffic(each, ledger, clock)
    assert_exact(ledger, clock, *workers)
    for seconds in (10 * WINDOW, 10 * WINDOW, 0, 0, 0):
        clock.time += seconds
        workers[0].sync()
        left.append(len(keys_of(opened_stores[0], rows.NUMBERS)))
    assert left == [7, 5, 3, 1, 0]
