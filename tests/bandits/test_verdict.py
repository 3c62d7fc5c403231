"""Verdicts from totals: the advice against sampling, the proof against its risk, and the words."""

import math
import random

import numpy as np
import pytest

import satcore as sc
from satcore.bandits._totals import statistics_of
from satcore.bandits._verdict.posterior import Posteriors
from support import sale, totals_of_rewards


def judged(counts, sums, arms=("original", "b", "c"), **options):
    return sc.verdict(sc.Totals(arms[: len(counts)], counts, sums), **options)


@pytest.mark.parametrize(
    ("counts", "sums"),
    [([4000] * 3, [40, 52, 47]), ([50, 900_000, 300], [1, 9000, 2]), ([20, 20, 20], [19, 20, 3])],
)
def test_the_advice_agrees_with_draws_from_the_posteriors(counts, sums):
    found = judged(counts, sums)
    posteriors = Posteriors.of(statistics_of(sc.Totals(range(3), counts, sums), "bernoulli")[1])
    draws = np.random.default_rng(0).beta(posteriors.alpha, posteriors.beta, (400_000, 3))
    own, best = draws[:, list(found.counts).index(found.leader)], draws.max(axis=1)
    chances = np.bincount(draws.argmax(axis=1), minlength=3) / len(draws)
    assert list(found.chance_best.values()) == pytest.approx(chances, abs=0.005)
    assert found.chance_within_slack == pytest.approx(np.mean(own >= 0.9 * best), abs=0.005)
    assert found.expected_loss == pytest.approx(np.mean(best - own), rel=0.03)
    assert found.done == (found.chance_within_slack >= 0.95)


def test_a_clear_winner():
    found = judged([40_000] * 3, [400, 520, 390])
    assert (found.leader, found.done, found.beats_control) == ("b", True, True)
    assert 0 < found.lift_interval[0] < found.lift == pytest.approx(0.3)
    assert found.lift < found.lift_interval[1] < 0.7
    assert str(found).startswith('"b" leads, with a rate of 1.30% over 40,000 views. You can stop')
    assert 'It beats the control, "original", with 95% confidence: the lift is about +30%' in str(
        found
    )


def test_equal_arms_are_done_without_a_proof():
    found = judged([400_000] * 2, [4000, 4010])
    assert (found.done, found.beats_control) == (True, False)
    assert "not proven to beat" in str(found)
    assert not judged([400_000] * 2, [4000, 4010], slack=0.001).done


def test_a_control_that_leads():
    found = judged([40_000] * 3, [400, 520, 390], control="b")
    assert (found.lift, found.lift_interval, found.beats_control) == (0, (0, 0), False)
    assert "It is the control" in str(found)


@pytest.mark.parametrize(
    ("counts", "sums", "words"),
    [
        ([0, 0], [0, 0], "There is no verdict yet: it has no data."),
        ([900, 100], [0, 0], "There is no verdict yet: there has been no click in 1,000 views."),
        ([0, 100], [0, 9], "which has had no views"),
        ([1, 1], [0, 1], "too little data"),
    ],
)
def test_too_little_data_is_said(counts, sums, words):
    found = judged(counts, sums)
    assert words in str(found)
    assert not found.beats_control
    assert sum(found.chance_best.values()) == pytest.approx(1)
    if not any(sums):
        assert (found.leader, found.done, math.isnan(found.lift)) == (None, False, True)


def misses(rates, tests, looks, views):
    """The share of the tests whose interval ever misses its leader's true lift."""
    rng, missed = np.random.default_rng(0), 0
    for _ in range(tests):
        clicks = rng.binomial(views, rates, (looks, len(rates))).cumsum(axis=0)
        for look, sums in enumerate(clicks, 1):
            found = judged([look * views] * len(rates), sums, range(len(rates)), confidence=0.7)
            low, high = found.lift_interval
            if found.leader and not low <= rates[found.leader] / rates[0] - 1 <= high:
                missed += 1
                break
    return missed / tests


@pytest.mark.parametrize("rates", [[0.02, 0.02], [0.02, 0.03, 0.028]])
def test_the_interval_holds_however_often_it_is_read(rates):
    """The confidence is low, so that few tests tell a sound interval from one too wide."""
    assert 0.01 < misses(rates, 80, 12, 1500) < 0.3


def test_revenue_is_judged_alike_in_any_unit():
    rng = random.Random(0)
    rewards = {
        arm: [sale(rng, 0.02, size) for _ in range(40_000)] for arm, size in enumerate([30, 50])
    }
    euros, cents = (
        sc.verdict(
            totals_of_rewards({arm: [unit * x for x in each] for arm, each in rewards.items()}),
            family="revenue",
        )
        for unit in (1, 100)
    )
    assert (euros.leader, euros.done, euros.beats_control) == (1, True, True)
    assert euros.lift_interval[0] < 50 / 30 - 1 < euros.lift_interval[1]
    assert cents.lift_interval == pytest.approx(euros.lift_interval)
    assert cents.expected_loss == pytest.approx(100 * euros.expected_loss, rel=1e-4)


def test_one_huge_order_proves_nothing():
    rewards = {"a": [20] * 300 + [0] * 9700, "b": [20] * 299 + [1e6] + [0] * 9700}
    assert not sc.verdict(totals_of_rewards(rewards), family="revenue").beats_control


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: judged([9, 9], [1, 2], control="z"), ValueError, "'z' is not one of the arms"),
        (lambda: judged([9], [1]), ValueError, "at least two arms"),
        (lambda: judged([9, 9], [1, 2], slack=1), ValueError, "slack"),
        (lambda: judged([9, 9], [1, 2], confidence=95), ValueError, "confidence"),
        (lambda: judged([9, 9], [1, 20]), ValueError, "between 0 and its count"),
        (lambda: judged([9, 9], [1, 20], family="revenue"), ValueError, "nonzero"),
        (lambda: judged([9, 9], [1, 2], family="gaussian"), ValueError, "family='revenue'"),
        (lambda: sc.verdict({"a": (9, 1)}), TypeError, "must be a Totals"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_arms_stay_text_in_the_words_and_the_plot(tmp_path):
    arms = ["$\\frac{$", "\x1b[2Jred", "_hidden"]
    found = judged([900] * 3, [9, 90, 9], arms)
    assert "\x1b" not in str(found)
    figure = found.plot()
    figure.savefig(tmp_path / "verdict.png")
    labels = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert len(labels) == 3
    assert "_hidden" in labels
