"""Deployments whose rewards are loaded later, and whose decisions learn to wait for them."""

import random
from copy import deepcopy

import pytest

import satcore as sc
from satcore.serving import read
from satcore.serving._accumulators.learning import LearningModels
from support_serving import experiments, in_memory, router, sync_twice, worker

HOUR, DAY = 3600, 86_400
RATES = {"a": 0.1, "b": 0.15, "c": 0.3}


class Site:
    """Serves hour by hour. Its clicks go to a warehouse, or with the chance `live` to `reward`."""

    def __init__(self, store, clock, kind="plain", size=150, window=HOUR, **options):
        self.clock, self.kind, self.size, self.rng = clock, kind, size, random.Random(0)
        self.name, self.hours, self.warehouse, self.rates = "", 0, [], dict(RATES)
        self.decisions = self.clicks = 0
        if kind == "tests":
            self.served, self.name = experiments(store, clock, window=window, **options), "t"
            self.served.open("t", list(RATES), expires=60 * DAY)
            return
        policy = sc.SatThompson(list(RATES), 0.25)
        if kind == "contextual":
            policy = sc.ContextualSatThompson(["a", "c"], 0.25, features=1)
        self.served = worker(store, clock, policy, window=window, **options)

    @property
    def head(self):
        return self.served._syncer.ledger.head

    def _decide(self):
        """Gives a decision and its rate. With a context of -1, the arms swap their rates."""
        if self.kind != "contextual":
            decision = self.served.decide(self.name)
            return decision, self.rates[decision.arm]
        side = self.rng.choice([-1, 1])
        decision = self.served.decide(context=[side])
        return decision, RATES["c" if (decision.arm == "c") == (side > 0) else "a"]

    def serve(self, hours, every=None, lag=0, live=0.0):
        """A load comes `lag` hours after the period it covers. It gives the best arm's share."""
        best = 0
        for _ in range(hours):
            for _ in range(self.size):
                self.clock.time += HOUR / self.size
                decision, rate = self._decide()
                best += rate == max(self.rates.values())
                if self.rng.random() < rate:
                    self.clicks += 1
                    if self.rng.random() < live:
                        self.served.reward(decision.ticket)
                    else:
                        self.warehouse.append(decision)
            self.hours, self.decisions = self.hours + 1, self.decisions + self.size
            if every and (self.hours - lag) % every == 0:
                self.load(self.clock.time - lag * HOUR)
            self.served.sync()
        return best / hours / self.size

    def load(self, until):
        for decision in self.warehouse:
            if decision.time <= until:
                assert self.served.reward(decision.ticket, time=decision.time) == "accepted"
        self.warehouse = [each for each in self.warehouse if each.time > until]

    def assert_exact(self):
        self.load(self.clock.time)
        self.served.sync()
        self.clock.time += 4 * DAY
        sync_twice(self.served)
        totals = self.served.totals(self.name)
        assert (totals.counts.sum(), totals.sums.sum()) == (self.decisions, self.clicks)
        assert self.served.status(self.name).open_decisions == 0


@in_memory
@pytest.mark.parametrize("kind", ["plain", "contextual", "tests"])
@pytest.mark.parametrize(("every", "lag", "hours"), [(24, 2, 96), (1, 1, 36)])
def test_loaded_clicks_teach_as_live_ones_do(kind, every, lag, hours, store, clock):
    site = Site(store, clock, kind)
    site.serve(hours, every, lag)
    assert site.serve(24, every, lag) > 0.9
    assert 1.2 < site.head.wait / 1e6 / HOUR / (every + lag - 1) < 1.4
    assert site.head.changes == 0
    if kind == "contextual":
        means = [each.mean for each in site.served.learned_policy().predict([1]).values()]
        assert means == pytest.approx([0.1, 0.3], abs=0.06)
    site.assert_exact()


@in_memory
@pytest.mark.parametrize("half_life", [None, 5 * DAY])
@pytest.mark.parametrize("kind", ["plain", "tests"])
@pytest.mark.parametrize("story", ["short first load", "was live", "missed a night"])
def test_changes_among_false_misses_are_undone(story, kind, half_life, store, clock):
    site = Site(store, clock, kind, half_life=half_life)
    if story == "short first load":
        site.hours = 18
    elif story == "was live":
        site.serve(24, live=1)
    else:
        site.serve(48, 24)
        site.serve(24)
    site.serve(96, 24)
    status = site.served.status(site.name)
    assert site.head.changes > 0
    assert status.last_change is None
    assert (status.means[2], status.recent_mean) == pytest.approx((0.3, 0.26), abs=0.06)


@pytest.mark.parametrize("store", ["memory", "sqlite"], indirect=True)
@pytest.mark.parametrize("story", ["first night", "missed a night"])
def test_a_model_takes_no_click_that_is_yet_to_be_loaded_for_a_miss(story, store, clock):
    site = Site(store, clock, "contextual", size=100)
    if story == "missed a night":
        site.serve(48, 24)
    site.serve(48 if story == "missed a night" else 24)
    site.load(clock.time)
    site.served.sync()
    clock.time += 4 * DAY
    sync_twice(site.served)
    learned = site.served.learned_policy()
    assert (learned.counts.sum(), site.head.without_contexts) == (site.decisions, 0)
    for side, rates in ((1, [0.1, 0.3]), (-1, [0.3, 0.1])):
        means = [each.mean for each in learned.predict([side]).values()]
        assert means == pytest.approx(rates, abs=0.04)
    site.assert_exact()


@in_memory
@pytest.mark.parametrize("ended_by", ["a live click", "the retention"])
def test_a_model_learns_a_silent_start_once_and_in_parts(ended_by, store, clock, monkeypatch):
    monkeypatch.setattr(LearningModels, "most_decisions", 300)
    site = Site(store, clock, "contextual", size=100)
    site.serve(12)
    assert site.served.totals().counts.sum() == 1100
    assert site.served.learned_policy().counts.sum() == 100
    if ended_by == "a live click":
        site.serve(8, live=1)
    clock.time += HOUR if ended_by == "a live click" else 3 * DAY + HOUR
    site.served.sync()
    assert site.served.learned_policy().counts.sum() == site.decisions
    assert not site.served._syncer.ledger.store.read(lambda own: own.keys("contexts"))


@in_memory
def test_a_true_change_is_still_found_and_stands(store, clock):
    site = Site(store, clock)
    site.serve(72, 24)
    site.rates = {"a": 0.3, "b": 0.15, "c": 0.1}
    site.serve(96, 24)
    assert site.serve(24, 24) > 0.9
    assert site.served.status().last_change.arm == "c"


@in_memory
def test_a_share_that_is_loaded_beside_live_clicks_is_waited_for_from_its_second_load(store, clock):
    site = Site(store, clock, size=50)
    site.serve(24, 24, live=0.7)
    assert site.head.wait == 0
    site.serve(24, 24, live=0.7)
    assert site.head.wait > 23 * HOUR * 1e6


@in_memory
def test_strays_a_backfill_and_repeats_start_no_wait(store, clock):
    site = Site(store, clock, size=50)
    site.serve(72, 24, live=0.98)
    site.serve(12)
    site.serve(24, 1, live=1)
    for _ in range(3):
        decisions = [site.served.decide() for _ in range(300)]
        clock.time += 1
        for decision in decisions:
            site.served.reward(decision.ticket)
        site.serve(12, live=1)
        site.warehouse = decisions
        site.load(clock.time)
    site.served.sync()
    assert (site.head.wait, site.head.wait_raised_at < 0) == (0, True)


@in_memory
def test_a_worker_that_syncs_late_starts_no_wait(store, clock):
    served = worker(store, clock)
    for _ in range(3):
        for decision in [served.decide() for _ in range(50)]:
            served.reward(decision.ticket, time=decision.time)
        clock.time += HOUR
        served.sync()
    assert served.status().open_decisions == served._syncer.ledger.head.wait == 0


@in_memory
def test_a_stray_does_not_stretch_a_wait(store, clock):
    site = Site(store, clock, size=50)
    stray = site.served.decide("other")
    site.serve(48, 1, 1)
    site.served.reward(stray.ticket, time=stray.time)
    site.serve(1, 1, 1)
    assert 0 < site.head.wait < 2 * HOUR * 1e6


@in_memory
def test_the_wait_ends_once_clicks_have_long_been_live_but_not_while_none_come(store, clock):
    site = Site(store, clock, size=30)
    site.serve(12, 2, 1)
    wait = site.head.wait
    site.serve(60)
    site.warehouse = []
    assert site.head.wait == wait > 0
    site.serve(30, live=1)
    assert (site.head.wait, site.served.status().open_decisions) == (0, 30)


@in_memory
def test_no_decision_stays_open_until_its_reward_is_purged(store, clock):
    site = Site(store, clock, size=30, retention=DAY)
    site.serve(96, 24, live=0.5)
    assert site.head.wait == DAY * 1e6
    site.assert_exact()


@in_memory
def test_a_metric_that_is_loaded_is_waited_for_beside_live_rewards(store, clock):
    served = worker(store, clock, router(), missing="zero")
    decisions = [served.decide() for _ in range(200)]
    for decision in decisions:
        served.reward(decision.ticket)
    served.sync()
    clock.time += HOUR
    for decision in decisions[:15]:
        served.record(decision.ticket, {"cost": 3}, time=decision.time)
    served.sync()
    assert served._syncer.ledger.head.wait > HOUR * 1e6


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_reader_waits_too(store, clock, monkeypatch):
    site = Site(store, clock, size=30)
    site.serve(24, 6)
    before = site.served.status().open_decisions
    assert before > 5 * 30
    for hours, still_open in ((2, before - 60), (9, 0)):
        now = clock.time + hours * HOUR
        monkeypatch.setattr("time.time", lambda now=now: now)
        monkeypatch.setattr("time.time_ns", lambda now=now: int(now * 1e9))
        assert read(store).status().open_decisions == still_open


@in_memory
@pytest.mark.parametrize(("saved_at", "lost_at"), [(3, 7), (3, 20), (14, 20)])
def test_restoring_keeps_the_wait_and_counts_nothing_twice(saved_at, lost_at, store, clock):
    site = Site(store, clock, size=30)
    site.serve(saved_at, 6)
    ledger = site.served._syncer.ledger
    backup = deepcopy(ledger.store._tables)
    site.serve(lost_at - saved_at, 6)
    wait, closed = site.head.wait, site.served.totals().counts.sum()
    ledger.store._tables = backup
    sync_twice(site.served)
    assert (site.head.wait, site.served.totals().counts.sum()) == (wait, closed)
    clock.time += DAY
    sync_twice(site.served)
    assert site.served.totals().counts.sum() == max(closed, saved_at * 30)


@in_memory
def test_a_test_is_not_archived_with_open_decisions(store, clock):
    site = Site(store, clock, "tests", size=2, retention=30 * DAY)
    site.serve(10 * 24, 10 * 24)
    site.serve(24)
    site.served.finish("t")
    for _ in range(30):
        clock.time += DAY
        site.served.sync()
    assert site.served.totals("t").counts.sum() == site.decisions
