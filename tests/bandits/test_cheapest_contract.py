"""The policy contract where it meets costs, metrics and contexts. test_contract.py has the rest."""

import copy
import pickle
import random
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

import satcore as sc
from support import assert_answers_ctrl_c, assert_drawn_from, in_a_fork, needs_posix
from support_routing import COSTS, MEANS, SLOW, TASKS, any_metrics, both_kinds

ANY_ARM = defaultdict(lambda: 0.8, MEANS)


def serve(kind, policy, steps, seed=0):
    return kind.serve(policy, steps, ANY_ARM, seed, graded=0.7, measure=any_metrics)


def draw(kind, policy, **only):
    """Select, and take the request back, since unanswered requests would change the plan."""
    arm = policy.select(*kind.context, **only)
    (policy._router if kind.context else policy)._withdraw_selection()
    return arm


@both_kinds
@pytest.mark.parametrize("threshold", [0.75, sc.WithinBest(0.1)], ids=str)
def test_a_copy_continues_with_the_same_choices(kind, threshold, tmp_path):
    policy = kind.policy(threshold=threshold, budget=6, limits=SLOW)
    for edit in (
        lambda: None,
        lambda: policy.set_costs({"medium": 2}),
        lambda: policy.add_arm("new", 0),
        lambda: policy.remove_arm("small"),
        lambda: policy.record(*kind.context, "new", {"cost": 3}),
    ):
        edit()
        policy.save(tmp_path / "policy.json")
        copies = [copy.deepcopy(policy), copy.copy(policy), pickle.loads(pickle.dumps(policy))]
        copies.append(kind.load(tmp_path / "policy.json", arm_type=str))
        choices = serve(kind, policy, 23)
        for twin in copies:
            assert (type(twin), repr(twin)) == (type(policy), repr(policy))
            assert serve(kind, twin, 23) == choices
            assert pickle.dumps(twin) == pickle.dumps(policy)


@both_kinds
def test_a_copy_resumes_between_two_plans_and_after_a_change(kind):
    policy = kind.policy()
    kind.serve(policy, 1500)
    for seed in range(6):
        twin, fallen = pickle.loads(pickle.dumps(policy)), MEANS | {"medium": 0.1}
        assert kind.serve(twin, 50, fallen, seed) == kind.serve(policy, 50, fallen, seed)
        assert twin.probabilities(*kind.context) == policy.probabilities(*kind.context)
    assert twin.status().last_change == policy.status().last_change is not None


@both_kinds
def test_a_seed_decides_the_choices(kind, tmp_path):
    def choices(policy):
        return kind.serve(policy, 60)

    assert choices(kind.policy(seed=1)) == choices(kind.policy(seed=1)) != choices(kind.policy())
    kind.policy().save(path := tmp_path / "policy.json")
    assert choices(kind.load(path, seed=1)) == choices(kind.policy(seed=1))


@both_kinds
def test_reading_a_policy_changes_no_later_choice(kind):
    watched, alone = (kind.policy(threshold=sc.WithinBest(0.2), limits=SLOW) for _ in range(2))
    for seed in range(12):
        assert serve(kind, watched, 7, seed) == serve(kind, alone, 7, seed)
        before = pickle.dumps(watched)
        assert watched.probabilities(*kind.context) == watched.probabilities(*kind.context)
        assert repr(watched.status()) == repr(watched.status())
        if kind.context:
            watched.predict(TASKS[0])
        watched.costs.clear()
        watched.counts[:] = 7
        assert pickle.dumps(watched) == before


@both_kinds
def test_a_batch_equals_single_updates(kind):
    rng, batched, single = random.Random(0), kind.policy(), kind.policy()
    columns = [rng.choices(TASKS, k=400)] if kind.context else []
    columns += rng.choices(list(COSTS), k=400), rng.choices([0, 0.5, 1, 1, None], k=400)
    batched.update_many(*columns)
    for row in zip(*columns, strict=True):
        single.update(*row)
    assert batched.status().requests == 400 > batched.counts.sum()
    assert pickle.dumps(batched) == pickle.dumps(single)
    assert kind.serve(batched, 50) == kind.serve(single, 50)


def test_a_batch_that_pauses_for_ctrl_c_equals_single_updates():
    rng = random.Random(0)
    batched, single = (sc.Cheapest(dict.fromkeys(range(2000), 1), 0.5, seed=0) for _ in range(2))
    arms = rng.choices(range(2000), k=1500)
    batched.update_many(arms, [arm % 2 for arm in arms])
    for arm in arms:
        single.update(arm, arm % 2)
    assert pickle.dumps(batched) == pickle.dumps(single)


@both_kinds
@pytest.mark.parametrize(
    "only", [{}, {"among": ["large", "small"]}, {"exclude": ["small"]}], ids=str
)
def test_choices_follow_the_probabilities(kind, only):
    policy = kind.policy()
    kind.serve(policy, 300)
    chances = policy.probabilities(*kind.context, **only)
    assert chances.keys() == set(only.get("among", COSTS)) - set(only.get("exclude", ()))
    assert sum(chances.values()) == pytest.approx(1)
    assert_drawn_from([draw(kind, policy, **only) for _ in range(6000)], chances)


@both_kinds
def test_ties_favour_no_position(kind):
    policy = kind.policy(dict.fromkeys(range(7), 2))
    for _ in range(2):
        draws = [draw(kind, policy) for _ in range(5000)]
        assert_drawn_from(draws, dict.fromkeys(range(7), 1 / 7))
        for arm in [*range(7)] * 40:
            policy.update(*kind.context, arm, 0.9)
        policy.set_costs(dict.fromkeys(range(7), 3))  # which calls for a plan from all the rewards


@both_kinds
def test_a_slate_repeats_select_without_the_earlier_picks(kind):
    policy = kind.policy({arm: 1 + arm / 9 for arm in range(6)})
    one_by_one = copy.deepcopy(policy)
    for _ in range(30):
        picks = []
        for _ in range(4):
            picks.append(draw(kind, one_by_one, exclude=picks))
        assert policy.slate(*kind.context, 4) == picks
    assert sorted(policy.slate(*kind.context, 9, among=[1, 5, 1, 4], exclude=[5])) == [1, 4]


@both_kinds
def test_arms_keep_their_own_figures_as_others_come_and_go(kind):
    policy = kind.policy({0: 0})
    for arm in range(1, 40):
        policy.update(*kind.context, arm - 1, (arm - 1) / 64)
        policy.add_arm(arm, arm)
        assert policy.select(*kind.context, among=[arm]) == arm
    for arm in range(1, 40, 2):
        policy.remove_arm(arm)
    status, kept = policy.status(), range(0, 40, 2)  # The last selection has had no update.
    assert policy.costs == {arm: arm for arm in kept}
    assert (status.means.tolist(), status.requests) == ([arm / 64 for arm in kept], 40)
    assert policy.probabilities(*kind.context).keys() == set(kept)


@both_kinds
def test_threads_keep_exact_counts(kind):
    policy, interval = kind.policy({arm: arm for arm in range(4)}), sys.getswitchinterval()

    def work(worker):
        for step in range(200):
            policy.update(*kind.context, policy.select(*kind.context, among=range(4)), 0.5)
            policy.update_many(*([each] * 2 for each in kind.context), [worker] * 2, [None, 0.5])
            policy.record(*kind.context, worker, {"cost": 2})
            assert len(set(policy.slate(*kind.context, 3))) == 3
            if step % 40 == 0:
                policy.add_arm(100 + worker, 1)
                policy.set_costs({100 + worker: 2})
                assert policy.status().requests >= step
                policy.remove_arm(100 + worker)

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    status = policy.status()
    assert (status.requests, status.served_count, status.served_mean) == (2400, 1600, 0.5)


@needs_posix
@both_kinds
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_after_a_fork_only_a_seeded_policy_keeps_its_stream(kind):
    def choices():
        return [policy.select(*kind.context) for _ in range(40)]

    policy = kind.policy(dict.fromkeys(range(9), 1), seed=None)
    assert len({tuple(each) for each in (in_a_fork(choices), in_a_fork(choices), choices())}) == 3
    policy = kind.policy(dict.fromkeys(range(9), 1), seed=3)
    assert in_a_fork(choices) == choices()


@pytest.mark.parametrize(
    ("policy", "call"),
    [
        ("sc.Cheapest(costs(5000), 0.5, limits=limits)", "policy.update_many(arms, arms)"),
        (
            "sc.ContextualCheapest(costs(50), 0.5, features=1, limits=limits)",
            "policy.update_many(arms[:, None], arms, arms)",
        ),
    ],
    ids=["plain", "contextual"],
)
def test_a_long_batch_answers_ctrl_c_and_keeps_what_it_has_learned(policy, call):
    setup = f"""
        costs = lambda size: dict(enumerate(range(size)))
        limits = dict.fromkeys("abcd", sc.AtMost(0.1))
        policy, arms = {policy}, np.arange(400_000) % 2
    """
    assert_answers_ctrl_c(setup, call, "assert policy.counts.sum() < len(arms)")
