"""A contextual Recommender notices changes, and takes no missing clicks for one."""

import numpy as np
import pytest
from support_shop import CITIES, Shop, fail_next_commit

import satcore as sc
from satcore.serving import StoreError
from support_serving import WINDOW, in_memory, keys_of, sync_twice

ROME, OSLO = {"city": "rome"}, {"city": "oslo"}
ITEMS = {arm: {"kind": arm} for arm in "abc"}
both_shapes = pytest.mark.parametrize("items", [None, ITEMS], ids=["own", "shared"])


class Carousel(Shop):
    """The first worker shows, and the second gets the clicks, which it may sync too late."""

    def __init__(self, store, clock, items, is_late=False):
        policy = sc.ContextualSatThompson(list(ITEMS), 0.15, features=CITIES, items=items)
        super().__init__(store, clock, policy)
        self.rates, self.is_late = {"a": (0.3, 0.2), "b": (0.1, 0.12), "c": (0.02, 0.05)}, is_late
        self.first.reward = self.workers[1].reward

    def click(self, context, arm):
        return self.rng.random() < self.rates[arm][context is OSLO]

    def serve(self, rounds, size=250):
        """It gives the share of "a" in the last round."""
        for _ in range(rounds):
            decisions = self.show([ROME, OSLO] * (size // 2), self.click, on=self.first)
            if not self.is_late:
                self.sync()
            self.clock.time += WINDOW
            self.sync()
        return np.mean([each.arm == "a" for each in decisions])


@both_shapes
@in_memory
@pytest.mark.parametrize("is_late", [False, True])
def test_a_dead_item_is_dropped(store, clock, items, is_late):
    shop = Carousel(store, clock, items, is_late)
    assert shop.serve(20, 1000) > 0.9
    assert shop.first.status().last_change is None
    shop.rates["a"] = 0, 0
    assert shop.serve(6) < 0.2
    for each in shop.workers:
        change = each.status().last_change
        assert (change.arm, change.after < 0.1, change.before > 0.15) == ("a", True, True)
    shop.assert_agreed(ROME, OSLO)


@both_shapes
@in_memory
@pytest.mark.parametrize("size", [20, 100, 400])
def test_clicks_that_come_a_sync_late_are_no_change(store, clock, opened_stores, items, size):
    shop = Carousel(store, clock, items, is_late=True)
    shop.serve(80, size)
    assert shop.first.status().last_change is None
    clock.time += 2 * WINDOW
    shop.sync()
    clock.time += 2 * WINDOW
    shop.sync()
    assert keys_of(opened_stores[0], "learned") == []
    shop.assert_agreed(ROME, OSLO)


@both_shapes
@in_memory
@pytest.mark.parametrize("failing_round", [0, 1], ids=["suspected", "judged"])
def test_a_failed_sync_in_the_middle_of_a_change(store, clock, opened_stores, items, failing_round):
    shop = Carousel(store, clock, items)
    shop.serve(5, 1000)
    shop.rates["a"] = 0, 0
    shop.show([ROME] * 300, shop.click, on=shop.first)
    shop.sync()
    for step in range(2):
        clock.time += WINDOW
        if step == failing_round:
            fail_next_commit(opened_stores[0])
            with pytest.raises(StoreError):
                shop.first.sync()
        sync_twice(*shop.workers[::-1])
        assert (shop.first.status().last_change is not None) == step
    assert shop.means(ROME)["a"] < 0.1
    shop.assert_agreed(ROME, OSLO)


@both_shapes
@in_memory
def test_a_model_recovers_from_clicks_that_stayed_away_for_long(store, clock, items):
    shop = Carousel(store, clock, items)
    shop.serve(5, 1000)
    shop.show([ROME, OSLO] * 500, shop.click, on=shop.first)
    for _ in range(4):
        clock.time += WINDOW
        shop.first.sync()
    assert shop.first.status().last_change is not None
    assert shop.serve(8) > 0.8
    assert shop.means(ROME)["a"] == pytest.approx(0.3, abs=0.08)
    shop.assert_agreed(ROME, OSLO)


@in_memory
@pytest.mark.parametrize("family", ["bernoulli", "revenue"])
def test_a_cold_start_among_many_items_shows_no_change(store, clock, family):
    rng = np.random.default_rng(1)
    kinds, prices = rng.integers(12, size=500), np.exp(rng.normal(3.3, 0.7, 500))
    scores = rng.normal(-3.5, 0.7, (2, 12))[:, kinds] - 0.4 * np.log(prices / 27)
    items = {i: {"kind": f"k{kinds[i]}", "price": prices[i]} for i in range(500)}
    policy = sc.ContextualSatThompson(500, 0.9, features=CITIES, items=items, family=family)
    shop = Shop(store, clock, policy)

    def reward_of(context, arm):
        sells = rng.random() < 1 / (1 + np.exp(-scores[int(context is OSLO), arm]))
        return sells * (prices[arm] if family == "revenue" else 1)

    for _ in range(4):
        shop.show([ROME, OSLO] * 1000, reward_of)
        shop.close_windows()
    assert shop.first.status().last_change is None
