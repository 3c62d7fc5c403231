"""A Recommender whose SatThompson has `lower_is_better`."""

import random
from collections import Counter

import numpy as np
import pytest

import satcore as sc
from reference import harms
from reference.bandits import DRAW
from satcore._core.serving.watching import watch_arms
from satcore._core.statistics import LastChange
from support import sale, totals_of_rewards
from support_serving import ARMS, WINDOW, worker

REWARDS = {
    "bernoulli": lambda rng, mean: float(rng.random() < mean),
    "gaussian": lambda rng, mean: rng.gauss(5 * mean - 0.6, 1),
    "revenue": lambda rng, mean: sale(rng, mean, 0.6),
}
every_family = pytest.mark.parametrize("family", REWARDS)


def started(clock, arms, threshold, family, totals, **options):
    """Give a Recommender and the reference rule, which both start from the totals."""
    policy = sc.SatThompson(arms, threshold, family=family, lower_is_better=True)
    recommender = worker(None, clock, policy, **options)
    recommender.warm_start(totals, key="start")
    recommender.sync()
    rule = harms.rule(arms, threshold, family=family, detect_changes=False)
    amounts = {"nonzero": totals.nonzero, "squares": totals.squares} if family == "revenue" else {}
    rule.update_totals(totals.arms, totals.counts, totals.sums, **amounts)
    return recommender, rule


def drawn(rule, arms, rng, draws=4000):
    counts = Counter(rule.draw(arms, rng) for _ in range(draws))
    return {arm: counts[arm] / draws for arm in arms}


@every_family
@pytest.mark.parametrize(
    "threshold", [0.13, sc.WithinBest(0.1), sc.AboveControl(0.05, "b")], ids=repr
)
def test_each_propensity_is_the_reference_rules(family, threshold, clock):
    rng, explore, kinds = random.Random(0), 0.1, set()
    for trial in range(8):
        means = {arm: rng.uniform(0.1, 0.25) for arm in ARMS}
        totals = totals_of_rewards(
            {arm: [REWARDS[family](rng, means[arm]) for _ in range(300)] for arm in ARMS}
        )
        options = {"explore": explore, "name": str(trial)}
        recommender, rule = started(clock, ARMS, threshold, family, totals, **options)
        for excluded in [[], ["b"], ["c", "d"]]:
            eligible = [arm for arm in ARMS if arm not in excluded]
            expected, error = rule.chances(eligible), 1e-9
            if expected == DRAW or (threshold == 0.13 and not rule.reaching(eligible, rule.m)):
                expected, error = drawn(rule, eligible, rng), 0.04
            kinds.add(error)
            for user in (None, None, None, "ann", "bob"):
                decision = recommender.decide(exclude=excluded, user=user)
                share = (1 - explore) * expected.get(decision.arm, 0) + explore / len(eligible)
                assert decision.propensity == pytest.approx(share, abs=error)
    assert len(kinds) == 2


@every_family
@pytest.mark.parametrize("size", [10, 100], ids=["table", "grid"])
def test_the_draw_among_rare_harms_is_the_references(family, size, clock):
    rng, arms = np.random.default_rng(0), range(size + 20)  # the last are untried
    events = rng.binomial(20_000, rng.uniform(0.001, 0.003, size))
    totals = sc.Totals(range(size), [20_000] * size, events, events, 2 * events)
    threshold = -1.0 if family == "gaussian" else 0.0
    recommender, rule = started(clock, arms, threshold, family, totals, explore=0)
    expected = drawn(rule, arms, random.Random(0), 10_000)
    decisions = [recommender.decide() for _ in range(2000)]
    assert np.mean([max(0, 1 - expected[d.arm] / d.propensity) for d in decisions]) < 0.04


@pytest.mark.parametrize("family", ["bernoulli", "gaussian"])
@pytest.mark.parametrize(("harms", "is_capped"), [(0, False), (95, True)])
def test_only_a_low_upper_bound_lifts_the_cap(family, harms, is_capped, clock):
    totals = sc.Totals(["a", "b"], [200, 200], [harms, harms + 5.5])
    threshold = 0.48 if is_capped else 0.4
    recommender, _ = started(clock, ["a", "b"], threshold, family, totals, explore=0)
    chosen = [recommender.decide().arm for _ in range(600)]
    assert set(chosen[:200]) == {"a"}
    assert ("b" in chosen) == is_capped


@pytest.mark.parametrize("family", ["bernoulli", "revenue"])
@pytest.mark.parametrize("threshold", [0.0015, sc.WithinBest(0.1)], ids=repr)
def test_it_finds_the_best_of_rare_harms(family, threshold, clock):
    rates, shares = dict(zip(ARMS, [0.004, 0.005, 0.001, 0.004], strict=True)), []
    for seed in range(4):
        policy = sc.SatThompson(
            ARMS, threshold, family=family, lower_is_better=True, detect_changes=False
        )
        recommender = worker(None, clock, policy, explore=0, seed=seed, name=str(seed))
        rng = random.Random(seed)
        for _ in range(40):
            decisions = [recommender.decide() for _ in range(2000)]
            for decision in decisions:
                if harm := REWARDS[family](rng, rates[decision.arm]):
                    recommender.reward(decision.ticket, harm)
            clock.time += WINDOW
            recommender.sync()
        shares.append(np.mean([decision.arm == "c" for decision in decisions]))
        assert recommender.status().leader == "c"
    assert np.mean(shares) > 0.75


@every_family
def test_the_served_detector_finds_what_a_bare_policy_does(family):
    rng, means = random.Random(0), [0.05, 0.7, 0.8]
    bare = sc.SatThompson(3, 0.3, family=family, lower_is_better=True, seed=0)
    places, added = [], []
    for step in range(9000):
        arm = bare.select()
        harm = REWARDS[family](rng, means[(arm + step // 3000) % 3])
        bare.update(arm, harm)
        places.append(arm)
        added.append([1, harm, harm > 0, harm**2])
    known, watched, ids = np.zeros((3, 4)), np.zeros((3, 10)), np.arange(3, dtype=np.uint32)
    news = np.array(places, np.intp), np.array(added)
    last, _ = watch_arms(known, watched, ids, *news, 0.3, family, 1.0, LastChange(), 0.0, True)
    status = bare.status()
    assert last.number == status.last_change.number >= 2
    assert known[:, 0] - watched[:, 0] == pytest.approx(status.counts)
