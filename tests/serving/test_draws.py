"""Served draws on large and changing segments: close to the exact rule, with true propensities."""

import random
from collections import Counter, defaultdict

import numpy as np
import pytest
from scipy import special, stats

import satcore as sc
from reference.bandits import DRAW
from reference.revenue import RevenueSatThompson
from reference.serving import rule_chances
from satcore.serving import Totals
from support import assert_drawn_from, every_variant
from support_serving import WINDOW, worker


def exact_chances(policy, counts, sums, excluded=()):
    """By brute force on a fine grid, with SciPy's distribution functions."""
    first, second = policy._rule.options["prior"]
    eligible = np.setdiff1d(np.arange(len(counts)), excluded)
    pairs, which, copies = np.unique(
        np.column_stack([counts, sums])[eligible], axis=0, return_inverse=True, return_counts=True
    )
    n, s = pairs.T[:, :, None]
    if policy._rule.metric.family.is_rate:
        logits = np.concatenate([-np.geomspace(690, 9, 300), np.linspace(-9, 9, 4000)[1:-1]])
        logits = np.append(logits, np.geomspace(9, 36, 100))
        cdfs = special.betainc(first + s, second + n - s, special.expit(logits))
    else:
        precision = second**-2 + n
        means = (first * second**-2 + s) / precision
        cdfs = stats.norm.cdf(np.linspace(-1, 6, 4000), means, precision**-0.5)
    chances = np.zeros(len(counts))
    chances[eligible] = chances_of_winning(cdfs, copies)[which.ravel()]
    return chances / chances.sum()


def chances_of_winning(cdfs, copies):
    """Of one arm with each distribution function, where that many arms have it."""
    logs = np.log(np.maximum(np.append(cdfs, np.ones((len(cdfs), 1)), axis=1), 1e-300))
    rises = np.diff(logs)
    return rises / np.maximum(copies @ rises, 1e-300) @ np.diff(np.exp(copies @ logs))


def exact_revenue_chances(totals):
    """With the pool of those very totals, unrounded."""
    rule = RevenueSatThompson(list(totals.arms))
    rule.n, rule.sums, rule.sales, rule.squares = (
        dict(enumerate(each.tolist()))
        for each in (totals.counts, totals.sums, totals.nonzero, totals.squares)
    )
    rule.estimate_pool()
    posteriors, which, copies = np.unique(
        list(map(rule.posterior, totals.arms)), axis=0, return_inverse=True, return_counts=True
    )
    means, shapes = posteriors.T[:, :, None]
    shapes = shapes + 2 * np.maximum(shapes - 1, 0)
    cdfs = special.gammainc(shapes, np.geomspace(1, 300, 4000) * shapes / means)
    return chances_of_winning(cdfs, copies)[which.ravel()]


def distance(recommender, exact, excluded=None):
    """The total variation, from the propensities of draws, which another test shows to be true."""
    decisions = [recommender.decide(exclude=excluded) for _ in range(3000)]
    return np.mean([max(0, 1 - exact[each.arm] / each.propensity) for each in decisions])


def served(clock, policy, counts, sums, **options):
    recommender = worker(None, clock, policy, position_weights=None, **{"explore": 0, **options})
    recommender.warm_start(Totals(policy.arms, counts, sums), key="start")
    recommender.sync()
    return recommender


def instance(shape, tried, rng):
    rates = rng.uniform(0.003, 0.04, tried)
    counts = {
        "sparse": rng.integers(1, 4, tried),
        "even": np.full(tried, 1000),
        "uneven": np.round(10 ** rng.uniform(0, 4.5, tried)).astype(int),
        "leaders": np.full(tried, 1000),
    }[shape]
    if shape == "leaders":
        counts[:10], rates[:10] = 30_000, np.linspace(0.12, 0.07, 10)
    return counts, rng.binomial(counts, rates)


@pytest.mark.parametrize("prior", [(1, 1), (0.02, 0.98), (0.5, 0.5), (1, 99), (30, 1000)], ids=str)
@pytest.mark.parametrize("shape", ["sparse", "even", "uneven", "leaders"])
@pytest.mark.parametrize(("tried", "untried"), [(20, 0), (20, 20_000), (150, 0), (150, 300)])
def test_the_draw_is_close_to_exact_for_any_prior(prior, shape, tried, untried, clock):
    counts, sums = (
        np.pad(each, (0, untried)) for each in instance(shape, tried, np.random.default_rng(0))
    )
    policy = sc.Thompson(tried + untried, prior=prior)
    recommender = served(clock, policy, counts, sums)
    exact = exact_chances(policy, counts, sums)
    assert distance(recommender, exact) < 0.03
    leaders = np.argsort(-exact)[:10].tolist()
    assert distance(recommender, exact_chances(policy, counts, sums, leaders), leaders) < 0.03


def test_a_tried_arm_beside_new_ones_under_a_sparse_prior(clock):
    policy = sc.Thompson(4, prior=(0.02, 0.98))
    recommender = served(clock, policy, [10_000, 0, 0, 0], [200, 0, 0, 0])
    propensities = {each.arm: each.propensity for each in (recommender.decide() for _ in range(50))}
    assert propensities[0] == pytest.approx(0.79, abs=0.01)


@pytest.mark.parametrize("family", ["bernoulli", "gaussian"])
@pytest.mark.parametrize("half_life", [None, 1e5])
def test_the_draw_stays_close_while_it_learns(family, half_life, clock, ledger):
    rng, policy = np.random.default_rng(1), sc.Thompson(300, family=family)
    rates = rng.uniform(0, 0.5, 300)
    recommender = worker(None, clock, policy, explore=0, half_life=half_life)
    for step in range(1, 241):
        checks = step % 60 == 0
        decisions = [recommender.decide() for _ in range(1000 if checks else 3 + step // 4)]
        if checks:
            totals = ledger.totals(clock.time, half_life=half_life or np.inf)
            counts, sums = np.array([totals.get(arm, (0, 0)) for arm in range(300)]).T
            exact = exact_chances(policy, counts, sums)
            assert np.mean([max(0, 1 - exact[d.arm] / d.propensity) for d in decisions]) < 0.03
        for decision in decisions:
            value = rng.random() < rates[ledger.decided(decision).arm]
            recommender.reward(decision.ticket, value)
            ledger.rewarded(decision.ticket, clock.time, value)
        clock.time += WINDOW
        recommender.sync()


def test_the_draw_stays_close_while_leaders_fall_through_a_large_grid(clock):
    counts, sums = np.full(2000, 200), np.random.default_rng(0).binomial(200, 0.01, 2000)
    counts[:3], sums[:3] = 5000, (1200, 1190, 1180)
    policy, rebuilds = sc.Thompson(2000), 0
    recommender = served(clock, policy, counts, sums)
    for step in range(1, 61):
        counts[:3] += 100
        before = recommender._core.segment("")
        recommender.warm_start(Totals(range(3), [100] * 3, [0] * 3), key=str(step))
        recommender.sync()
        rebuilds += recommender._core.segment("") is not before
        for excluded in ([], [0], [0, 1, 2]) if step % 12 == 0 else ():
            exact = exact_chances(policy, counts, sums, excluded)
            assert distance(recommender, exact, excluded) < 0.03
    assert rebuilds <= 4


def test_the_draw_stays_close_while_the_pool_of_revenue_drifts(clock):
    """A rounded pool matters most where a well-known arm vies with many that have no sale."""
    counts, sales = np.full(2000, 4), np.zeros(2000)
    counts[0], sales[0] = 100_000, 90_000
    policy, updates = sc.Thompson(2000, family="revenue"), 0
    recommender = worker(None, clock, policy, explore=0)
    counts[1], sales[1] = 10_000_000, 100_000
    sizes = np.pad([35, 15], (0, 1998))
    start = Totals(policy.arms, counts, sizes * sales, sales, 2 * sizes**2 * sales)
    recommender.warm_start(start, key="start")
    recommender.sync()
    for step in range(12):
        before = recommender._core.segment("")
        recommender.warm_start(Totals([1], [10_000], [5000], [100], [300_000]), key=str(step))
        recommender.sync()
        updates += recommender._core.segment("") is before
        exact = exact_revenue_chances(recommender.totals())
        assert 0.1 < exact[0] < 0.9
        assert distance(recommender, exact) < 0.03
    assert 6 <= updates < 12


def test_more_excluded_leaders_than_the_grid_allows_for(clock):
    counts = np.full(200, 20_000)
    sums, policy, excluded = counts * np.linspace(0.5, 0.01, 200), sc.Thompson(200), list(range(60))
    recommender, exact = (
        served(clock, policy, counts, sums),
        exact_chances(policy, counts, sums, excluded),
    )
    for _ in range(2):  # first from a table, and after the sync from a deeper grid
        assert distance(recommender, exact, excluded) < 0.03
        recommender.sync()


@pytest.mark.parametrize(
    "limits", [{}, {"exclude": [0, 2, 99]}, {"among": range(1, 100, 2)}], ids=str
)
@pytest.mark.parametrize("tried", [30, 80])
def test_propensities_are_the_frequencies_with_untried_arms(tried, limits, clock):
    counts = np.pad(np.full(tried, 300), (0, 100 - tried))
    sums = np.pad([21, 20, 18, 17, *[6] * (tried - 4)], (0, 100 - tried))
    policy = sc.SatThompson(100, 0.9, prior=(1, 80))
    recommender = served(clock, policy, counts, sums, explore=0.1, trial=0.1)
    draws, stated = defaultdict(list), defaultdict(dict)
    for _ in range(30_000):
        first, second = recommender.slate(2, **limits)
        for earlier, each in (((), first), ((first.arm,), second)):
            assert stated[earlier].setdefault(each.arm, each.propensity) == each.propensity
            draws[earlier].append(each.arm)
    assert sum(stated[()].values()) == pytest.approx(1)
    for earlier, arms in draws.items():
        if len(arms) > 2000:
            assert_drawn_from(
                arms, {**stated[earlier], None: max(0, 1 - sum(stated[earlier].values()))}
            )


@every_variant
def test_each_pick_is_the_reference_rules_as_syncs_change_the_segment(variant, clock):
    rng, arms, threshold = random.Random(2), list(range(40)), 0.6
    recommender = worker(
        None, clock, variant.policy(arms, threshold), explore=0.2, position_weights=None
    )
    opened = []
    for _ in range(30):
        totals, status = recommender.totals(), recommender.status()
        rule = variant.reference(arms, threshold)
        rule.update_totals(arms, totals.counts.tolist(), totals.sums.tolist())
        if hasattr(rule, "n0"):
            rule.n0 = sum(rule.n[arm] if rule.uncertain(arm) else 1 for arm in arms)
        for _ in range(4):
            exclude = rng.sample(arms, rng.randint(0, 3))
            eligible = [arm for arm in arms if arm not in exclude]
            for decision in recommender.slate(3, exclude=exclude):
                is_open = Counter(arm for time, arm in opened if time > clock.time - WINDOW)
                capped = [
                    arm
                    for arm in arms
                    if is_open[arm] >= max(1, totals.counts[arm])
                    and not (variant.satisfices and status.lower[arm] >= threshold)
                ]
                chances = rule_chances(rule, eligible, capped)
                if chances != DRAW and not rule.rounding_may_decide:
                    expected = 0.8 * chances.get(decision.arm, 0) + 0.2 / len(eligible)
                    assert decision.propensity == pytest.approx(expected)
                recommender.reward(decision.ticket, rng.random() * decision.arm / 40)
                opened.append((clock.time, decision.arm))
                eligible.remove(decision.arm)
        clock.time += WINDOW / 2
        recommender.sync()


def test_decisions_made_during_a_sync_still_count_against_their_caps(clock, opened_stores):
    recommender = served(clock, sc.SimpleSat(2, 0.5), [4, 4], [4, 3])
    transact, picks = opened_stores[0].transact, [recommender.decide()]

    def decide_meanwhile(work, patience):
        picks.extend(recommender.decide() for _ in range(2))
        return transact(work)

    opened_stores[0].transact = decide_meanwhile
    recommender.sync()
    assert [each.arm for each in [*picks, recommender.decide(), recommender.decide()]] == [
        0
    ] * 4 + [1]
