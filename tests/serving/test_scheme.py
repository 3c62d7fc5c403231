"""What a store has room for: new statistics, metrics, attributes of arms and tables."""

import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from satcore import serving
from satcore._core.serving.tickets import key_of
from satcore.serving import _kinds, _ledger, _worker
from satcore.serving._columns import Columns
from satcore.serving._ledger import checkpoint, rows
from satcore.serving._ledger.catalogue import COSTS
from satcore.serving._ledger.edits import SetCosts
from satcore.serving._ledger.journal import Changes, Page
from satcore.serving._ledger.rewards import EarliestRewards, page_of
from satcore.serving._ledger.scheme import Accumulator
from satcore.serving._stores import store_at
from satcore.serving._stores.memory import MemoryStore
from support_serving import WINDOW, assert_exact, shared_stores, sync_twice, traffic, worker


class Cubes(Accumulator):
    columns = Columns(("cubes",))

    def add(self, draft, observed):
        closed = observed.closed
        cubes = {"cubes": closed["weight"] * closed["reward"] ** 3}
        added = draft.layout.rows(len(closed), cubes, closed["time"])
        observed.add(Changes(closed["segment"], closed["arm"], added))


@pytest.mark.parametrize("half_life", [None, WINDOW])
def test_a_new_statistic_joins_a_running_deployment(half_life, store, clock, ledger, monkeypatch):
    monkeypatch.setattr(checkpoint, "LEAST_JOURNAL_BYTES", 5000)
    old = worker(store, clock, half_life=half_life)
    for _ in range(8):
        traffic(old, ledger, clock)
        clock.time += WINDOW
        old.sync()
    with monkeypatch.context() as patch:
        patch.setattr(_worker, "scheme_of", lambda settings: _kinds.scheme_of(settings, Cubes()))
        new = worker(store, clock, half_life=half_life)
    counts = old.status().counts
    assert new.status().counts == pytest.approx(counts)
    ticket = ledger.decided(new.decide(among=["b"])).ticket
    assert new.reward(ticket, 0.5) == ledger.rewarded(ticket, clock.time, 0.5)
    clock.time += WINDOW
    sync_twice(new, old)
    for each in (old, new):
        replica = each._syncer.ledger.replica
        figures = replica.layout.dense(replica.segments[key_of("")], 5)
        assert figures[:, replica.layout["cubes"]].tolist() == [0, 0, 0.125, 0, 0]
    assert_exact(ledger, clock, old, new, worker(store, clock, half_life=half_life))


def test_attributes_follow_their_arms_and_leave_their_statistics(store, clock, ledger):
    first, second = worker(store, clock), worker(store, clock)
    traffic(first, ledger, clock)
    first._syncer.add_edit(SetCosts({"b": 2.0, "c": 3.0}))
    first._syncer.add_edit(SetCosts({"c": 4.0, "z": 9.0}))
    first.set_arms(["c", "e", "a", "b", "d"])
    sync_twice(first, second)
    for each in (second, worker(store, clock)):
        assert each.arms == ("c", "e", "a", "b", "d")
        costs = each._syncer.ledger.replica.catalogue.attributes[COSTS]
        np.testing.assert_array_equal(costs[:, 0], [4, np.nan, np.nan, 2, np.nan])
    assert_exact(ledger, clock, first, second)


def test_each_metric_of_a_decision_has_its_own_earliest_value():
    store, values = MemoryStore(), {None: 1.0, key_of("cost"): 0.41}

    def offer(transaction, received):
        for metric, value in values.items():
            earliest = EarliestRewards(transaction, metric=metric)
            earliest.fetch([page_of(7, 3)])
            earliest.offer(7, 3, 0, received, value * received)
            earliest.write(0)
            yield metric, earliest.of(7, 3)

    for received in (1, 2):
        assert store.transact(lambda each, at=received: dict(offer(each, at))) == values


@shared_stores
def test_a_table_of_a_later_feature_is_copied_and_deleted(store, clock, satcore, tmp_path):
    worker(store, clock).sync()
    target = f"sqlite:///{tmp_path}/copy.db"
    with closing(store_at(store, "default")) as source:
        source.transact(lambda each: rows.put(each, "later", "7:1", b"batch", 5))
        assert satcore("copy", store, target)[0] == satcore("delete", store, "--yes")[0] == 0
        assert source.read(lambda reader: reader.keys("later")) == []
    with closing(store_at(target, "default")) as copy:
        assert copy.read(lambda reader: rows.get(reader, "later", ["7:1"])) == [b"batch"]
    assert serving.read(target).arms == ("a", "b", "c", "d")


@given(arrays(float, st.tuples(st.integers(0, 9), st.integers(1, 70)), elements=st.floats(-9, 9)))
def test_a_page_keeps_its_figures_however_many_are_0(figures):
    for each in (figures, figures * (figures > 5), figures * 0):
        page = Page.decode(Page(3, None, np.arange(len(each), dtype=np.uint32), each).encode())
        assert (page.ids.tolist(), page.figures.tolist()) == ([*range(len(each))], each.tolist())


@pytest.mark.parametrize("others", [0, 1])
@pytest.mark.parametrize("figure", [np.nan, np.inf, -np.inf])
def test_a_page_with_a_figure_that_is_not_finite_is_refused(figure, others):
    figures = np.full((3, 14), others, float)
    figures[2, 5] = figure
    with pytest.raises(ValueError, match="not all finite"):
        Page.decode(Page(3, None, np.arange(3, dtype=np.uint32), figures).encode())


def test_no_part_of_the_ledger_asks_what_kind_of_deployment_it_serves():
    files = list(Path(_ledger.__file__).parent.glob("*.py"))
    asking = re.compile(r"settings\.(kind|model|owner)\b|_accumulators|_kinds")
    assert len(files) > 15
    assert [each.name for each in files if asking.search(each.read_text(encoding="utf-8"))] == []
