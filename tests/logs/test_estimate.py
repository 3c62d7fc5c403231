import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import satcore as sc
from satcore import logs
from support import data_file

KNOWN = {
    "ipw": 0.003008626327256,
    "snipw": 0.003189423162277,
    "dm": 0.003619023905553,
    "dr": 0.002922732937648,
}


def simulate(rates, logging, rows, rng):
    arms = rng.choice(len(rates), rows, p=logging).astype(np.int32)
    return logs.Log(
        arms=tuple(range(len(rates))),
        arm_indices=arms,
        rewards=1.0 * (rng.random(rows) < np.asarray(rates)[arms]),
        propensities=np.asarray(logging)[arms],
    )


LOG = simulate([0.2, 0.6], [0.7, 0.3], 4000, np.random.default_rng(0))
EVEN = {0: 0.5, 1: 0.5}


@pytest.mark.parametrize("method", KNOWN)
def test_the_open_bandit_pipelines_answers(method):
    path = data_file("obd/men_bts.csv")
    log = logs.read(path, arm="item_id", reward="click", propensity="propensity_score")
    with warnings.catch_warnings(action="ignore", category=logs.LogWarning):
        found = logs.estimate(log, dict.fromkeys(log.arms, 1 / 34), method)
    assert found.value == pytest.approx(KNOWN[method], rel=1e-10)
    assert found.effective_size == pytest.approx(655.709849587, rel=1e-11)
    assert found.interval[0] < found.value < found.interval[1]


@pytest.mark.filterwarnings("ignore::satcore.logs.LogWarning")
@pytest.mark.parametrize("method", ["ipw", "snipw", "dr"])
@pytest.mark.parametrize(
    ("rate", "rows", "skew"),
    [(0.005, 1700, 1), (0.005, 20_000, 0.6), (0.05, 3000, 0.6), (0.5, 500, 0.8)],
)
def test_intervals_without_a_warning_cover(method, rate, rows, skew):
    rng, rates = np.random.default_rng(1), rate * np.linspace(0.5, 1.5, 8)
    logging = skew ** np.arange(8.0) / (skew ** np.arange(8.0)).sum()
    uniform, covered = dict.fromkeys(range(8), 1 / 8), []
    for _ in range(600):
        found = logs.estimate(simulate(rates, logging, rows, rng), uniform, method)
        if not found.warnings:
            covered.append(found.interval[0] <= rate <= found.interval[1])
    assert len(covered) > 100
    assert np.mean(covered) >= 0.93


def with_amounts(log, sigma, rng):
    """Each reward of 1 becomes a log-normal amount with a mean of 1."""
    return replace(log, rewards=log.rewards * rng.lognormal(-(sigma**2) / 2, sigma, len(log)))


@pytest.mark.filterwarnings("ignore::satcore.logs.LogWarning")
@pytest.mark.parametrize(
    ("method", "sigma", "rate", "rows", "logging", "sign", "widest"),
    [
        ("snipw", 2, 0.03, 5000, [0.5, 0.5], 1, 2),
        ("ipw", 2, 0.03, 1500, [0.5, 0.5], 1, 3),
        ("dr", 2, 0.2, 1000, [0.8, 0.2], 1, 2.5),
        ("snipw", 2, 1, 300, [0.5, 0.5], 1, 2),
        ("snipw", 2, 0.1, 1000, [0.5, 0.5], -1, 2.5),
        ("snipw", 0.5, 0.1, 2000, [0.5, 0.5], 1, 0.4),
    ],
)
def test_intervals_cover_revenue(method, sigma, rate, rows, logging, sign, widest):
    rng, intervals = np.random.default_rng(4), []
    for _ in range(500):
        log = with_amounts(simulate([rate, rate], logging, rows, rng), sigma, rng)
        found = logs.estimate(replace(log, rewards=sign * log.rewards), {0: 0.5, 1: 0.5}, method)
        if not found.warnings:
            intervals.append(found.interval)
    lower, upper = np.array(intervals).T
    assert len(intervals) > 400
    assert np.mean((lower <= sign * rate) & (sign * rate <= upper)) >= 0.93
    assert np.median(upper - lower) < widest * rate


@pytest.mark.parametrize("method", ["snipw", "dr"])
def test_an_interval_on_amounts_follows_their_units_and_origin(method):
    log, target = with_amounts(LOG, 1.5, np.random.default_rng(5)), {0: 0.5, 1: 0.5}
    plain = logs.estimate(log, target, method)
    moved = logs.estimate(replace(log, rewards=100 * log.rewards - 7), target, method)
    assert moved.interval == pytest.approx(tuple(100 * end - 7 for end in plain.interval))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, rows: rng.integers(1, 6, rows).astype(float),
        lambda rng, rows: rng.random(rows),
        lambda rng, rows: rng.normal(1000, 1, rows),
    ],
)
def test_light_tails_keep_about_the_normal_interval(draw):
    rewards = draw(np.random.default_rng(6), len(LOG))
    lower, upper = logs.estimate(replace(LOG, rewards=rewards), {1: 1}).interval
    assert 1 < (upper - lower) / (2 * 1.96 * stats.sem(rewards[LOG.arm_indices == 1])) < 1.2


@pytest.mark.parametrize(
    ("amounts", "message"),
    [
        (np.arange(1, 16), "about 15 rows with a reward"),
        ([-5, 10, 20, 30], "about 4 rows whose reward differs from the usual one"),
        ([*range(1, 100), 10_000], "one row that outweighs all the other amounts"),
    ],
)
def test_warnings_about_amounts(amounts, message):
    log = simulate([0], [1.0], 1000, np.random.default_rng(7))
    log.rewards[: len(amounts)] = amounts
    with pytest.warns(logs.LogWarning, match=message):
        assert logs.estimate(log, {0: 1}).value == pytest.approx(sum(amounts) / 1000)


def even_log(arms):
    return simulate(np.linspace(0.2, 0.8, arms), [1 / arms] * arms, 4000, np.random.default_rng(8))


@pytest.mark.parametrize("places", [2, 3, 4])
def test_an_even_split_may_be_rounded(places):
    for arms in range(2, 41):
        log = even_log(arms)
        for share in (round(1 / arms, places), np.float32(round(1 / arms, places))):
            found = logs.estimate(log, dict.fromkeys(log.arms, share))
            assert found.value == pytest.approx(log.rewards.mean(), rel=1e-12)


@pytest.mark.parametrize(
    "split", [[0.166] * 6, [0.67, 0.17, 0.17], [0.903, *[0.003] * 29], [1.0000001, 0]]
)
def test_any_split_may_be_rounded(split):
    log, exact = even_log(len(split)), np.array(split) / sum(split)
    found = logs.estimate(log, dict(enumerate(split)), "ipw")
    assert found.value == pytest.approx(np.mean(exact[log.arm_indices] * len(split) * log.rewards))


@pytest.mark.parametrize(
    ("split", "arms"),
    [
        ([0.5, 0.4], 2),
        ([0.5, 0.49], 2),
        ([0.3] * 3, 3),
        ([0.176] * 6, 6),
        ([0.167] * 5, 6),
        ([0.05] * 19, 20),
        ([0.025] * 39, 40),
        ([0.1, *[0.02] * 40], 41),
        ([0, 0], 2),
    ],
)
def test_a_mistaken_split_is_refused(split, arms):
    with pytest.raises(ValueError, match=f"add up to {sum(split):.6g}, not to 1"):
        logs.estimate(even_log(arms), dict(enumerate(split)))


def test_a_rows_probability_may_be_a_float32_step_above_one():
    exact = (LOG.arm_indices == 1).astype(np.float32)
    above = exact * np.nextafter(np.float32(1), np.float32(2))
    assert logs.estimate(LOG, above, "ipw") == logs.estimate(LOG, exact, "ipw")
    with pytest.raises(ValueError, match=r"must lie in \[0, 1\], not 1.001"):
        logs.estimate(LOG, exact * 1.001)


@pytest.mark.parametrize("method", KNOWN)
def test_with_equal_weights_the_interval_is_the_binomial_one(method):
    log = simulate([0.03], [1.0], 5000, np.random.default_rng(2))
    exact = stats.binomtest(int(log.rewards.sum()), len(log)).proportion_ci(0.9)
    found = logs.estimate(log, {0: 1}, method, confidence=0.9)
    assert found.interval == pytest.approx(tuple(exact), rel=0.005)


@pytest.mark.parametrize("method", KNOWN)
def test_rewards_in_other_units(method):
    plain = logs.estimate(LOG, {1: 1}, method)
    scaled = logs.estimate(replace(LOG, rewards=50 * LOG.rewards), {1: 1}, method)
    assert scaled.interval == pytest.approx(tuple(50 * end for end in plain.interval))
    shifted = replace(LOG, rewards=LOG.rewards - 3)
    weights = (LOG.arm_indices == 1) / LOG.propensities
    expected = (weights * shifted.rewards).mean() if method == "ipw" else plain.value - 3
    assert logs.estimate(shifted, {1: 1}, method).value == pytest.approx(expected)


def test_every_form_of_a_target():
    policy = sc.SatUCB(2, 0.5)
    policy.update_totals([0, 1], [10, 10], [1, 9])
    forms = [policy, {"": {1: 1}}, {"": policy}, LOG.arm_indices == 1]
    assert all(logs.estimate(LOG, form) == logs.estimate(LOG, {1: 1}) for form in forms)


@pytest.mark.parametrize("method", KNOWN)
def test_a_target_for_each_segment(method):
    rng = np.random.default_rng(3)
    a, b = (
        simulate(*each, 20_000, rng)
        for each in [([0.1, 0.5], [0.8, 0.2]), ([0.9, 0.2], [0.3, 0.7])]
    )
    joined = {
        name: np.append(getattr(a, name), getattr(b, name))
        for name in ("arm_indices", "rewards", "propensities")
    }
    log = replace(a, **joined, segments=("a", "b"), segment_indices=np.repeat([0, 1], 20_000))
    lower, upper = logs.estimate(log, {"a": {1: 1}, "b": {0: 1}}, method).interval
    assert 0.67 < lower < 0.7 < upper < 0.73
    with pytest.raises(ValueError, match="nothing for the log's segment 'b'"):
        logs.estimate(log, {"a": {1: 1}}, method)
    with pytest.raises(ValueError, match="never shows in that segment, such as 1 in 'a'"):
        logs.estimate(replace(log, segment_indices=log.arm_indices), {1: 1}, method)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": 0 * LOG.rewards}, "about 0 rows with a reward"),
        ({"propensities": np.append(LOG.propensities[:-1], 1e-3)}, "effective sample size"),
    ],
)
def test_warnings(change, message):
    with pytest.warns(logs.LogWarning) as caught:
        found = logs.estimate(replace(LOG, **change), {0: 0.5, 1: 0.5})
    assert [str(warning.message) for warning in caught] == list(found.warnings)
    assert message in " ".join(found.warnings)


@pytest.mark.parametrize(
    ("log", "target", "method", "message"),
    [
        (LOG, {1: 0.99, 2: 0.01}, "ipw", "plays 2, which the log never shows"),
        (LOG, {"1": 1}, "ipw", "see arm_type"),
        (LOG, {1: 0.9}, "ipw", "add up to 0.9"),
        (LOG, [0.5], "ipw", "1 rows, and the log 4,000"),
        (LOG, np.zeros(len(LOG)), "ipw", "none of the log's rows"),
        (LOG, LOG.propensities, "dr", "an array has only"),
        (replace(LOG, propensities=LOG.propensities / 2), {1: 1}, "snipw", "weights average 1.9"),
        (replace(LOG, propensities=LOG.propensities * 1.3), LOG.propensities, "ipw", "age 0.769"),
        (replace(LOG, propensities=np.full(4000, 0.5)), EVEN, "snipw", "shows 0 1.4.? times as"),
        (replace(LOG, restricted=np.arange(4000) < 5), EVEN, "dr", "5 of 4,000 rows were restr"),
        (replace(LOG, positions=np.arange(4000) % 2), EVEN, "ipw", "2,000 of 4,000 rows were re"),
        (LOG, {1: 1}, "magic", "method must be one of"),
        (replace(LOG, propensities=None), {1: 1}, "ipw", "no propensities"),
    ],
)
def test_refusals(log, target, method, message):
    with pytest.raises(ValueError, match=message):
        logs.estimate(log, target, method)


@pytest.mark.filterwarnings("ignore::satcore.logs.LogWarning")
@pytest.mark.parametrize("method", KNOWN)
@pytest.mark.parametrize(
    ("rate", "rows", "sigma"), [(0.05, 60, 0), (0.5, 60, 0), (0.005, 500, 2), (0.005, 2000, 2)]
)
def test_intervals_cover_on_thin_logs_too(method, rate, rows, sigma):
    rng, covered = np.random.default_rng(9), []
    for _ in range(300):
        log = simulate([rate / 2, rate * 1.5], [0.85, 0.15], rows, rng)
        if sigma:
            log = with_amounts(replace(log, rewards=30 * log.rewards), sigma, rng)
        lower, upper = logs.estimate(log, EVEN, method).interval
        covered.append(lower <= rate * (30 if sigma else 1) <= upper)
    assert np.mean(covered) >= 0.93


def test_the_direct_methods_interval_covers_where_its_model_is_wrong():
    """The arms are equal, but the second is shown mostly to those who click more."""
    rng = np.random.default_rng(10)
    parts = simulate([0.1] * 2, [0.9, 0.1], 9000, rng), simulate([0.5] * 2, [0.1, 0.9], 9000, rng)
    names = "arm_indices", "rewards", "propensities"
    log = replace(LOG, **{n: np.concatenate([getattr(each, n) for each in parts]) for n in names})
    direct, robust = (logs.estimate(log, {1: 1}, method) for method in ("dm", "dr"))
    assert direct.value == pytest.approx(0.46, abs=0.015)
    assert direct.interval == (robust.interval[0], direct.value)
    assert direct.interval[0] < 0.3


def test_an_interval_allows_for_rounded_propensities():
    log = simulate([0.5] * 34, [1 / 34] * 34, 200_000, np.random.default_rng(11))
    rounded = replace(log, propensities=log.propensities.round(2))
    found = logs.estimate(rounded, dict.fromkeys(log.arms, 1 / 34), "ipw")
    assert found.value < 0.495
    assert found.interval[0] < 0.5 < found.interval[1]


def test_restricted_rows_need_an_array_or_to_be_left_out():
    """Only members may be shown the second arm, and they click more on both."""
    rng = np.random.default_rng(12)
    member = rng.random(20_000) < 0.3
    log = logs.Log(
        arms=(0, 1),
        arm_indices=(member & (rng.random(20_000) < 0.5)).astype(np.int32),
        rewards=1.0 * (rng.random(20_000) < np.where(member, 0.1, 0.01)),
        propensities=np.where(member, 0.5, 1),
        restricted=~member,
    )
    with pytest.raises(ValueError, match=r"log.unrestricted\(\) or --unrestricted"):
        logs.estimate(log, {1: 1})
    lower, upper = logs.estimate(log, log.arm_indices == member).interval
    assert lower < 0.037 < upper < 0.05
    assert len(log.unrestricted()) == member.sum()
    lower, upper = logs.estimate(log.unrestricted(), {1: 1}).interval
    assert 0.08 < lower < 0.1 < upper
    with pytest.raises(ValueError, match="every row was restricted"):
        replace(log, restricted=np.ones(20_000, bool)).unrestricted()


def test_slots_restrict_nothing_where_every_arm_had_the_same_chance():
    log = replace(even_log(3), positions=np.arange(4000) % 3)
    assert logs.estimate(log, {1: 1}) == logs.estimate(even_log(3), {1: 1})


def test_a_frame_for_each_method():
    found = [logs.estimate(LOG, EVEN, method) for method in KNOWN]
    frame = pd.concat([each.to_frame() for each in found]).set_index("method")
    assert frame.index.tolist() == list(KNOWN)
    own = found[3]
    assert frame.loc["dr"].tolist() == [own.value, *own.interval, own.effective_size, "reward"]


def test_a_subclass_is_not_judged_by_a_rule_that_it_overrides():
    class Stubborn(sc.Thompson):
        def select(self):
            return 0

    class Declared(Stubborn):
        def probabilities(self):
            return {0: 1.0, 1: 0.0}

    class Contrary(sc.ContextualThompson):
        def select(self, context):
            return 0

    for target in Stubborn(2), Contrary(2, features=1):
        with pytest.raises(TypeError, match="has its own select"):
            logs.estimate(LOG, target)
    assert logs.estimate(LOG, Declared(2)).value == logs.estimate(LOG, {0: 1}).value
