import json
import random
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import satcore as sc
from satcore import logs
from satcore.serving import Recommender

WINDOW = 10


def write(path, rows):
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        getattr(pd.DataFrame(rows), f"to_{path.suffix[1:]}")(path, index=False)
    return path


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_log_gives_the_recommenders_own_totals(tmp_path, suffix):
    rng, now = random.Random(0), [1_700_000_000.123456]
    policy = sc.SatThompson(["007", "7", "é", "=1+1"], 0.3)
    recommender = Recommender(policy, window=WINDOW, explore=0.5, seed=0, clock=lambda: now[0])
    decisions, clicks = [], []
    for step in range(1500):
        now[0] += rng.choice([0, 0.5, 1])  # so that rewards tie, and fall on the window's end
        slate = recommender.slate(rng.choice([1, 2]), rng.choice(["", "sport"]))
        decisions += [decision.to_row() for decision in slate]
        ticket = rng.choice([*(row["ticket"] for row in decisions[-40:]), "forged"])
        clicks.append({"ticket": ticket, "time": now[0], "reward": rng.choice([0, 0.25, 1])})
        recommender.reward(ticket, clicks[-1]["reward"])
        if step % 100 == 0:
            recommender.sync()
    recommender.sync()
    recommender.close()

    log = logs.read(
        write(tmp_path / f"decisions.{suffix}", decisions + decisions[:3]),
        rewards=write(tmp_path / f"clicks.{suffix}", clicks),
        window=WINDOW,
    )
    for segment in ("", "sport"):
        own, read = (
            sorted(zip(totals.arms, totals.counts, totals.sums, strict=True))
            for totals in (recommender.totals(segment), log.totals(segment))
        )
        assert read == own
    assert log.open_rows == sum(recommender.status(s).open_decisions for s in ("", "sport")) > 0
    assert log.repeated_rows == 3
    assert log.unmatched_rewards == sum(click["ticket"] == "forged" for click in clicks)
    assert min(log.expired_rewards, log.repeated_rewards) > 0
    assert log.propensities.tolist() == [decisions[i]["propensity"] for i in log.source_rows]
    assert log.restricted.tolist() == [decisions[i]["restricted"] for i in log.source_rows]
    assert "open decisions" in repr(log)


DECISIONS = pd.DataFrame({"ticket": ["a", "b"], "time": [0, 5], "arm": ["x", "y"]})


def joined(clicks, decisions=DECISIONS, **options):
    clicks = pd.DataFrame(clicks, columns=["ticket", "time"])
    return logs.read(decisions, rewards=clicks, window=WINDOW, **options)


def test_now_closes_windows_and_a_bare_click_is_worth_one():
    assert joined([("b", 14)]).rewards.tolist() == [0]
    assert joined([("b", 14)], now=datetime.fromtimestamp(15, UTC)).rewards.tolist() == [0, 1]
    assert joined([], now=15).rewards.tolist() == [0, 0]


def test_what_a_join_refuses_or_doubts():
    with pytest.raises(ValueError, match=r"still open.*now option"):
        joined([("a", 1)])
    with pytest.raises(ValueError, match=r"decisions 1 and 2.*same ticket"):
        joined([], DECISIONS.assign(ticket="a"))
    with pytest.raises(ValueError, match="needs the Recommender's window"):
        logs.read(DECISIONS, rewards=DECISIONS)
    with pytest.raises(ValueError, match="timezone"):
        joined([("a", 3601)])
    with pytest.warns(logs.LogWarning, match="1 of 1 rewards lie outside"):
        joined([("a", 3601)], reward_timezone="UTC")
    with pytest.raises(ValueError, match="only 0 of 1 rewards"):
        joined([("c", 20)])


def test_a_reward_that_is_logged_only_where_it_is_not_one(tmp_path):
    clicks = [{"ticket": "a", "time": 1}] * 20_000 + [{"ticket": "b", "time": 6, "reward": 0.5}]
    log = logs.read(DECISIONS, rewards=write(tmp_path / "c.jsonl", clicks), window=WINDOW, now=20)
    assert log.rewards.tolist() == [1, 0.5]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_summed_rewards_give_the_recommenders_own_totals(tmp_path, suffix):
    rng, now = random.Random(0), [1_700_000_000.0]
    policy = sc.Thompson(["a", "b"], family="revenue")
    shop = Recommender(policy, window=WINDOW, combine="sum", seed=0, clock=lambda: now[0])
    decisions, sales = [], []
    for _ in range(600):
        now[0] += rng.choice([0.5, 1])
        decisions.append(shop.decide().to_row())
        ticket, order = rng.choice(decisions[-20:])["ticket"], rng.choice(["007", "7", "é"])
        sales.append({"ticket": ticket, "time": now[0], "reward": rng.randint(0, 80) / 4})
        sales[-1]["order"] = order
        shop.reward(ticket, sales[-1]["reward"], event=order)
    shop.close()

    log = logs.read(
        write(tmp_path / f"decisions.{suffix}", decisions),
        rewards=write(tmp_path / f"sales.{suffix}", sales),
        window=WINDOW,
        combine="sum",
        event="order",
    )
    for name in ("counts", "sums", "nonzero", "squares"):
        assert getattr(log.totals(), name).tolist() == getattr(shop.totals(), name).tolist()
    assert log.rewards.max() > 20
    assert log.repeated_rewards > 0


def test_a_sum_needs_an_event_for_every_reward():
    sales = pd.DataFrame({"ticket": ["a", "a"], "time": [1, 2], "order": ["x", None]})
    options = {"rewards": sales, "window": WINDOW, "now": 99}
    with pytest.raises(ValueError, match="event"):
        logs.read(DECISIONS, combine="sum", **options)
    with pytest.raises(ValueError, match=r"reward 2.*no event"):
        logs.read(DECISIONS, combine="sum", event="order", **options)


def test_by_default_a_second_order_adds_up_or_is_refused():
    sales = {
        "ticket": ["a"] * 3,
        "time": [1, 2, 3],
        "reward": [5, 95, 7],
        "order": ["x", "y", None],
    }
    options = {"rewards": pd.DataFrame(sales), "window": WINDOW, "now": 99}
    with pytest.raises(ValueError, match=r"reward 2.*another amount.*in event"):
        logs.read(DECISIONS, **options)
    assert logs.read(DECISIONS, event="order", **options).rewards.sum() == 107
    assert logs.read(DECISIONS, combine="first", **options).rewards.sum() == 5


START, DAY = 1_800_000_000, 86_400


def week(rows=20_000, delay=20, seed=0):
    """Give a week of decisions, and the clicks on 5% of them."""
    rng = np.random.default_rng(seed)
    times = START + np.sort(rng.uniform(0, 7 * DAY, rows))
    views = pd.DataFrame({"ticket": [f"t{i}" for i in range(rows)], "time": times, "arm": "a"})
    clicks = views.loc[rng.random(rows) < 0.05, ["ticket", "time"]]
    return views, clicks.assign(time=clicks.time + rng.exponential(delay, len(clicks)))


def rate(views, clicks, window=1800, **options):
    return logs.read(views, rewards=clicks, window=window, **options).rewards.mean()


@pytest.mark.parametrize(
    ("days", "message", "options"),
    [
        ((4, 9), "end at 2027-01-19 .* now option", {"now": START + 4 * DAY}),
        ((0, 2), "start at 2027-01-17 .* since option", {"since": START + 2 * DAY}),
        ((2, 4), "no reward from 2027-01-17", {"since": START + 4 * DAY, "now": START + 7 * DAY}),
    ],
)
def test_clicks_that_miss_some_days(days, message, options):
    views, clicks = week()
    clicks = clicks[~((clicks.time - START) / DAY).between(*days)]
    with pytest.raises(ValueError, match=message):
        rate(views, clicks)
    log = logs.read(views, rewards=clicks, window=1800, **options)
    assert log.rewards.mean() == pytest.approx(0.05, abs=0.005)
    assert log.early_rows == (views.time < options.get("since", 0)).sum()
    assert len(log) + log.early_rows + log.open_rows == len(views)


def test_a_stated_end_is_trusted():
    views, clicks = week()
    early = clicks[clicks.time < START + 3.5 * DAY]
    assert rate(views, early, now=START + 8 * DAY) == pytest.approx(0.025, abs=0.003)
    with pytest.raises(ValueError, match=r"every decision comes before.*since"):
        rate(views, clicks, since=START + 8 * DAY)


@pytest.mark.parametrize(
    ("zone", "message"),
    [
        ("Europe/Vienna", "bunch 1 h after"),
        ("Asia/Kolkata", "bunch 5.5 h after"),
        ("America/New_York", "before their decision, by up to 5.0 h"),
    ],
)
def test_clicks_in_another_zone(zone, message):
    views, clicks = week()
    times = pd.to_datetime(clicks.time, unit="s", utc=True).dt.tz_convert(zone)
    local = clicks.assign(time=times.dt.strftime("%Y-%m-%d %H:%M:%S"))
    with pytest.raises(ValueError, match=f"{message}.*reward_timezone"):
        rate(views, local)
    assert rate(views, local, reward_timezone=zone) == rate(views, clicks)
    with pytest.raises(ValueError, match="reward_timezone"):
        rate(views, local, reward_timezone="UTC")
    with pytest.raises(ValueError, match="'Mars/Olympus' is unknown"):
        rate(views, local, reward_timezone="Mars/Olympus")


@pytest.mark.parametrize("share", [0, 0.2])
def test_clicks_with_other_tickets(share):
    views, clicks = week()
    keeps = np.random.default_rng(0).random(len(clicks)) < share
    with pytest.raises(ValueError, match=r"have a decision's ticket.*ticket option"):
        rate(views, clicks.assign(ticket=clicks.ticket.where(keeps, clicks.ticket.str.upper())))


def test_clicks_may_cover_more_days_than_the_decisions():
    views, clicks = week()
    day = views[((views.time - START) / DAY).between(3, 4)]
    assert rate(day, clicks) == day.ticket.isin(clicks.ticket).mean()


@pytest.mark.parametrize(("rows", "delay"), [(40, 20), (400, 20), (5000, DAY / 4)])
def test_a_complete_log_is_joined(rows, delay):
    for seed in range(5):
        views, clicks = week(rows, delay, seed)
        expected = views.ticket.isin(clicks.ticket)
        log = logs.read(views, rewards=clicks, window=12 * delay)
        assert log.rewards.tolist() == expected[log.source_rows].tolist()
