"""With values, the mean served and its alarm are in the threshold's unit."""

import json

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

import satcore as sc
from satcore import logs, serving
from satcore.serving._attention import misses_threshold
from support_serving import WINDOW, worker

PRICES = {"cheap": 2.0, "dear": 50.0}
RATES = {"cheap": 0.3, "dear": 0.1}  # Shown in turn, they earn 2.8 a view.
each_family = pytest.mark.parametrize("family", ["bernoulli", "gaussian"])


def policy(threshold=2.0, unit=1, prices=PRICES, **options):
    values = {arm: unit * price for arm, price in prices.items()}
    return sc.ContextualSatThompson(
        list(prices), unit * threshold, features=1, values=values, seed=0, **options
    )


def show(served, clock, size, rates=RATES, segment=""):
    """Show those arms in turn."""
    rng, arms = np.random.default_rng(size), list(rates)
    for number in range(size):
        arm = arms[number % len(arms)]
        ticket = served.decide(segment, context=[0.0], among=[arm]).ticket
        served.reward(ticket, rng.random() < rates[arm])
    clock.time += 2 * WINDOW
    served.sync()
    return served.status(segment)


def is_low(status):
    return misses_threshold(status, lower_is_better=False)


def figures(status):
    means = status.served_mean, status.recent_mean
    return np.array([*means, *status.served_interval, *status.recent_interval])


@pytest.mark.parametrize("half_life", [None, 1000 * WINDOW])
def test_the_alarm_comes_everywhere_when_earnings_fall_though_clicks_rise(
    sqlite, clock, satcore, tmp_path, half_life
):
    served, registry = worker(sqlite, clock, policy(), half_life=half_life), CollectorRegistry()
    registry.register(serving.metrics(served))

    def require(attention, lately):
        status, labels = served.status(), {"deployment": "default"}
        assert status.recent_mean == pytest.approx(lately, rel=0.1)
        assert status.recent_interval[0] < lately < status.recent_interval[1]
        (found,) = json.loads(satcore("status", sqlite, "--json")[1])["segments"]
        assert (found["attention"] == "below threshold") == attention
        assert registry.get_sample_value("satcore_segments_below_threshold", labels) == attention
        for name in ("served_mean", "recent_mean"):
            scraped = registry.get_sample_value(f"satcore_segment_{name}", labels | {"segment": ""})
            assert (found[name], scraped) == pytest.approx((getattr(status, name),) * 2)
        satcore("report", sqlite, "--out", tmp_path / "it.html")
        page = (tmp_path / "it.html").read_text(encoding="utf-8")
        assert ("<mark>below threshold</mark>" in page) == attention
        assert f"<td>{status.served_mean:.3g}\n" in page

    assert show(served, clock, 10_000).served_mean == pytest.approx(2.8, rel=0.1)
    require(False, 2.8)
    show(served, clock, 11_000, {"cheap": 0.3})
    require(True, 0.6)


@each_family
def test_a_steady_shop_has_no_alarm_and_is_the_same_in_cents(clock, family):
    shops = [worker(None, clock, policy(2.7, n, family=family), name=f"s{n}") for n in (1, 100)]
    for size in (200, 800, 3000, 8000):
        euros, cents = (show(each, clock, size) for each in shops)
        assert (is_low(euros), is_low(cents)) == (False, False)
        assert euros.served_interval[0] < 2.8 < euros.served_interval[1]
        assert figures(cents) == pytest.approx(100 * figures(euros))
    euros, cents = (show(each, clock, 10_000, {"cheap": 0.3, "dear": 0.02}) for each in shops)
    assert (is_low(euros), is_low(cents)) == (True, True)
    assert figures(cents) == pytest.approx(100 * figures(euros))


def test_equal_values_only_scale_the_figures(clock):
    plain = sc.ContextualSatThompson(list(PRICES), 0.1, features=1, seed=0)
    clicks, earned = (
        show(worker(None, clock, each, name=name), clock, 2000)
        for name, each in {
            "clicks": plain,
            "money": policy(prices=dict.fromkeys(PRICES, 7)),
        }.items()
    )
    assert figures(earned) == pytest.approx(7 * figures(clicks))


def test_a_dear_arm_that_has_had_no_click_yet_raises_no_alarm(clock):
    served = worker(None, clock, policy(prices={"cheap": 1, "dear": 5000}))
    assert not is_low(show(served, clock, 1000, {"cheap": 0.3, "dear": 0}))


@pytest.mark.parametrize(
    "made",
    [
        policy(),
        sc.ContextualSatThompson(list(PRICES), 0.1, features=1, family="revenue", seed=0),
    ],
)
def test_the_alarm_comes_when_nothing_is_sold_any_more(clock, made):
    served = worker(None, clock, made)
    assert not is_low(show(served, clock, 2000))
    status = show(served, clock, 10_000, dict.fromkeys(PRICES, 0))
    assert (status.recent_mean, is_low(status)) == (0, True)


@pytest.mark.parametrize("detects", [False, True])
def test_new_values(clock, detects):
    served = worker(None, clock, policy(detect_changes=detects))
    before = show(served, clock, 6000)
    served.set_values({arm: 100 * price for arm, price in PRICES.items()})
    served.set_threshold(200.0)
    served.sync()
    assert served.status().served_mean == pytest.approx(100 * before.served_mean)
    assert not is_low(served.status())
    assert not is_low(show(served, clock, 500))
    served.set_values({"dear": 1000})
    served.sync()
    assert is_low(served.status())
    assert is_low(show(served, clock, 3000))


def test_a_small_change_of_values_keeps_the_recent_mean(clock):
    served = worker(None, clock, policy())
    before = show(served, clock, 2000)
    served.set_values({"dear": 45})
    served.sync()
    assert served.status().recent_mean == before.recent_mean > served.status().served_mean


def test_values_that_are_turned_on_do_not_read_clicks_as_money(sqlite, clock):
    plain = sc.ContextualSatThompson(list(PRICES), 0.1, features=1, seed=0)
    show(old := worker(sqlite, clock, plain), clock, 6000)
    new = worker(sqlite, clock, policy())
    new.sync()
    assert not is_low(new.status())
    assert not is_low(show(new, clock, 10))
    show(old, clock, 2000)
    new.sync()
    assert new.status().recent_mean == pytest.approx(2.8, rel=0.2)
    assert old.status().served_mean == pytest.approx(0.2, rel=0.1)
    assert not old.status().recent_count


def test_a_removed_arm_is_left_out(sqlite, clock, satcore):
    served = worker(sqlite, clock, policy())
    show(served, clock, 4000)
    for _ in range(3000):
        served.reward(served.decide(context=[0.0], among=["cheap"]).ticket, 1)
    served.remove_arms(["cheap"])
    served.sync()
    status = show(served, clock, 3000, {"dear": 0.1})
    assert (status.served_mean, status.recent_mean) == pytest.approx((5, 5), rel=0.15)
    served.set_arms(["new"], values={"new": 10})
    served.sync()
    assert "Only arms that are gone have closed decisions" in satcore("status", sqlite)[1]


@each_family
def test_a_warm_start_does_not_hide_a_fall(clock, family):
    served = worker(None, clock, policy(family=family, detect_changes=False))
    arms, rewards = np.arange(10_000, dtype=np.int32) % 2, (np.arange(10_000) % 10 < 2) * 1.0
    features = {"x0": np.zeros(10_000)}
    log = logs.Log(arms=tuple(PRICES), arm_indices=arms, rewards=rewards, features=features)
    served.warm_start(log, key="march")
    status = show(served, clock, 6000, dict.fromkeys(PRICES, 0.02))
    assert (status.served_mean, is_low(status)) == (pytest.approx(0.52, rel=0.25), True)


@pytest.mark.parametrize(("threshold", "expected"), [(2.6, False), (4.0, True)])
def test_slots_that_are_seen_less_are_asked_for_less(clock, threshold, expected):
    made = policy(threshold, prices={"a": 28, "b": 28})
    served, rng = worker(None, clock, made, position_weights=[1, 0.2]), np.random.default_rng(0)
    for _ in range(4000):
        for each in served.slate(2, context=[0.0]):
            served.reward(each.ticket, rng.random() < (0.1, 0.02)[each.position])
    clock.time += 2 * WINDOW
    served.sync()
    status = served.status()
    assert (status.served_mean, status.served_weight) == pytest.approx((1.68, 0.6), rel=0.1)
    assert is_low(status) == expected
