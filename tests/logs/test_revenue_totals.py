"""What the readers and the advice do for the revenue family."""

import random

import pytest

from satcore import logs
from support import sale, totals_of_rewards


def figures(totals):
    columns = totals.counts, totals.sums, totals.nonzero, totals.squares
    return dict(zip(totals.arms, zip(*columns, strict=True), strict=True))


EXPECTED = {"a": (3, 30, 2, 500), "b": (2, 0, 0, 0)}


def test_every_layout_gives_the_sales_and_their_squares(saved):
    rows = saved("arm;revenue\na;10,00 €\nb;0\na;20,00 €\nb;0\na;0\n")
    wide = saved("a,b\n10,0\n20,0\n0,\n", "wide.csv")
    days = saved("arm,n,revenue,orders,sq\na,2,10,1,100\nb,2,0,0,0\na,1,20,1,400\n", "days.csv")
    names = {"arm": "arm", "reward": "revenue"}
    with pytest.warns(logs.LogWarning, match="blank"):
        by_column = logs.read_totals(wide, columns="*")
    for totals in (
        logs.read_totals(rows, **names),
        logs.read(rows, **names).totals(),
        by_column,
        logs.read_totals(days, count="n", nonzero="orders", squares="sq", **names),
    ):
        assert figures(totals) == EXPECTED
    assert logs.read_totals(days, count="n", **names).squares is None


def test_a_cap_limits_each_reward(saved):
    path = saved("arm,revenue\na,10\na,9000\na,0\n")
    with pytest.warns(logs.LogWarning, match="capped the reward at 20"):
        capped = logs.read_totals(path, arm="arm", reward="revenue", reward_cap=20)
    assert figures(capped) == {"a": EXPECTED["a"]}
    with pytest.raises((TypeError, ValueError), match="reward_cap"):
        logs.read_totals(path, arm="arm", reward="revenue", count="revenue", reward_cap=20)


def test_advice_on_revenue_is_the_same_in_any_unit():
    rng = random.Random(0)
    rewards = {arm: [sale(rng, 0.02 * arm) for _ in range(5000)] for arm in (1, 2, 4)}
    euros, others = (
        logs.advise_threshold(
            totals_of_rewards({arm: [unit * x for x in each] for arm, each in rewards.items()}),
            horizon=5000,
            runs=20,
            family="revenue",
        )
        for unit in (1, 100)
    )
    assert sum(rewards[2]) / 5000 < euros.threshold < sum(rewards[4]) / 5000
    assert others.threshold == pytest.approx(100 * euros.threshold)
    with pytest.raises(ValueError, match="revenue"):
        logs.advise_threshold(totals_of_rewards(rewards))
