import json
import random
from datetime import UTC, datetime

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
    assert log.restricted.tolist() == (log.positions > 0).tolist()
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
    with pytest.warns(logs.LogWarning, match="timezone"):
        joined([("a", 3601)])
    with pytest.warns(logs.LogWarning, match="only 0 of 1 rewards"):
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
