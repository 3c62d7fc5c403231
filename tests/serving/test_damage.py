"""Damaged and missing rows: what a sync does about them, and `satcore check`."""

import shutil
from contextlib import closing

import numpy as np
import pytest
from support_damage import KINDS, trials

import satcore as sc
from satcore import serving
from satcore.serving import _checking
from satcore.serving._accumulators import model_repair
from satcore.serving._ledger import rows
from satcore.serving._stores import store_at
from support import STORED
from support_serving import (
    WINDOW,
    assert_exact,
    experiments,
    keys_of,
    shared_stores,
    spoil,
    sync_twice,
    totals_of,
    traffic,
    worker,
)

either_way = pytest.mark.parametrize("is_missing", [False, True])


@pytest.mark.parametrize("kind", KINDS)
def test_damage_to_each_table_is_reported_or_harmless_and_its_loss_is_stated(kind, tmp_path):
    found = dict(trials(kind, tmp_path, 1))
    own = {"tests": {"archive", "outcomes", "shares"}, "contextual": {"models", "learned"}}
    assert found.keys() >= {"inbox", "open", "pages", "earliest", "history", *own.get(kind, ())}
    assert {table: each for table, each in found.items() if not each.is_right} == {}
    assert all(each.is_reported for table, each in found.items() if table in rows.TABLES)


def deploy(store, clock, ledger, rounds=10):
    recommender = worker(store, clock)
    for _ in range(rounds):
        clock.time += WINDOW / 4
        traffic(recommender, ledger, clock, 100)
        recommender.sync()
    return recommender


@either_way
@pytest.mark.parametrize("key", ["settings", "head", "catalogue"])
def test_the_rows_that_all_depends_on_are_kept_twice(
    store, clock, ledger, opened_stores, key, is_missing, caplog
):
    running = deploy(store, clock, ledger, 2)
    spoil(opened_stores[0], rows.META, key, is_missing)
    assert_exact(ledger, clock, worker(store, clock), running)
    assert f"the row {key!r} of 'meta'" in caplog.text


def test_without_both_of_them_the_deployment_is_refused(store, clock, ledger, opened_stores):
    deploy(store, clock, ledger, 2)
    opened_stores[0].transact(lambda each: rows.delete(each, rows.META, "head"))
    with pytest.raises(sc.StateError, match="its head is damaged or missing"):
        worker(store, clock).sync()


@either_way
@pytest.mark.parametrize("table", [rows.PAGES, rows.JOURNAL])
def test_a_running_worker_puts_back_what_a_new_one_finds_lost(
    store, clock, ledger, opened_stores, short_journal, table, is_missing
):
    running = deploy(store, clock, ledger)
    spoil(opened_stores[0], table, max(keys_of(opened_stores[0], table)), is_missing)
    new = worker(store, clock)
    new.sync()
    assert new.totals().counts.sum() < running.totals().counts.sum()
    sync_twice(running, new)
    assert totals_of(new) == totals_of(running) == ledger.totals(clock.time)


@either_way
@pytest.mark.parametrize("table", [rows.PAGES, rows.HISTORY, rows.SHARES])
def test_damage_to_one_test_stops_no_other(
    sqlite, clock, short_journal, table, is_missing, satcore
):
    def serve(tests, rounds):
        for _ in range(rounds):
            for id in ("hurt", "whole"):
                tests.open(id, ["a", "b"])
                for i in range(100):
                    tests.reward(tests.decide(id).ticket, i % 5 == 0)
            clock.time += WINDOW
            tests.sync()

    with experiments(sqlite, clock) as first, closing(store_at(sqlite, "default")) as opened:
        serve(first, 8)
        key = f"{first._core.segment('hurt').key:x}" + ":0" * (table == rows.PAGES)
    spoil(opened, table, key, is_missing)
    assert serving.read(sqlite).totals("whole").counts.sum() == 800
    assert satcore("report", sqlite, "--out", sqlite.removeprefix("sqlite:///") + ".html")[0] == 0
    serve(later := experiments(sqlite, clock), 4)
    assert later.totals("whole").counts.sum() == 1200
    assert later.totals("hurt").counts.sum() >= (400 if table == rows.PAGES else 1200)
    status, out, _ = satcore("check", sqlite)
    assert (status, "(of the test 'hurt'), and was taken out" in out) == (1, True)


@either_way
@pytest.mark.parametrize("arm", [0, 1])
def test_a_damaged_model_is_never_used_and_a_copy_restores_it(
    store, clock, opened_stores, arm, is_missing
):
    def join():
        return worker(store, clock, sc.LinUCB(["a", "b"], features=1, family="gaussian"), explore=1)

    def means(recommender):
        return [each.mean for each in recommender.learned_policy().predict([1]).values()]

    running = join()
    for number in np.random.default_rng(0).normal(size=200):
        running.reward(running.decide(context=[number]).ticket, 3 + number)
    clock.time += WINDOW
    running.sync()
    spoil(
        opened_stores[0],
        rows.MODELS,
        sorted(keys_of(opened_stores[0], rows.MODELS))[arm],
        is_missing,
    )
    (new := join()).sync()
    assert means(new)[0] != pytest.approx(means(running)[0])
    assert np.isfinite(means(new)).all()
    before = means(running)
    sync_twice(running, new)
    assert means(new) == pytest.approx(before)


def test_a_repeat_of_a_lost_reward_does_not_count_twice(store, clock, opened_stores):
    shower, late = worker(store, clock), worker(store, clock)
    ticket = shower.decide().ticket
    assert shower.reward(ticket) == late.reward(ticket) == "accepted"
    clock.time += WINDOW
    shower.sync()
    spoil(opened_stores[0], rows.EARLIEST, *keys_of(opened_stores[0], rows.EARLIEST), True)
    late.sync()
    assert late.totals().sums.sum() == 1


def test_a_lost_page_of_rewards_costs_no_other_decision_its_late_one(store, clock, opened_stores):
    recommender = worker(store, clock)
    unrewarded, rewarded = (recommender.decide().ticket for _ in range(2))
    recommender.reward(rewarded)
    recommender.sync()
    spoil(opened_stores[0], rows.EARLIEST, *keys_of(opened_stores[0], rows.EARLIEST))
    (late := worker(store, clock)).reward(unrewarded)
    clock.time += WINDOW
    sync_twice(recommender, late)
    assert late.totals().sums.sum() == 1


def test_a_fold_in_the_middle_of_a_check_is_no_damage(sqlite, clock, monkeypatch):
    recommender, arms = worker(sqlite, clock, sc.LinUCB(9, features=1)), list(range(3))

    def try_an_arm():
        recommender.decide(context=[1], among=[arms.pop()])
        clock.time += WINDOW
        recommender.sync()

    def fold_and_mend(*arguments, real=model_repair._mend):
        if arms:
            try_an_arm()
        return real(*arguments)

    try_an_arm()
    monkeypatch.setattr(model_repair, "_mend", fold_and_mend)
    with closing(store_at(sqlite, "default")) as opened:
        assert (_checking.inspect(opened, "default").unmended, arms) == ([], [])


def every_row(url):
    with closing(store_at(url, "default")) as opened:
        return opened.read(lambda reader: set(reader.scan()))


@shared_stores
def test_check_only_reads_and_repair_says_what_is_lost(
    store, clock, ledger, opened_stores, satcore, refusal, tmp_path
):
    running = deploy(store, clock, ledger)
    assert satcore("check", store)[::2] == (0, "")
    spoil(opened_stores[0], rows.OPEN, max(keys_of(opened_stores[0], rows.OPEN)), True)
    before, backup = every_row(store), f"sqlite:///{tmp_path}/backup.db"
    status, out, _ = satcore("check", store)
    assert (status, "of 'open' is missing: that loses up to 100 decisions." in out) == (1, True)
    assert "of 'open' is missing; satcore check" in refusal("copy", store, backup)
    assert "give --yes" in satcore("check", store, "--repair")[2]
    assert every_row(store) == before
    status, out, _ = satcore("check", store, "--repair", "--yes")
    assert (status, out.splitlines()[-1]) == (
        0,
        "Repaired. In all, that loses up to 100 decisions.",
    )
    assert satcore("check", store)[0] == satcore("copy", store, backup)[0] == 0
    clock.time += WINDOW
    running.sync()
    assert (running.totals().counts.sum(), running.status().open_decisions) == (900, 0)


@pytest.mark.parametrize(("answer", "status"), [("y", 0), ("", 1)])
def test_repair_asks_first(
    sqlite, clock, ledger, opened_stores, answer, status, satcore, monkeypatch
):
    deploy(sqlite, clock, ledger, 1)
    spoil(opened_stores[0], rows.META, "catalogue")
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda question: answer)
    satcore("check", sqlite, "--repair")
    assert satcore("check", sqlite)[0] == status


@pytest.mark.parametrize("steps", range(4))
def test_an_interrupted_repair_leaves_the_store_no_worse(
    sqlite, clock, ledger, opened_stores, steps, satcore
):
    deploy(sqlite, clock, ledger).close()
    opened, allowed = opened_stores[0], iter(range(steps))
    spoil(opened, rows.OPEN, max(keys_of(opened, rows.OPEN)))
    transact = opened.transact

    def interrupted(*arguments, **options):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return transact(*arguments, **options)

    opened.transact = interrupted
    with pytest.raises(KeyboardInterrupt):
        _checking.forget(
            opened, list(_checking.repair(opened, _checking.inspect(opened, "default")))
        )
    assert (
        "Repaired. In all, that loses up to 100 d"
        in satcore("check", sqlite, "--repair", "--yes")[1]
    )
    found = serving.read(sqlite)
    assert (found.totals().counts.sum(), found.status().open_decisions) == (900, 0)


@pytest.mark.parametrize("path", ["v1/store.sqlite", "v2/changed.sqlite"])
def test_the_stores_of_earlier_releases_are_sound(path, tmp_path, satcore):
    url = f"sqlite:///{shutil.copy(STORED / path, tmp_path)}"
    before = every_row(url)
    assert satcore("check", url, "--repair", "--yes")[1].endswith("is sound.\n")
    assert every_row(url) == before


@either_way
def test_a_store_of_format_version_2_is_repaired_too(is_missing, tmp_path, satcore):
    url = f"sqlite:///{shutil.copy(STORED / 'v2/changed.sqlite', tmp_path)}"
    with closing(store_at(url, "default")) as opened:
        spoil(opened, rows.JOURNAL, min(keys_of(opened, rows.JOURNAL)), is_missing)
    assert "an unknown number of decisions" in satcore("check", url, "--repair", "--yes")[1]
    assert satcore("check", url)[0] == satcore("status", url)[0] == 0
