"""A contextual policy notices when its rewards change, and only then."""

import pickle

import numpy as np
import pytest
from scipy.special import expit

import satcore as sc
from support_contextual import ARMS, ITEMS, UNITS, WIDTH, means_of

TASTES = np.array([ITEMS[arm] for arm in ARMS])
with_and_without_items = pytest.mark.parametrize(
    "shape", [{}, {"items": ITEMS}], ids=["own", "items"]
)


def run(policy, steps, scores_of, seed=0, reward_of=None, units=(1, 0)):
    """Give the arms' places, and the share of the best choices' clicks in the second half."""
    rng = np.random.default_rng(seed)
    contexts = rng.normal(size=(steps, WIDTH))
    rates, places = expit(scores_of(contexts)), []
    clicks = rng.random(steps)[:, None] < rates
    rewards = clicks if reward_of is None else reward_of(clicks, rng)
    for context, row in zip(contexts * units[0] + units[1], rewards.tolist(), strict=True):
        places.append(place := ARMS.index(arm := policy.select(context)))
        policy.update(context, arm, row[place])
    late = np.arange(steps // 2, steps)
    return np.array(places), rates[late, np.array(places)[late]].sum() / rates[late].max(1).sum()


def by_taste(contexts):
    return contexts[:, :2] @ TASTES.T - 1.5


@with_and_without_items
def test_a_dead_arm_is_dropped(shape):
    policy = sc.ContextualSatThompson(ARMS, 0.2, features=WIDTH, seed=0, **shape)
    offsets = np.array([-2.0, -0.5, -2, -1.5, -2])
    assert (run(policy, 20_000, lambda x: 0.2 * by_taste(x) + offsets)[0] == 1).mean() > 0.7
    assert policy.last_change is None
    offsets[1] = -20
    places = run(policy, 2000, lambda x: 0.2 * by_taste(x) + offsets, 1)[0]
    assert (places[500:] == 1).mean() < 0.05
    change = policy.last_change
    assert change.arm == "b"
    assert change.after < change.before
    policy.remove_arm("a")
    assert policy.last_change == change
    policy.remove_arm("b")
    assert policy.last_change.arm is None


@with_and_without_items
def test_a_fall_of_the_whole_site_moves_all_arms_and_forgets_nothing(shape):
    policy = sc.ContextualSatThompson(ARMS, 0.3, features=WIDTH, seed=0, **shape)
    run(policy, 20_000, by_taste)
    before = policy.predict([0, 0, 0])
    assert run(policy, 1500, lambda x: by_taste(x) - 1, 1)[1] > 0.97
    assert policy.last_change.arm is None
    assert (means_of(policy, [0, 0, 0]) < 0.7 * np.array([p.mean for p in before.values()])).all()
    assert policy._snapshot()[1].common_numbers()[0] == 21_500


@with_and_without_items
def test_changed_tastes_are_relearned(shape):
    earned = {}
    for detects in (False, True):
        options = {"detect_changes": detects, "seed": 0, **shape}
        policy = sc.ContextualSatThompson(ARMS, 0.3, features=WIDTH, **options)
        run(policy, 20_000, by_taste)
        earned[detects] = run(policy, 4000, lambda x: by_taste(-x), 1)[1]
    assert earned[True] > 0.9 > 0.7 > earned[False]
    assert 20_000 < policy.last_change.at <= 24_000


REWARDS = {
    "clicks": ("bernoulli", None),
    "noise": ("gaussian", lambda clicks, rng: clicks + rng.normal(size=clicks.shape)),
    "wild noise": ("gaussian", lambda clicks, rng: clicks + rng.standard_t(2, clicks.shape)),
    "wild sales": ("revenue", lambda clicks, rng: clicks * rng.lognormal(3, 1.5, clicks.shape)),
}


@with_and_without_items
@pytest.mark.parametrize("kind", REWARDS)
def test_steady_rewards_raise_no_alarm(shape, kind):
    """One wild reward may still mislead the model so far that its arm is found to have fallen."""
    (family, reward_of), misled = REWARDS[kind], 0
    for seed in range(6):
        policy = sc.ContextualSatThompson(
            ARMS, 0.3, features=WIDTH, family=family, seed=seed, **shape
        )
        run(policy, 6000, lambda x: 0.5 * by_taste(x) - 0.5, seed, reward_of)
        model = policy._snapshot()[1]
        for number, arm, *_ in (each.last_change() for each in (model, model.amounts) if each):
            assert not number or arm >= 0
            misled += number
    assert misled <= ("wild" in kind)


@pytest.mark.parametrize(("arms", "width", "item"), [(1500, 0, 0), (200, 5, 0), (300, 8, 8)])
def test_features_that_tell_nothing_raise_no_alarm(arms, width, item):
    rng, rows = np.random.default_rng(0), 20_000
    items = dict(enumerate(rng.normal(size=(arms, item)))) if item else None
    policy = sc.ContextualThompson(arms, features=width, items=items)
    policy.update_many(
        rng.normal(size=(rows, width)), rng.integers(arms, size=rows), rng.random(rows) < 0.3
    )
    assert policy.last_change is None


@pytest.mark.parametrize("event", ["new tastes", "deep fall"])
def test_a_catalogue_with_rare_clicks_tells_new_tastes_from_a_fall(event):
    rng = np.random.default_rng(0)
    items, tastes = rng.normal(size=(300, 6)), rng.normal(size=(6, 6)) * 0.15
    policy = sc.ContextualSatThompson(300, 0.2, features=6, items=dict(enumerate(items)), seed=0)

    def earned(rows, tastes, level):
        contexts = rng.normal(size=(rows, 6))
        rates, total = expit(contexts @ tastes @ items.T + level), 0
        for context, own, luck in zip(contexts, rates, rng.random(rows), strict=True):
            policy.update(context, arm := policy.select(context), luck < own[arm])
            total += own[arm]
        return total / rates.max(axis=1).sum()

    earned(20_000, tastes, -3.5)
    if event == "new tastes":
        assert earned(10_000, rng.normal(size=(6, 6)) * 0.15, -3.5) > 0.7
    else:
        assert earned(10_000, tastes, -5.5) > 0.97


@pytest.mark.parametrize("units", UNITS, ids=str)
def test_a_change_of_scale_is_no_change_of_the_rewards(units):
    for seed in range(5):
        policy = sc.ContextualSatThompson(ARMS, 0.6, features=WIDTH, seed=seed)
        run(policy, 1000, by_taste, seed, units=units)
        assert policy.last_change is None


@pytest.mark.parametrize("family", ["gaussian", "revenue"])
def test_the_largest_rewards_leave_a_policy_that_can_be_saved(family):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        policy = sc.ContextualSatThompson(ARMS, 1.0, features=1, family=family, seed=seed)
        for step in range(1, 201):
            context = rng.random(1)
            policy.update(context, policy.select(context), rng.choice([0, 1, 1e100]))
            if step % 10 == 0:
                assert pickle.loads(pickle.dumps(policy)).select(context) == policy.select(context)
