import csv

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import satcore as sc
from satcore import logs
from support import data_file


def totals(counts, sums):
    return logs.Totals(tuple(range(len(counts))), np.array(counts, float), np.array(sums, float))


def test_with_certain_rates_it_agrees_with_the_evaluator():
    rates = np.array([0.1, 0.3, 0.5])
    certain = totals([1e9] * 3, 1e9 * rates)
    advice = logs.advise_threshold(certain, 3000, thresholds=[0.6, 0.2, 0.45], served=False)
    low, good, high = advice.candidates
    assert [each.chance for each in advice.candidates] == [1, 1, 0]
    assert advice.threshold == 0.45
    assert 0 < low.traffic < good.traffic < 1000
    assert np.isnan(high.traffic)
    results = sc.Evaluator(sc.BernoulliBandit(rates), 3000, 1000, seed=1).run(
        {"low": sc.SatThompson(3, 0.2), "thompson": sc.Thompson(3)}
    )
    low_regret, regret = (result.regret[:, -1].mean() for result in results.values())
    assert low.given_up == pytest.approx(low_regret - regret, abs=4 * low.given_up_error)
    assert advice.thompson_reward == pytest.approx(1500 - regret, rel=0.005)
    warm = logs.advise_threshold(certain, 3000, thresholds=[0.2], warm_start=True).candidates[0]
    assert (warm.traffic, warm.given_up) == (0, 0)


def test_a_lucky_arm_is_shrunk():
    sums = np.random.default_rng(0).binomial(200, 0.05, 100)
    advice = logs.advise_threshold(totals([200] * 100, sums), 100, thresholds=[sums.max() / 200])
    assert advice.rates.max() < 0.07 < sums.max() / 200
    assert advice.candidates[0].chance < 0.25
    assert "no candidate is likely" in str(advice)


def test_the_chances_are_calibrated_on_upworthy():
    rng, answers = np.random.default_rng(0), []
    for _, test in list(pd.read_csv(data_file("upworthy/tests.csv")).groupby("test_id"))[::8]:
        rates = test.clicks / test.impressions
        fresh = totals(test.impressions, rng.binomial(test.impressions, rates))
        if fresh.sums.any():
            for each in logs.advise_threshold(fresh, 1, runs=2, workers=1).candidates:
                answers.append((each.chance, rates.max() >= each.threshold))
    answers = pd.DataFrame(answers, columns=["stated", "reached"])
    groups = answers.groupby(pd.cut(answers.stated, [-1, 1 / 3, 2 / 3, 1])).mean()
    assert (groups.stated - groups.reached).abs().max() < 0.1


@pytest.mark.parametrize(
    ("counts", "sums"), [([1], [1]), ([5, 0], [0.5, 0]), ([1e9, 1e9], [1e9, 0]), ([1e7, 9], [1, 0])]
)
def test_extreme_counts(counts, sums):
    advice = logs.advise_threshold(totals(counts, sums), 50, runs=4)
    chances = [each.chance for each in advice.candidates]
    assert chances == sorted(chances, reverse=True)
    assert chances[0] > 0.8
    assert 0 < advice.threshold <= 1


def test_the_table_the_plot_and_the_file(tmp_path):
    counts = logs.Totals(("=1+1", "\x1b[red]$x$"), np.array([900.0, 850]), np.array([12.0, 31]))
    advice = logs.advise_threshold(counts, 2000, runs=20)
    assert advice.candidates == logs.advise_threshold(counts, 2000, runs=20, workers=1).candidates
    assert r"'\x1b[red]$x$' looks best: 31 of 850" in str(advice)
    figure = advice.plot()
    assert list(figure.axes[0].lines[0].get_ydata()) == [each.chance for each in advice.candidates]
    pyplot.close(figure)
    advice.to_csv(tmp_path / "advice.csv")
    rows = csv.DictReader((tmp_path / "advice.csv").read_text().splitlines())
    assert [float(r["threshold"]) for r in rows if r["recommended"] == "True"] == [advice.threshold]


@pytest.mark.parametrize(
    ("given", "message"),
    [(totals([5], [6]), r"in \[0, 1\], but the arm 0"), (totals([5], [0]), "no arm has earned")],
)
def test_refusals(given, message):
    with pytest.raises(ValueError, match=message):
        logs.advise_threshold(given)


def test_the_served_rule_does_not_try_every_arm_first():
    # Out of reach, the served rule is Thompson sampling itself, from the same stream.
    totals = logs.Totals(range(30), [1000] * 30, range(10, 40))
    plain, served = (
        logs.advise_threshold(totals, 25, thresholds=[1], runs=20, served=each).candidates[0]
        for each in (False, True)
    )
    assert abs(served.given_up) < abs(plain.given_up)
    default = logs.advise_threshold(totals, 25, thresholds=[1], runs=20).candidates[0]
    assert default.given_up == served.given_up


ADS = totals([4e4, 900, 4e4, 4e4], [560, 14, 400, 380])


def test_the_recommendation_does_not_follow_the_seed():
    found = [logs.advise_threshold(ADS, 5000, runs=20, seed=seed) for seed in range(10)]
    thresholds = [each.threshold for each in found]
    assert max(thresholds) <= 1.03 * min(thresholds)
    assert all(each.tied and each.threshold not in each.tied for each in found)
    assert "= Tied with it" in str(found[0])
    frame = found[0].to_frame()
    assert frame.threshold[frame.recommended].tolist() == thresholds[:1]
    assert tuple(frame.threshold[frame.tied]) == found[0].tied


def test_clear_evidence_moves_the_recommendation():
    """A threshold at the very rate of the best arm keeps the policy trying the 29 others."""
    certain = totals([1e9] * 30, [1e8] * 29 + [5e8])
    advice = logs.advise_threshold(certain, 1000, thresholds=[0.05, 0.35, 0.4999], runs=200)
    assert (advice.threshold, advice.tied) == (0.35, ())


@pytest.mark.parametrize(
    ("delay", "window", "advised", "seen"),
    [
        (30, None, 90, 1 - np.exp(-3)),
        (30, 60, 60, 1 - np.exp(-2)),
        ([10] * 90 + [70] * 6 + [9000] * 4, None, 71, 0.96),
    ],
)
def test_advice_allows_for_the_clicks_that_a_window_loses(delay, window, advised, seen):
    certain, traffic = totals([1e9] * 2, [1e8, 5e8]), sc.Traffic(10, delay)
    options = {"runs": 2, "window": window, "traffic": traffic}
    advice = logs.advise_threshold(certain, 2000, **options)
    assert (advice.window, advice.seen) == (advised, pytest.approx(seen))
    assert advice.threshold == pytest.approx(0.3 * seen, rel=0.001)
    assert f"sees {seen:.1%} of the clicks" in str(advice)
    near = logs.advise_threshold(certain, 2000, thresholds=[0.49 * seen, 0.51 * seen], **options)
    assert [each.chance for each in near.candidates] == [1, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 60}, "needs traffic"),
        ({"traffic": sc.Traffic(10)}, "advised from the clicks' delay"),
        ({"window": 5, "traffic": sc.Traffic(10, [6, 7])}, "no click comes within"),
    ],
)
def test_a_window_that_cannot_be_judged(options, message):
    with pytest.raises(ValueError, match=message):
        logs.advise_threshold(ADS, **options)
