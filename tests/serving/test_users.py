"""`user=`: the same arm for the same user, as far as the shares allow."""

import numpy as np
import pytest

import satcore as sc
from satcore.serving import Totals
from support import assert_drawn_from, every_rule
from support_serving import ARMS, experiments, sync_twice, worker

USERS = [f"cookie-{i}" for i in range(3000)]


def assigned(serving, segment="", **limits):
    """Gives each user's arm, and the shares that the decisions state."""
    decisions = [serving.decide(segment, user=user, **limits) for user in USERS]
    stated = {(decision.arm, decision.propensity) for decision in decisions}
    assert len(dict(stated)) == len(stated)
    return [decision.arm for decision in decisions], dict(stated)


@every_rule
@pytest.mark.parametrize("threshold", [0.5, 0.9])
@pytest.mark.parametrize("limits", [{}, {"exclude": ["c"]}, {"among": ["d", "c"]}], ids=str)
def test_workers_agree_and_a_propensity_is_the_share_of_users(variant, threshold, limits, clock):
    policy = variant.policy(ARMS, threshold)
    first, second = (worker(None, clock, policy, explore=0.1, seed=seed) for seed in (0, 1))
    first.warm_start(Totals(ARMS, [9, 20, 30, 4], [3, 9, 18, 2]), key="start")
    sync_twice(first, second)
    arms, shares = assigned(first, **limits)
    assert sum(shares.values()) == pytest.approx(1)
    assert_drawn_from(arms, shares)
    assert assigned(first, **limits)[0] == assigned(second, **limits)[0] == arms


def test_users_move_only_as_far_as_the_shares(clock):
    recommender, earlier = worker(None, clock, sc.Thompson(ARMS)), None
    for step, sums in enumerate([[10, 11, 12, 13], [14, 11, 12, 9], [5, 15, 9, 12]]):
        recommender.warm_start(Totals(ARMS, [100] * 4, sums), key=str(step))
        recommender.sync()
        arms, shares = assigned(recommender)
        if earlier:
            moved = sum(abs(shares[arm] - earlier[1][arm]) for arm in ARMS) / 2
            assert 0.7 * moved < np.mean(np.array(arms) != earlier[0]) < 2 * moved
        earlier = arms, shares


def test_a_new_arm_takes_users_only_for_itself(clock):
    recommender = worker(None, clock)
    recommender.sync()
    before = assigned(recommender)[0]
    recommender.set_arms(["e", *ARMS])
    recommender.sync()
    after = assigned(recommender)[0]
    assert {new for old, new in zip(before, after, strict=True) if old != new} == {"e"}


def test_segments_tests_and_deployments_split_the_users_apart(clock):
    recommender, tests = worker(None, clock), experiments(None, clock, name="tests")
    for id in ("x", "y"):
        tests.open(id, ARMS)
    base = np.array(assigned(recommender)[0])
    for one, other in (
        (base, assigned(recommender, "sport")[0]),
        (base, assigned(worker(None, clock, name="other"))[0]),
        (np.array(assigned(tests, "x")[0]), assigned(tests, "y")[0]),
    ):
        assert np.mean(one == other) == pytest.approx(0.25, abs=0.04)


def test_a_user_keeps_a_slate_and_a_tests_arm(clock):
    recommender = worker(None, clock, position_weights=None)
    slates = {tuple(each.arm for each in recommender.slate(3, user="\ud800")) for _ in range(20)}
    (slate,) = slates
    assert (len(set(slate)), slate[0]) == (3, recommender.decide(user="\ud800").arm)
    first, second = (
        experiments(None, clock, name="t", seed=seed, secret=f"{seed}") for seed in (0, 1)
    )
    for tests in (first, second):
        tests.open("t", ARMS)
    arms, shares = assigned(first, "t")
    assert assigned(second, "t")[0] == arms
    assert_drawn_from(arms, shares)


@pytest.mark.parametrize(
    ("user", "error"), [(1.5, TypeError), (b"a", TypeError), (True, TypeError)]
)
def test_a_bad_user_makes_no_decision(user, error, clock):
    recommender = worker(None, clock)
    with pytest.raises(error, match="user"):
        recommender.decide(user=user)
    assert recommender.health().queued_decisions == 0
