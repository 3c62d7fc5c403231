"""One worker's wrong clock harms no other worker's counts."""

from functools import partial

import numpy as np
import pytest

import satcore as sc
from satcore.serving import Experiments, Totals
from support_serving import (
    ARMS,
    FLEET_WINDOW,
    WINDOW,
    assert_exact,
    experiments,
    in_memory,
    launch,
    sync_twice,
    traffic,
    worker,
)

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


@pytest.mark.integration
@pytest.mark.parametrize("store", ["redis", "postgres"], indirect=True)
def test_a_machine_whose_clock_is_ahead_follows_the_stores(store):
    with Experiments(0.5, store=store, window=FLEET_WINDOW, half_life=HOUR) as tests:
        tests.open("running", ["a", "b"], expires=6 * HOUR)
        tests.decide("running")
        tests.sync()
        script = launch("with_a_wrong_machine_clock", store, CLOCK_SKEW=str(8 * HOUR))
        assert float(script.communicate(timeout=120)[0]) == pytest.approx(-8 * HOUR, abs=60)
        tests.sync()
        assert (tests.verdict("running").shipped, tests.health().clock_offset) == (None, 0)
        assert tests.status("running").open_decisions == 2


def test_a_script_with_a_clock_that_is_ahead_ends_no_test(store, clock):
    tests = experiments(store, clock)
    tests.open("running", ["a", "b"], expires=6 * HOUR)
    tests.decide("running")
    tests.sync()
    with experiments(store, Skewed(clock, 8 * HOUR)) as script:
        sync_twice(script)
    tests.sync()
    assert tests.verdict("running").shipped is None
    clock.time += 7 * HOUR
    restarted = experiments(store, clock)
    for _ in range(3):
        restarted.sync()
        clock.time += WINDOW
    assert restarted._core.segment("running").plan.shipped == 0


@in_memory
@pytest.mark.parametrize("is_contextual", [False, True])
@pytest.mark.parametrize(("ahead", "half_life"), [(YEAR, 100 * WINDOW), (HOUR, None)])
def test_a_worker_that_joins_ahead_decays_no_count_and_bends_no_model(
    store, clock, is_contextual, ahead, half_life
):
    def learned(skew):
        policy = sc.SatThompson(4, 0.5, detect_changes=False)  # as the clicks come in bursts
        if is_contextual:
            policy = sc.ContextualSatThompson(1, 0.5, features=0, detect_changes=False)
        join = partial(worker, store, policy=policy, half_life=half_life, name=str(skew))
        right, wrong, clicks = join(clock), join(Skewed(clock, skew)), []
        for step in range(40):
            while clicks and clicks[0][0] <= clock.time:
                assert right.reward(clicks.pop(0)[1]) == "accepted"
            tickets = [right.decide().ticket for _ in range(50 * (step < 26))]
            clicks += [(clock.time + 0.8 * WINDOW, ticket) for ticket in tickets[:15]]
            clock.time += WINDOW / 12
            for each in (right, wrong)[: 1 + (step >= 25)]:
                each.sync()
        if is_contextual:
            return right.learned_policy().predict([])[0].mean
        return right.status().counts.sum()

    assert learned(ahead) == pytest.approx(learned(0), rel=0.03)
