"""Verdicts from totals: the advice against sampling, the proof against its risk, and the words."""

import math
import pickle
import random

import numpy as np
import pytest
from scipy.stats import binomtest

import satcore as sc
from satcore.bandits._totals import statistics_of
from satcore.bandits._verdict.posterior import Posteriors
from support import sale, totals_of_rewards


def judged(counts, sums, arms=("original", "b", "c"), **options):
    return sc.verdict(sc.Totals(arms[: len(counts)], counts, sums), **options)


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize(
    ("counts", "sums"),
    [([4000] * 3, [40, 52, 47]), ([50, 900_000, 300], [1, 9000, 2]), ([20, 20, 20], [19, 20, 3])],
)
def test_the_advice_agrees_with_draws_from_the_posteriors(counts, sums, lower):
    found = judged(counts, sums, lower_is_better=lower)
    posteriors = Posteriors.of(statistics_of(sc.Totals(range(3), counts, sums), "bernoulli")[1])
    draws = np.random.default_rng(0).beta(posteriors.alpha, posteriors.beta, (400_000, 3))
    draws *= -1 if lower else 1
    own, best = draws[:, list(found.counts).index(found.leader)], draws.max(axis=1)
    chances = np.bincount(draws.argmax(axis=1), minlength=3) / len(draws)
    assert list(found.chance_best.values()) == pytest.approx(chances, abs=0.005)
    assert found.chance_within_slack == pytest.approx(
        np.mean(best - own <= 0.1 * abs(best)), abs=0.005
    )
    assert found.expected_loss == pytest.approx(np.mean(best - own), rel=0.03, abs=1e-7)
    assert found.chance_within_slack >= 0.95 or not found.done


def test_a_clear_winner():
    found = judged([40_000] * 3, [400, 520, 390])
    assert (found.leader, found.done, found.beats_control) == ("b", True, True)
    assert 0 < found.lift_interval[0] < found.lift == pytest.approx(0.3)
    assert found.lift < found.lift_interval[1] < 0.7
    assert str(found).startswith(
        '"b" is better than the control, "original", with 95% confidence: the lift is about +30%'
    )
    assert '"b" leads, with a rate of 1.30% over 40,000 views. You can stop' in str(found)


def test_equal_arms_are_done_without_a_proof():
    found = judged([400_000] * 2, [4000, 4010])
    assert (found.done, found.beats_control) == (True, False)
    assert str(found).startswith("No arm is proven better than the control")
    assert "That is not a win" in str(found)
    assert "You can stop" not in str(found)
    assert not judged([400_000] * 2, [4000, 4010], slack=0.001).done


def test_a_control_that_leads():
    found = judged([40_000] * 3, [400, 520, 390], control="b")
    assert (found.lift, found.lift_interval, found.beats_control) == (0, (0, 0), False)
    assert [each.outcome for each in found.comparisons.values()] == ["worse", "worse"]
    assert found.comparisons["c"].lift == pytest.approx(-0.25)
    assert '"c" is worse than the control, with 95% confidence: the lift is about -25%' in str(
        found
    )


def test_a_tiny_arm_hides_no_proven_one_and_ends_no_test():
    found = judged([400_000, 400_000, 3], [4000, 5600, 1])
    assert [each.outcome for each in found.comparisons.values()] == ["better", "unproven"]
    assert str(found).startswith('"b" is better than the control')
    assert not found.done
    assert not judged([21, 20], [0, 5]).done


def test_a_control_with_little_data_asks_more_certainty_of_a_challenger():
    unlucky = judged([200, 800], [4, 36])
    assert (unlucky.chance_within_slack > 0.95, unlucky.done) == (True, False)
    assert "Keep testing: there is too little data to tell." in str(unlucky)
    ample = judged([2000, 2000], [80, 93])
    assert (ample.chance_within_slack < unlucky.chance_within_slack, ample.done) == (True, True)
    clear = judged([130, 800], [3, 80])
    assert (clear.beats_control, clear.done) == (False, True)
    assert judged([200, 800], [4, 36], control="b").done


def test_the_prior_never_outweighs_an_arms_own_data():
    found = judged([1_000_000, 10_000, 100], [500, 500, 25])
    assert (found.leader, found.chance_best["c"] > 0.99) == ("c", True)
    assert found.intervals["c"] == pytest.approx(binomtest(25, 100).proportion_ci())


@pytest.mark.parametrize(
    ("arms", "control"),
    [
        (["z", "a"], "z"),
        (["new", "CTRL"], "CTRL"),
        (["original", "new", "Control"], "Control"),
        (["new", "Baseline"], "Baseline"),
    ],
)
def test_the_control_is_called_so_or_comes_first(arms, control):
    assert judged([9] * len(arms), [1] * len(arms), arms).control == control
    policy = sc.SatThompson(arms, sc.AboveControl())
    with pytest.raises(ValueError, match="control"):
        policy.remove_arm(control)


def test_a_saved_policy_keeps_the_control_that_it_implied():
    policy = sc.SatThompson(["old", "new"], sc.AboveControl())
    policy.add_arm("control")
    policy.update_totals(policy.arms, [10_000] * 3, [100, 200, 300])
    assert pickle.loads(pickle.dumps(policy)).threshold == policy.threshold == 0.01


def test_lower_is_better():
    found = judged([50_000] * 3, [250, 500, 120], lower_is_better=True)
    assert (found.leader, found.done, found.beats_control) == ("c", True, True)
    assert {arm: (c.outcome, round(c.lift, 2)) for arm, c in found.comparisons.items()} == {
        "b": ("worse", 1),
        "c": ("better", -0.52),
    }
    assert str(found).startswith('Lower is better. "c" is better than the control')


@pytest.mark.parametrize(("counts", "rate"), [([4000, 4000], 0.05), ([9000, 1000], 0.5)])
def test_a_fixed_horizon_agrees_with_a_z_test(counts, rate):
    for sums in np.random.default_rng(0).binomial(counts, [rate, 1.1 * rate], (60, 2)):
        pooled = sums.sum() / sum(counts)
        z = np.diff(sums / counts)[0] / math.sqrt(
            pooled * (1 - pooled) * sum(1 / n for n in counts)
        )
        fixed = judged(counts, sums, fixed_horizon=True).comparisons["b"]
        usual = judged(counts, sums).comparisons["b"]
        assert abs(z - 1.96) < 0.03 or (fixed.outcome == "better") == (z > 1.96)
        assert usual.interval[0] < fixed.interval[0] < fixed.interval[1] < usual.interval[1]


def test_a_split_that_does_not_fit_proves_nothing():
    planned = {"original": 90, "b": 10}
    assert judged([90_100, 9900], [900, 200]).split_fits is None
    fitting = judged([90_100, 9900], [900, 200], split=planned)
    assert (fitting.split_fits, fitting.beats_control) == (True, True)
    assert judged([50_100, 49_900], [900, 200], split="even").split_fits is True
    assert judged([51_000, 49_000], [900, 200], split="even").split_fits is False
    found = judged([91_000, 9000], [900, 200], split=planned)
    assert (found.split_fits, found.beats_control, found.done) == (False, False, False)
    assert found.comparisons["b"].outcome == "unproven"
    assert 'the split was 91.0% for "original" and 9.0% for "b"' in str(found)


def test_a_rare_rate_keeps_its_digits():
    assert "a rate of 0.0040% over" in str(judged([5_000_000] * 2, [100, 200]))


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


def test_amounts_are_never_taken_for_successes():
    totals = totals_of_rewards({"a": [20] * 30 + [0] * 970, "b": [20] * 42 + [0] * 958})
    found = sc.verdict(totals)
    assert (found.family, found.beats_control) == ("revenue", False)
    with pytest.raises(ValueError, match=r"outside \[0, 1\]"):
        sc.verdict(totals, family="bernoulli")


def test_refunds_count_against_their_arm():
    sums, sales, squares = [30_000, 15_000, -50], [1000, 1000, 1], [9e5, 1.35e6, 7300]
    found = sc.verdict(sc.Totals(["a", "b", "c"], [20_000, 20_000, 40], sums, sales, squares))
    assert (found.leader, found.comparisons["b"].outcome) == ("a", "worse")
    assert found.comparisons["b"].lift == pytest.approx(-0.5)
    assert found.intervals["c"][0] < found.means["c"] == -1.25 < found.intervals["c"][1]
    assert found.comparisons["c"].interval[0] < found.comparisons["c"].lift < -1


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
        (lambda: judged([9, 9], [1, 2], split={"b": 1}), ValueError, "must name each of the arms"),
        (lambda: judged([9, 9], [1, 2], split=[1, 1]), TypeError, "map each arm"),
        (lambda: judged([9, 9], [1, 2], lower_is_better="no"), TypeError, "True or False"),
        (lambda: sc.Totals({"a", "b"}, [9, 9], [1, 2]), TypeError, "a set has no order"),
        (lambda: sc.verdict(totals_of_rewards({1: [-5], 2: [2]})), ValueError, "less than 0"),
        (lambda: sc.verdict({"a": (9, 1)}), TypeError, "must be a Totals"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
