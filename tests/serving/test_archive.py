"""Finished tests leave the workers' memory, and lose nothing."""

import pytest

import satcore as sc
from satcore import serving
from satcore.serving import Experiments
from satcore.serving._ledger import checkpoint
from support_serving import ARMS, WINDOW, sync_twice, totals_of

WEEK = 7 * 86_400


def start(store, clock, **options):
    return Experiments(sc.WithinBest(0.1), window=WINDOW, store=store, clock=clock, **options)


def wait(clock, seconds, *workers):
    clock.time += seconds
    sync_twice(*workers)


def archived(store, clock, **options):
    """A worker whose test "t" has expired with the arm "c", and has had no view for a week."""
    tests = start(store, clock, **options)
    tests.open("t", ARMS, expires=600)
    for _ in range(100):
        decision = tests.decide("t")
        tests.reward(decision.ticket, decision.arm == "c")
    wait(clock, 600, tests)
    before = totals_of(tests, "t"), str(tests.verdict("t"))
    wait(clock, WEEK, tests)
    assert tests.ids == ("t",)
    wait(clock, WINDOW, tests)
    return tests, *before


def test_an_idle_finished_test_leaves_every_worker_and_keeps_its_figures(store, clock):
    tests, totals, verdict = archived(store, clock)
    for each in (tests, start(store, clock)):
        assert (each.ids, each._syncer.ledger.replica.segments) == ((), {})
        assert (totals_of(each, "t"), str(each.verdict("t"))) == (totals, verdict)
        assert (each.status("t").served_count, each.finish("t")) == (100, "c")
    if store is not None:
        found = serving.read(store)
        assert (found.segments, totals_of(found, "t")) == (("t",), totals)
        assert str(found.verdict("t")) == verdict


@pytest.mark.parametrize("options", [{}, {"half_life": 3600}], ids=str)
def test_a_view_gets_the_shipped_arm_and_brings_the_test_back(store, clock, options):
    tests, totals, _ = archived(store, clock, **options)
    other = start(store, clock, **options)
    other.open("t", ARMS, expires=600)
    with pytest.raises(ValueError, match="other arms"):
        other.open("t", ["x", "y"])
    for each in (tests, other):
        decision = each.decide("t")
        assert (decision.arm, decision.propensity) == ("c", 1)
        other.reward(decision.ticket)
    wait(clock, WINDOW, tests, other)
    totals["c"] = totals["c"][0] + 2, totals["c"][1] + 2
    for each in (tests, other, start(store, clock, **options)):
        assert (each.ids, totals_of(each, "t")) == (("t",), totals)
    wait(clock, WEEK + WINDOW, tests, other)
    assert (other.ids, totals_of(other, "t")) == ((), totals)


def test_a_finished_test_that_is_still_viewed_stays(clock):
    tests = start(None, clock)
    tests.open("t", ARMS)
    tests.finish("t")
    for _ in range(5):
        tests.decide("t")
        wait(clock, WEEK / 2, tests)
        assert tests.ids == ("t",)


def test_an_archived_test_can_be_shipped_anew_and_deleted(sqlite, clock, opened_stores):
    tests, totals, _ = archived(sqlite, clock)
    assert tests.finish("t", ship="a") == tests.decide("t").arm == "a"
    tests.sync()
    for _ in range(3):
        wait(clock, WEEK + WINDOW, tests)
    assert (tests.ids, tests.verdict("t").shipped) == ((), "a")
    assert totals_of(tests, "t")["c"] == totals["c"]
    tests.delete("t")
    tests.sync()
    for each in (tests, start(sqlite, clock)):
        each.open("t", ARMS)
        with pytest.raises(KeyError, match="deleted"):
            each.decide("t")
    tables = opened_stores[0].read(lambda reader: {table for table, _, _ in reader.scan()})
    assert tables.isdisjoint({"archive", "outcomes", "pages", "history"})


def test_a_worker_that_loads_after_the_journal_has_moved_on(sqlite, clock, monkeypatch):
    monkeypatch.setattr(checkpoint, "LEAST_JOURNAL_BYTES", 0)
    tests, totals, _ = archived(sqlite, clock)
    for i in range(5):
        tests.open(str(i), ARMS)
        tests.sync()
    assert tests._syncer.ledger.head.first > 4
    late = start(sqlite, clock)
    assert (totals_of(late, "t"), late.decide("t").arm, len(late.ids)) == (totals, "c", 5)
