"""One worker's wrong clock harms no other worker's counts."""

import numpy as np
import pytest

from satcore.serving import Totals
from support_serving import ARMS, WINDOW, assert_exact, in_memory, sync_twice, traffic, worker

HOUR, YEAR = 3600, 365 * 86400


class Skewed:
    def __init__(self, clock, skew=0):
        self.clock, self.skew = clock, skew

    def __call__(self):
        return self.clock.time + self.skew


def serve(workers, ledger, clock, rounds, seconds):
    """Each worker takes the clicks of the one before it. The clock says when they really came."""
    for _ in range(rounds):
        for shower, clicked in zip(workers, workers[1:] + workers[:1], strict=True):
            for i in range(6):
                decision = shower.decide()
                ledger.decided(type(decision)(**{**decision.to_row(), "time": clock.time}))
                if i % 3 == 0:
                    clicked.reward(decision.ticket)
                    ledger.rewarded(decision.ticket, clock.time, 1)
        for each in workers:
            each.sync()
        clock.time += seconds


@pytest.mark.parametrize("others", [1, 3])
def test_a_year_ahead_for_25_hours(store, clock, ledger, others, caplog):
    wrong_clock = Skewed(clock)
    workers = [*(worker(store, clock) for _ in range(others)), worker(store, wrong_clock)]
    serve(workers, ledger, clock, 3, 2)
    wrong_clock.skew = YEAR
    serve(workers, ledger, clock, 4, 2)
    assert workers[-1].health().clock_offset == pytest.approx(-YEAR, abs=2)
    assert "differs from the deployment's by 315" in caplog.text
    serve(workers, ledger, clock, 25, HOUR)
    wrong_clock.skew = 0
    serve(workers, ledger, clock, 3, 2)
    assert_exact(ledger, clock, *workers)
    assert [each.health().lost_rewards for each in workers] == [0] * len(workers)
    assert [each.health().clock_offset for each in workers[:-1]] == [0] * others


@pytest.mark.parametrize("skew", [2 * WINDOW, 48 * HOUR, -48 * HOUR])
def test_one_of_two_starts_with_a_wrong_clock(store, clock, ledger, skew):
    workers = [worker(store, clock), worker(store, Skewed(clock, skew))]
    serve(workers, ledger, clock, 60, 2)
    assert_exact(ledger, clock, *workers)


@in_memory
def test_a_clock_behind_the_majority_is_the_one_corrected(store, clock, ledger):
    workers = [worker(store, clock) for _ in range(2)]
    serve(workers, ledger, clock, 3, 2)
    workers.append(worker(store, Skewed(clock, -YEAR)))
    workers[-1].sync()
    serve(workers[:2], ledger, clock, 1, 0)
    workers[-1].sync()
    serve(workers, ledger, clock, 40, 2)
    assert [each.health().clock_offset for each in workers] == [0, 0, YEAR]
    assert_exact(ledger, clock, *workers)


def test_a_wrong_clock_that_was_alone_drops_nobodys_later_work(store, clock, ledger):
    alone = worker(store, Skewed(clock, YEAR))
    serve([alone], ledger, clock, 30, HOUR)
    serve([alone], ledger, clock, 1, 0)
    right = worker(store, clock)
    serve([right], ledger, clock, 3, WINDOW)
    assert_exact(ledger, clock, right)


@in_memory
def test_decisions_from_the_future_do_not_distort_the_decay(store, clock):
    right, wrong = (worker(store, c, half_life=HOUR) for c in (clock, Skewed(clock, 20 * HOUR)))
    right.warm_start(Totals(ARMS, [10_000] * 4, [200] * 4), key="start")
    right.sync()
    for i in range(40):
        wrong.reward(wrong.decide().ticket, i % 10 == 0)
    wrong.close()
    for _ in range(3):
        clock.time += WINDOW
        right.sync()
    status = right.status()
    assert status.open_decisions == 0
    assert status.means == pytest.approx([0.02] * 4, abs=0.001)
    assert status.counts == pytest.approx(np.full(4, 10_000 * 0.5 ** (3 * WINDOW / HOUR)), rel=0.01)


@in_memory
def test_decay_resumes_after_a_wrong_clock_was_alone(store, clock, ledger):
    serve([worker(store, Skewed(clock, YEAR), half_life=HOUR)], ledger, clock, 5, WINDOW)
    right = worker(store, clock, half_life=HOUR)
    serve([right], ledger, clock, 3, WINDOW)
    before = right.status().counts.sum()
    traffic(right, ledger, clock, 400)
    clock.time += WINDOW
    right.sync()
    assert right.status().counts.sum() == pytest.approx(before + 406, rel=0.02)


@in_memory
def test_a_wrong_clock_blocks_no_later_edit(store, clock):
    wrong = worker(store, Skewed(clock, YEAR))
    wrong.set_arms(["x"])
    wrong.delete_segment("sport")
    wrong.sync()
    right = worker(store, clock)
    right.set_arms(ARMS)
    right.decide("sport")
    sync_twice(right)
    assert (right.arms, right.status("sport").open_decisions) == (tuple(ARMS), 1)
