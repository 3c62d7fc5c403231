"""Which arm is drawn, and that its propensity is true."""

import random
from collections import Counter, defaultdict

import numpy as np
import pytest

import satcore as sc
from reference.bandits import DRAW
from reference.serving import rule_chances
from satcore.serving import NoEligibleArm, Totals
from support import assert_drawn_from, every_variant
from support_serving import ARMS, WINDOW, worker


def warmed(clock, policy, counts, sums, **options):
    # Without position weights, a slate is in the order in which it was drawn.
    recommender = worker(None, clock, policy, position_weights=None, **options)
    recommender.warm_start(Totals(policy.arms, counts, sums), key="start")
    recommender.sync()
    return recommender


@every_variant
@pytest.mark.parametrize("threshold", [0.5, 0.97])
def test_each_propensity_is_the_reference_rules(variant, threshold, clock):
    rng, arms, explore, trial = random.Random(1), list(range(7)), 0.1, 0.2
    counts, sums = [0, 0, 3, 7, 12, 20, 30], [0, 0, 2.1, 4.2, 3.3, 11.7, 9]
    policy, rule = variant.policy(arms, threshold), variant.reference(arms, threshold)
    recommender = warmed(clock, policy, counts, sums, explore=explore, trial=trial)
    for each in (policy, rule):
        each.update_totals(arms, counts, sums)
    draws = sc.Thompson(arms, **{k: v for k, v in variant.options.items() if k in THOMPSON_OPTIONS})
    draws.update_totals(arms, counts, sums)
    proven = recommender.status().lower >= threshold if variant.satisfices else [False] * 7
    opened = Counter()
    for _ in range(60):
        among, exclude = (
            rng.choice([None, rng.sample(arms, 5)]),
            rng.sample(arms, rng.randint(0, 2)),
        )
        eligible = [arm for arm in among or arms if arm not in exclude]
        for decision in recommender.slate(2, among=among, exclude=exclude):
            capped = [arm for arm in arms if opened[arm] >= max(1, counts[arm]) and not proven[arm]]
            chances, error = rule_chances(rule, eligible, capped), 1e-9
            if chances == DRAW:
                chances, error = draws.probabilities(among=eligible), 0.03
            untried = [arm for arm in eligible if counts[arm] < 1]
            expected = (1 - explore - trial * bool(untried)) * chances.get(decision.arm, 0)
            expected += explore / len(eligible)
            expected += trial / len(untried) if decision.arm in untried else 0
            assert decision.propensity == pytest.approx(expected, abs=error)
            assert decision.restricted == (len(eligible) < 7)
            opened[decision.arm] += 1
            eligible.remove(decision.arm)


THOMPSON_OPTIONS = ("family", "prior", "scale")


@pytest.mark.parametrize(
    "policy",
    [sc.Thompson(6), sc.SatThompson(6, 0.3), sc.SatThompson(6, 0.9), sc.PotentialSat(6, 0.31)],
    ids=repr,
)
@pytest.mark.parametrize("limits", [{}, {"among": [1, 2, 4, 5, 99]}, {"exclude": [0]}], ids=str)
def test_propensities_are_the_observed_frequencies_in_every_slot(policy, limits, clock):
    counts = np.full(6, 1e5)  # so that no cap is reached
    sums = counts * np.array([0.3008, 0.3, 0.3008, 0.299, 0.2985, 0.2])
    recommender = warmed(clock, policy, counts, sums, explore=0.15)
    draws, stated = defaultdict(list), defaultdict(dict)
    for _ in range(12_000):
        earlier = ()
        for position, decision in enumerate(recommender.slate(3, **limits)):
            assert decision.position == position
            assert (
                stated[earlier].setdefault(decision.arm, decision.propensity) == decision.propensity
            )
            draws[earlier].append(decision.arm)
            earlier += (decision.arm,)
    for earlier, arms in draws.items():
        assert_drawn_from(arms, stated[earlier])
        if len(arms) > 1000:
            assert sum(stated[earlier].values()) == pytest.approx(1)


def test_inverse_propensities_count_the_arms_while_caps_come_and_go(clock):
    recommender = worker(None, clock, sc.SatUCB(5, 0.5), explore=0.3, trial=0.2)
    rng, weights = random.Random(0), Counter()
    for step in range(20_000):
        decision = recommender.decide()
        weights[decision.arm] += 1 / decision.propensity
        recommender.reward(decision.ticket, rng.random() < decision.arm / 7)
        if step % 2000 == 1999:
            clock.time += WINDOW
            recommender.set_arms(range(5))
            recommender.sync()
    assert [weights[arm] / 20_000 for arm in range(5)] == pytest.approx([1] * 5, abs=0.1)


@pytest.mark.parametrize("arms", [20, 2000])
@pytest.mark.parametrize("count", [0, 30, 5000])
def test_the_table_of_a_thompson_draw_is_close_to_the_exact_chances(arms, count, clock):
    rng, policy = np.random.default_rng(0), sc.Thompson(arms)
    counts = rng.poisson(count, arms)
    sums = rng.binomial(counts, rng.uniform(0.003, 0.04, arms))
    recommender = warmed(clock, policy, counts, sums, explore=0)
    policy.update_totals(range(arms), counts, sums)
    exact = policy.probabilities()
    decisions = [recommender.decide() for _ in range(2000)]
    distance = np.mean([max(0, 1 - exact[each.arm] / each.propensity) for each in decisions])
    assert distance < 0.03  # in total variation


def test_a_lucky_arm_is_capped_until_it_is_proven(clock):
    def picks_of_the_lucky_arm(count):
        policy = sc.SatThompson(ARMS, 0.5)
        sums = [0.6 * count, 0, 0, 0]
        recommender = warmed(clock, policy, [count] * 4, sums, explore=0, name=str(count))
        first = [recommender.decide() for _ in range(count // 2)]
        recommender.sync()  # the store remembers the open ones
        rest = [recommender.decide(among=["a", "b"]) for _ in range(count)]
        return first + rest

    assert [each.propensity == 1 for each in picks_of_the_lucky_arm(4)] == [True] * 4 + [False] * 2
    assert {each.arm for each in picks_of_the_lucky_arm(1000)} == {"a"}


def test_a_deterministic_rule_passes_to_its_next_choice(clock):
    recommender = warmed(clock, sc.SimpleSat(ARMS, 0.5), [3, 2, 4, 1], [3, 1.5, 2, 0], explore=0)
    assert "".join(recommender.decide().arm for _ in range(10)) == "aaabbccccd"
    assert recommender.decide().propensity == 1 / 4


def test_eligibility(clock):
    recommender = worker(None, clock)
    assert recommender.decide(among=iter(["b", "unknown", 7]), exclude={"gone"}).arm == "b"
    assert len(recommender.slate(9, exclude=["a"])) == 3
    assert recommender.slate(0) == []
    queued = recommender.health().queued_decisions
    for limits in ({"among": []}, {"among": ["x"]}, {"exclude": ARMS}):
        with pytest.raises(NoEligibleArm):
            recommender.decide(**limits)
        with pytest.raises(NoEligibleArm):
            recommender.slate(2, **limits)
    assert recommender.health().queued_decisions == queued


def test_status_reports_shares_and_the_mean_served(clock):
    recommender = worker(None, clock)
    assert np.isnan(recommender.status("unseen").served_mean)
    for arm, size, value in (("a", 300, 1), ("c", 100, 0)):
        for _ in range(size):
            recommender.reward(recommender.decide(among=[arm]).ticket, value)
    clock.time += WINDOW
    for _ in range(100):
        recommender.decide(among=["d"])
    recommender.sync()
    status = recommender.status()
    assert isinstance(status, sc.Status)
    assert status.shares.tolist() == [0.6, 0, 0.2, 0.2]
    assert (status.leader, status.state, status.open_decisions) == ("a", "confident", 100)
    assert 0.6 < status.served_interval[0] < status.served_mean == 0.75 < status.served_interval[1]


@pytest.mark.parametrize("method", ["select", "update"])
def test_a_policy_with_its_own_rule_is_refused(method, clock):
    mine = type("Mine", (sc.UCB1,), {method: lambda *arguments: "a"})
    with pytest.raises(TypeError, match="Mine has its own select or update"):
        worker(None, clock, mine(ARMS))


def test_other_subclasses_are_served_but_for_an_own_slate(clock):
    mine = type("Mine", (sc.UCB1,), {"describe": lambda *arguments: []})
    assert len(worker(None, clock, mine(ARMS)).slate(2)) == 2
    recommender = worker(None, clock, type("Mine", (mine,), {"slate": mine.describe})(ARMS))
    assert recommender.decide(among=["b"]).arm == "b"
    with pytest.raises(TypeError, match="Mine has its own slate"):
        recommender.slate(2)


def test_a_stated_scale_rules_the_status(clock):
    recommender = warmed(clock, sc.SatUCB(["a"], 0.5, scale=50), [30], [0])
    assert recommender.status().state == "exploring"
