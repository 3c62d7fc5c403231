"""The journal and its pages: what a sync writes, and what a worker loads."""

import json
import random
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import satcore as sc
from satcore.serving import Totals
from satcore.serving._ledger import replica, rows
from satcore.serving._ledger.head import write_settings
from satcore.serving._ledger.numbers import Ranges
from support_serving import WINDOW, in_memory, sync_twice, totals_of, worker


def everything(recommender):
    return {
        name: (totals_of(recommender, name), status.open_decisions, status.threshold)
        for name in recommender.segments
        for status in [recommender.status(name)]
    }


def act(rng, chosen, clock, tickets):
    clock.time += rng.random() * 8
    action, segment = rng.random(), rng.choice("pqrs")
    if action < 0.5:
        tickets += [each.ticket for each in chosen.slate(rng.randint(1, 6), segment)]
    elif action < 0.8 and tickets:
        chosen.reward(rng.choice(tickets[-30:]))
    elif action < 0.85:
        chosen.add_arms(rng.sample(range(40), 5))
    elif action < 0.9:
        chosen.remove_arms(rng.sample(range(1, 40), 5))
    elif action < 0.93:
        chosen.delete_segment(segment)
    elif action < 0.96:
        chosen.set_threshold(rng.choice([None, 0.1]), segment=segment)
    else:
        chosen.warm_start(Totals([0], [9], [3]), key=rng.choice("xyz"), segment=segment)
    chosen.sync()


@pytest.mark.parametrize("half_life", [None, 500])
def test_a_worker_that_loads_agrees_with_those_that_followed(
    store, clock, short_journal, half_life, opened_stores
):
    def join():
        return worker(store, clock, sc.SatThompson(30, 0.5), half_life=half_life)

    rng, tickets, workers = random.Random(half_life), [], [join() for _ in range(3)]
    for step in range(1, 401):
        act(rng, rng.choices(workers, [10, 10, 1])[0], clock, tickets)
        if step % 25 == 0:
            newcomer = join()
            sync_twice(*workers, newcomer)
            assert all(everything(each) == everything(newcomer) for each in workers)
            assert newcomer.status("p").counts.tolist() == workers[0].status("p").counts.tolist()
    assert len(opened_stores[0].read(lambda reader: reader.keys(rows.JOURNAL))) < 20
    clock.time += WINDOW
    for segment in "pqr":
        workers[0].delete_segment(segment)
    sync_twice(*workers)
    assert workers[1].status("s").open_decisions == 0
    pages = opened_stores[0].read(lambda reader: reader.keys(rows.PAGES))
    assert len({key.partition(":")[0] for key in pages}) <= 1


@in_memory
@pytest.mark.parametrize("seed", range(30))
def test_a_load_that_other_workers_overtake(
    store, clock, short_journal, seed, opened_stores, monkeypatch
):
    monkeypatch.setattr(replica, "KEYS_AT_ONCE", 3)
    rng, tickets, busy = random.Random(seed), [], worker(store, clock, sc.SatThompson(30, 0.5))
    for _ in range(60):
        act(rng, busy, clock, tickets)
    turns = iter(range(6))

    class Overtaken:
        def read(self, work):
            if next(turns, None) is not None:
                act(rng, busy, clock, tickets)
            return opened_stores[0].read(work)

    newcomer = worker(store, clock, sc.SatThompson(30, 0.5))
    load = replica.load
    monkeypatch.setattr(replica, "load", lambda _, *rest: load(Overtaken(), *rest))
    sync_twice(newcomer, busy)
    assert everything(newcomer) == everything(busy)


@in_memory
def test_a_sync_writes_what_changed_and_untried_arms_cost_nothing(store, clock, opened_stores):
    policy = sc.SatThompson(50_000, 0.5, detect_changes=False)  # so that no page is due for saving
    recommender, written = worker(store, clock, policy), []
    recommender.warm_start(Totals(range(20_000), [50] * 20_000, [1] * 20_000), key="start")
    recommender.sync()
    transact = opened_stores[0].transact

    def measured(work, patience):
        def and_measure(transaction):
            result = work(transaction)
            tables = [own for name, own in transaction.written.items() if not rows.listed_by(name)]
            written.append(sum(len(row.value) for table in tables for row in table.values()))
            return result

        return transact(and_measure)

    opened_stores[0].transact = measured
    for _ in range(20):
        clock.time += WINDOW / 2
        recommender.slate(10)
        recommender.decide("new")
        recommender.sync()
    recommender.sync()
    assert written[-1] == 0 < min(written[:-1]) <= max(written) < 3300


def test_a_newer_store_is_refused(store, clock, opened_stores):
    running = worker(store, clock)
    running.sync()
    (settings,) = opened_stores[0].read(lambda reader: reader.get("meta", ["settings"]))
    newer = json.dumps({**json.loads(settings), "version": 4})
    opened_stores[0].transact(
        lambda each: write_settings(each, SimpleNamespace(text=newer.encode()))
    )
    for each in (running, worker(store, clock)):
        with pytest.raises(sc.StateError, match="newer satcore"):
            each.sync()


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 20), st.integers(1, 8))))
def test_ranges_are_a_set(changes):
    ranges, plain = Ranges(), set()
    for adds, start, size in changes:
        (ranges.add if adds else ranges.remove)(start, start + size)
        (plain.update if adds else plain.difference_update)(range(start, start + size))
        assert {number for number in range(30) if number in ranges} == plain
        assert ranges.bounds == sorted(set(ranges.bounds))
