"""Contextual Recommenders with values, revenue and relative thresholds."""

import math
from contextlib import closing

import numpy as np
import pytest
from support_shop import CITIES, Shop

import satcore as sc
from satcore import logs
from satcore.serving._ledger import rows
from satcore.serving._stores import store_at
from support import assert_drawn_from
from support_serving import WINDOW, in_memory, keys_of, spoil, worker

ARMS, ROME, OSLO = ["a", "b"], {"city": "rome"}, {"city": "oslo"}
ITEMS = {"a": {"kind": "toy"}, "b": {"kind": "tool"}}
both_shapes = pytest.mark.parametrize("items", [None, ITEMS], ids=["own", "shared"])


def valued(values, threshold=1.5):
    return sc.ContextualSatThompson(list(values), threshold, features=CITIES, values=values)


def values_of(recommender):
    return dict(recommender.learned_policy().values)


def clicks(shop):
    return lambda _, arm: shop.rng.random() < (0.5 if arm == "a" else 0.2)


@in_memory
def test_values_rank_the_arms_and_reach_every_worker(store, clock):
    shop = Shop(store, clock, valued({"a": 1, "b": 10}), explore=0)
    for arm in ARMS:
        shop.show([ROME] * 300, clicks(shop), among=[arm])
    shop.close_windows()
    for best, values in (("b", {}), ("a", {"a": 20})):
        shop.first.set_values(values)
        shop.sync()
        for each in shop.workers:
            assert (each.decide(context=ROME).arm, each.status().leader) == (best, best)
    shop.first.add_arms(["a", "c"], values={"a": 3, "c": 4})
    shop.sync()
    assert values_of(shop.workers[1]) == {"a": 20, "b": 10, "c": 4}
    shop.first.set_arms(["a", "c", "d"], values={"a": 3, "d": 0})
    shop.sync()
    assert values_of(shop.workers[1]) == {"a": 3, "c": 4, "d": 0}


@in_memory
def test_a_release_changes_only_the_values_that_it_states_anew(store, clock):
    shop = Shop(store, clock, valued({"a": 1, "b": 2}), 1)
    shop.first.set_values({"a": 5, "b": 6})
    shop.sync()
    for stated, expected in (((1, 2), (5, 6)), ((1, 3), (5, 3)), ((1, 2), (5, 3))):
        shop.start(valued(dict(zip(ARMS, stated, strict=True))))
        shop.sync()
        assert {tuple(values_of(each).values()) for each in shop.workers} == {expected}


@in_memory
def test_values_are_turned_on_for_a_running_deployment(store, clock, caplog):
    shop = Shop(store, clock, sc.ContextualSatThompson(ARMS, 0.3, features=CITIES), 1)
    shop.first.add_arms(["c"])
    shop.show([ROME] * 300, clicks(shop))
    shop.close_windows()
    chances, new = shop.means(ROME), shop.start(valued({"a": 2, "b": 10}))
    shop.sync()
    assert "1 arms of the catalogue have no value" in caplog.text
    assert values_of(new) == {"a": 2, "b": 10, "c": 6}
    assert shop.means(ROME) == pytest.approx(chances)
    assert (shop.first.status().leader, new.status().leader) == ("a", "b")
    shop.show([ROME] * 20, clicks(shop))
    shop.close_windows()
    assert new.totals().counts.sum() == new.learned_policy().counts.sum() == 320


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda r: r.set_values({"a": 2, "b": -1}), ValueError, "value of 'b'"),
        (lambda r: r.set_values({"b": math.nan}), ValueError, "value of 'b' is missing"),
        (lambda r: r.set_values({"b": math.inf}), ValueError, "value of 'b'"),
        (lambda r: r.set_values({"a": 2, "z": 1}), KeyError, "unknown arm 'z'"),
        (lambda r: r.set_values([1, 2]), TypeError, "must map"),
        (lambda r: r.add_arms(["z"]), ValueError, "'z' needs its value"),
        (lambda r: r.add_arms(["z"], values={"z": None}), ValueError, "'z' is missing"),
        (lambda r: r.set_arms(["a", "z"], values={"a": 1}), ValueError, "'z' needs its value"),
    ],
)
def test_a_bad_value_is_named_and_changes_nothing(clock, call, error, message):
    served = worker(None, clock, valued({"a": 1, "b": 2}))
    with pytest.raises(error, match=message):
        call(served)
    assert not served._syncer.has_work()


@pytest.mark.parametrize("family", ["bernoulli", "revenue"])
def test_propensities_are_true_with_values_and_revenue(clock, family):
    values = {"values": {"a": 1, "b": 2, "c": 3}} if family == "bernoulli" else {}
    policy = sc.ContextualSatThompson(["a", "b", "c"], 9, features=CITIES, family=family, **values)
    shop = Shop(None, clock, policy, 1, explore=0.1)
    shop.show([ROME] * 45, clicks(shop))
    shop.close_windows()
    decisions = [shop.first.decide(context=ROME) for _ in range(4000)]
    shares = {each.arm: each.propensity for each in decisions}
    assert sum(shares.values()) == pytest.approx(1)
    assert_drawn_from([each.arm for each in decisions], shares)


@in_memory
def test_a_control_cannot_be_removed(store, clock, caplog):
    policy = sc.ContextualSatThompson(
        [*ARMS, "c"], sc.AboveControl(0.1, control="b"), features=CITIES
    )
    shop = Shop(store, clock, policy, explore=0)
    for call in (lambda: shop.first.remove_arms(["b"]), lambda: shop.first.set_arms(["a"])):
        with pytest.raises(ValueError, match="'b' is the control"):
            call()
    shop.first.set_threshold(sc.AboveControl(0.1, control="c"), segment="x")
    shop.workers[1].remove_arms(["c"])
    for arm in "abc":
        shop.show([ROME] * 300, clicks(shop), among=[arm])
    shop.close_windows()
    assert "'c' stays, since it is now a control" in caplog.text
    decision = shop.first.decide(context=ROME)
    assert (decision.arm, decision.propensity) == ("a", 1)


def revenue(items=None, **options):
    options = {"features": CITIES, "items": items, "family": "revenue", **options}
    return sc.ContextualSatThompson(ARMS, 100, **options)


def sell(shop, size=300, **request):
    """Every fourth view of "a" sells for about 40, and every second one of "b" for about 10."""
    for arm, amounts in (("a", [0, 36, 0, 0, 0, 44, 0, 0]), ("b", [0, 9, 0, 11])):
        each = iter(amounts * size)
        shop.show([ROME] * size, lambda *_, each=each: next(each), among=[arm], **request)


WORTH = pytest.approx({"a": 10, "b": 5}, rel=0.12)


@both_shapes
@in_memory
@pytest.mark.parametrize("options", [{}, {"half_life": 2 * WINDOW}], ids=["whole", "decayed"])
@pytest.mark.parametrize("lateness", [0, 1, 3], ids=["timely", "late", "without contexts"])
def test_revenue_is_learned_however_late_it_is_synced(store, clock, items, options, lateness):
    """Sales that stay away for minutes after their windows look like a fall to the detector."""
    shop = Shop(store, clock, revenue(items, detect_changes=lateness < 3), **options)
    shop.workers[0].reward = shop.workers[1].reward
    for _ in range(3):
        sell(shop, on=shop.first)
        for _ in range(lateness):
            clock.time += WINDOW
            shop.first.sync()
        shop.close_windows()
    shop.assert_agreed(ROME, OSLO)
    assert shop.means(ROME) == WORTH


@in_memory
@pytest.mark.parametrize("lateness", [1, 3])
def test_a_decisions_events_add_up_to_one_sale(store, clock, lateness):
    shop = Shop(store, clock, revenue(), combine="sum")
    decisions = shop.show([ROME] * 400, lambda *_: 0, on=shop.first, among=["a"])
    for decision in decisions[::4]:
        shop.first.reward(decision.ticket, 10, event="book")
        shop.workers[1].reward(decision.ticket, 30, event="lamp")
        shop.sums["", "a"] += 40
    for _ in range(lateness):
        clock.time += WINDOW
        shop.first.sync()
    shop.close_windows()
    shop.assert_agreed(ROME)
    assert shop.means(ROME)["a"] == pytest.approx(10, rel=0.1)


@both_shapes
@in_memory
def test_a_warm_start_with_revenue(store, clock, items):
    shop, arms = Shop(store, clock, revenue(items)), np.arange(800, dtype=np.int32) // 400
    rewards = np.array([0, 36, 0, 0, 0, 44, 0, 0] * 50 + [0, 9, 0, 11] * 100, float)
    features = {"city": np.array(["rome"] * 800, object)}
    log = logs.Log(arms=tuple(ARMS), arm_indices=arms, rewards=rewards, features=features)
    for each in shop.workers:
        each.warm_start(log, key="march")
    shop.views.update({("", "a"): 400, ("", "b"): 400})
    shop.sums.update({("", "a"): 4000, ("", "b"): 2000})
    shop.sync()
    shop.assert_agreed(ROME)
    assert shop.means(ROME) == WORTH


@both_shapes
def test_revenue_rows_grow_and_are_copied_and_deleted(sqlite, clock, items, satcore, tmp_path):
    shop, target = Shop(sqlite, clock, revenue(items)), f"sqlite:///{tmp_path}/copy.db"
    for segment in ("", "gone"):
        sell(shop, segment=segment)
    shop.close_windows()
    shop.show([{"city": "lima"}] * 20, lambda *_: 0)
    shop.sync()
    assert satcore("copy", sqlite, target)[0] == 0
    copied = worker(target, clock, revenue(items))
    assert shop.means(ROME, "gone", copied) == pytest.approx(shop.means(ROME, "gone"))
    shop.first.delete_segment("gone")
    shop.first.remove_arms(["b"])
    shop.close_windows()
    with closing(store_at(sqlite, "default")) as opened:
        assert len(keys_of(opened, rows.MODELS)) == 4
    assert satcore("check", sqlite)[0] == 0
    shop.assert_agreed(ROME)


@pytest.mark.parametrize("is_missing", [False, True])
@pytest.mark.parametrize("is_checked", [False, True])
@pytest.mark.parametrize("row", [":0", ":1", "+:0", "+:1"])
def test_a_damaged_row_with_revenue_is_mended(sqlite, clock, satcore, row, is_missing, is_checked):
    shop = Shop(sqlite, clock, revenue(), 1)
    sell(shop, 100)
    shop.close_windows()
    with closing(store_at(sqlite, "default")) as opened:
        segment = min(keys_of(opened, rows.MODELS), key=len).partition(":")[0]
        spoil(opened, rows.MODELS, segment + row, is_missing)
    if is_checked:
        status, output, _ = satcore("check", sqlite)
        assert status == 1
        assert "of the segment ''" in output
        satcore("check", sqlite, "--repair", "--yes")
    shop.workers = []
    shop.start().sync()
    sell(shop, 200)
    shop.close_windows()
    satcore("check", sqlite, "--repair", "--yes")
    assert satcore("check", sqlite)[0] == 0
    assert shop.means(ROME, of=worker(sqlite, clock, revenue())) == pytest.approx(shop.means(ROME))
    assert shop.means(ROME) == WORTH


def test_a_relative_threshold_in_a_status_ignores_a_lucky_item(clock):
    policy = sc.ContextualSatThompson(2, sc.WithinBest(0.1), features=0, values={0: 10, 1: 10})
    served = sc.serving.Recommender(policy, window=60, clock=clock, seed=0)
    for arm, views, every in ((0, 1000, 2), (1, 1, 1)):
        for view in range(views):
            served.reward(served.decide(context=[], among=[arm]).ticket, view % every == 0)
    clock.time += 61
    served.sync()
    assert served.status().threshold == pytest.approx(4.5)
