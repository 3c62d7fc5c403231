"""Rewards that come without their contexts leave a model about as if they had come in time."""

import numpy as np
import pytest
from scipy.special import expit, logit

from reference.model_scores import blank, scores_of, with_constant
from satcore._core.contextual import learning
from satcore.serving._accumulators.late_rewards import add_late_rewards, arms_moved_by

ROWS, CONTEXT = 60_000, 3
# The numbers of arms, of an item's features and of a pair's.
SIZES = {"own": (4, 0, 0), "pairs": (4, 0, 1), "items": (30, 2, 1), "rare items": (2000, 2, 0)}
every_size = pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)
every_family = pytest.mark.parametrize("logistic", [True, False], ids=["logistic", "linear"])


def corrected(sizes, logistic, rate, late, calls=1, *, exposure=1.0, awkward=False):
    """Give the corrected model's level and slope, as shares of one that had every reward.

    Without a rate, the rewards are normal about 0. Awkward inputs have a flag and a year.
    """
    rng, (size, item, pair) = np.random.default_rng(0), sizes
    items, arms = rng.normal(size=(size, item)), rng.integers(size, size=ROWS, dtype=np.int32)
    inputs = with_constant(rng.normal(size=(ROWS, CONTEXT + pair)))
    tastes = rng.normal(size=(size, CONTEXT)) * 0.4
    if item:
        tastes = with_constant(items) @ rng.normal(size=(1 + item, CONTEXT)) * 0.25
    if awkward:
        inputs[:, 1] = inputs[:, 1] > 1
    scores = (tastes[arms] * inputs[:, 1 : 1 + CONTEXT]).sum(axis=1)
    scores += 0.3 * inputs[:, 1 + CONTEXT :].sum(axis=1) + rng.normal(0, 0.3, size)[arms]
    if awkward:
        inputs[:, 2] = 2020 + 30 * inputs[:, 2]
    exposures, rewards = np.full(ROWS, exposure), scores + rng.normal(size=ROWS)
    if rate:
        rewards = (rng.random(ROWS) < exposure * expit(logit(rate) + scores)).astype(float)
    whole, model = (blank(items, CONTEXT, pair, logistic=logistic) for _ in range(2))
    learning.learn_rows(whole, arms, inputs, rewards, exposures)
    learning.learn_rows(model, arms, inputs, rewards * ~late, exposures)
    for part in np.array_split(np.flatnonzero(late & (rewards != 0)), calls):
        add_late_rewards(model, arms[part], rewards[part], exposures[part])
    assert model.arm_counts().tolist() == whole.arm_counts().tolist()
    found, expected = (scores_of(each, arms[:5000], inputs[:5000])[0] for each in (model, whole))
    level = (
        expit(found).mean() / expit(expected).mean() if logistic else found.sum() / expected.sum()
    )
    return level, np.polyfit(expected, found, 1)[0]


def at_random(share):
    return np.random.default_rng(1).random(ROWS) < share


@every_size
@every_family
@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5])
@pytest.mark.parametrize(("share", "calls"), [(0.03, 1), (0.5, 1), (0.5, 10)])
def test_the_level_and_the_slopes_are_put_right(sizes, logistic, rate, share, calls):
    level, slope = corrected(sizes, logistic, rate, at_random(share), calls)
    assert level == pytest.approx(1, abs=share / 10)
    unknown = 3 * np.sqrt(share / (ROWS * rate))  # what only the lost contexts could have told
    assert slope == pytest.approx(1, abs=share / 4 + unknown)


@every_size
@pytest.mark.parametrize("calls", [1, 10])
def test_clicks_that_all_stayed_away_for_a_while(sizes, calls):
    level, slope = corrected(sizes, True, 0.1, np.arange(ROWS) > ROWS / 2, calls)
    assert level == pytest.approx(1, abs=0.05)
    assert slope == pytest.approx(1, abs=0.15)


@every_size
@every_family
@pytest.mark.parametrize("options", [{"exposure": 0.4}, {"awkward": True}], ids=str)
def test_slots_flags_and_other_units(sizes, logistic, options):
    level, slope = corrected(sizes, logistic, 0.2, at_random(0.4), **options)
    assert level == pytest.approx(1, abs=0.05)
    assert slope == pytest.approx(1, abs=0.12)


@every_size
def test_amounts_whose_mean_is_0(sizes):
    assert corrected(sizes, False, None, at_random(0.5))[1] == pytest.approx(1, abs=0.12)


def without_clicks(sizes, logistic):
    """A model that has seen 1,000 misses for each of the first two arms, and no other arm."""
    rng, (size, item, pair) = np.random.default_rng(0), sizes
    model = blank(rng.normal(size=(size, item)), CONTEXT, pair, logistic=logistic)
    arms = np.arange(2000, dtype=np.int32) % 2
    inputs = with_constant(rng.normal(size=(2000, CONTEXT + pair)))
    learning.learn_rows(model, arms, inputs, np.zeros(2000), np.ones(2000))
    return model, inputs


@every_size
@every_family
def test_an_arm_whose_every_click_is_late(sizes, logistic):
    (model, inputs), arms = without_clicks(sizes, logistic), np.zeros(100, np.int32)
    other = model.block_numbers(1)
    add_late_rewards(model, arms, np.ones(100), np.ones(100))
    scores = scores_of(model, arms, inputs[:100])[0]
    assert 0.03 < (expit(scores) if logistic else scores).mean() < 0.2
    assert 1 in arms_moved_by(model, arms) or (model.block_numbers(1) == other).all()


@every_size
@every_family
def test_rewards_for_an_untried_arm_are_ignored_and_absurd_ones_leave_sound_numbers(
    sizes, logistic
):
    model = without_clicks(sizes, logistic)[0]
    before = model.common_numbers()
    for arms in np.int32([]), np.int32([2, 3]):
        add_late_rewards(model, arms, np.ones(len(arms)), np.ones(len(arms)))
    assert (model.common_numbers() == before).all()
    for change in (-1e4, 1e6):
        add_late_rewards(model, np.int32([0]), np.array([change]), np.ones(1))
        assert np.isfinite([*model.common_numbers(), *model.block_numbers(0)]).all()


@pytest.mark.parametrize(("arms", "change"), [([-1], 1), ([4], 1), ([0, 1], 1), ([0], np.nan)])
def test_bad_input_is_refused(arms, change):
    model = blank(np.zeros((4, 0)), 1)
    with pytest.raises(ValueError, match="late reward"):
        add_late_rewards(model, np.int32(arms), np.array([change], float), np.ones(1))
