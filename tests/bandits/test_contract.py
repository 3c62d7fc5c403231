"""What every policy promises besides its rule, and the faults seen in other libraries."""

import enum
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import satcore as sc
from support import (
    any_rule,
    any_variant,
    assert_answers_ctrl_c,
    assert_drawn_from,
    in_a_fork,
    needs_posix,
    play,
    run_python,
)


@any_variant
def test_selects_without_feedback_spread_evenly_over_fresh_arms(variant):
    policy = variant.policy(10)
    assert_drawn_from(policy.select_many(10_000), dict.fromkeys(range(10), 0.1))
    assert not policy.counts.any()


@any_variant
@pytest.mark.parametrize("reward", [0.0, 1.0])
def test_ties_favour_no_position(variant, reward):
    policy = variant.policy(11)
    policy.update_totals(range(11), [500] * 11, [500 * reward] * 11)
    assert_drawn_from(policy.select_many(10_000), dict.fromkeys(range(11), 1 / 11))


@any_variant
@pytest.mark.parametrize("rows", [3, 400])
def test_a_batch_equals_single_updates(variant, rows):
    rng = random.Random(0)
    batched, single = variant.policy(70), variant.policy(70)
    assert play(batched, 200) == play(single, 200)
    arms, rewards = rng.choices(range(30), k=rows), [rng.random() for _ in range(rows)]
    batched.update_many(np.array(arms), np.array(rewards))
    for arm, reward in zip(arms, rewards, strict=True):
        single.update(arm, reward)
    assert batched.means.tobytes() == single.means.tobytes()
    assert play(batched, 300) == play(single, 300)


@any_variant
def test_a_slate_is_filtered_before_it_is_cut(variant):
    policy = variant.policy(10)
    policy.update_totals(range(10), [50] * 10, range(0, 50, 5))
    assert sorted(policy.slate(3, exclude=range(3, 10))) == [0, 1, 2]
    assert sorted(policy.slate(5, among=[1, 9, 1, 4], exclude=[9])) == [1, 4]
    assert sorted(policy.slate(10**12)) == list(range(10))
    assert policy.slate(0) == []


@any_variant
def test_reading_a_policy_changes_no_later_choice(variant):
    watched, alone = variant.policy(5), variant.policy(5)
    for seed in range(4):
        assert play(watched, 40, seed) == play(alone, 40, seed)
        assert watched.probabilities() == watched.probabilities()
        assert watched.status().lower.tolist() == watched.status().lower.tolist()
        watched.counts[:] = watched.means[:] = 7


@any_rule
def test_a_seed_decides_the_choices(variant):
    def choices(seed):
        return play(variant.policy(30, seed=seed), 60)

    assert choices(1) == choices(1) == choices(np.random.default_rng(1))
    assert choices(1) == choices(np.random.SeedSequence(1)) != choices(2)
    assert choices(None) != choices(None)


def test_a_generator_only_seeds_the_private_stream():
    generator = np.random.default_rng(0)
    policy = sc.Thompson(5, seed=generator)
    state = generator.bit_generator.state
    policy.select_many(10)
    assert generator.bit_generator.state == state


def test_choices_among_a_set_do_not_depend_on_its_order():
    code = """
        import satcore as sc
        policy = sc.Thompson(set("abcdefgh"), seed=0)
        print([policy.select(among=set("bcdefg")) for _ in range(20)])
    """
    assert run_python(code, PYTHONHASHSEED="1") == run_python(code, PYTHONHASHSEED="2")


@any_rule
def test_arms_come_back_as_given(variant):
    class Colour(enum.StrEnum):
        RED = "red"

    assert variant.policy([Colour.RED]).select() is Colour.RED
    assert type(variant.policy(np.array([4, 2])).select()) is int
    assert type(variant.policy(np.array(["a", "b"])).select()) is str
    policy = variant.policy(iter([2**70, -1]))
    policy.update(np.int8(-1), np.float32(0.5))
    policy.update(2**70, True)
    assert policy.arms == (2**70, -1)
    assert policy.means.tolist() == [1, 0.5]


@any_rule
def test_threshold_and_repr(variant):
    policy = variant.policy(3, threshold=0.25)
    assert policy.threshold == (0.25 if variant.satisfices else None)
    assert repr(policy).startswith(f"{variant.name}(<3 arms>")


@any_rule
def test_a_catalogue_grows_through_every_capacity(variant):
    policy = variant.policy([0])
    for arm in range(1, 300):
        policy.update(arm - 1, 0.25)
        variant.add_arm(policy, arm)
        assert policy.select(among=[arm]) == arm
    assert policy.counts.tolist() == [1] * 299 + [0]


@pytest.fixture
def eager_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@any_variant
@pytest.mark.usefixtures("eager_thread_switches")
def test_threads_keep_exact_counts(variant):
    policy = variant.policy(8)

    def serve(worker):
        for step in range(400):
            policy.update(policy.select(among=range(8)), 0.5)
            policy.update_many([worker, worker], [0.0, 1.0])
            assert len(set(policy.slate(3))) == 3
            if step % 20 == 0:
                variant.add_arm(policy, 100 + worker)
                assert policy.status().counts.sum() >= step
                policy.remove_arm(100 + worker)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(serve, range(4)))
    assert policy.counts.sum() == 4 * 400 * 3
    assert policy.means.tolist() == [0.5] * 8


def choices_in_a_fork(policy):
    return in_a_fork(lambda: policy.select_many(40))


@needs_posix
@any_rule
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_after_a_fork_only_a_seeded_policy_keeps_its_stream(variant):
    unseeded, seeded = variant.policy(200, seed=None), variant.policy(200, seed=3)
    streams = [choices_in_a_fork(unseeded), choices_in_a_fork(unseeded), unseeded.select_many(40)]
    assert len(set(map(tuple, streams))) == 3
    assert choices_in_a_fork(seeded) == seeded.select_many(40)


@pytest.mark.parametrize(
    "call",
    [
        "policy.select_many(10**7)",
        "policy.slate(10**6)",
        "policy.select(among=map(sum, itertools.repeat([0] * 1000)))",
    ],
)
def test_long_calls_answer_ctrl_c(call):
    assert_answers_ctrl_c("import itertools; policy = sc.Thompson(10**6)", call)
