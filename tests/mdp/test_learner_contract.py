"""Saving, threads and bad input, for every learner."""

import copy
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

import satcore as sc
from satcore import _state, mdp
from support import STORED, assert_answers_ctrl_c, needs_posix
from support_mdp import every_rule, every_variant, walk


@every_variant
@pytest.mark.parametrize("threshold", [0.3, 0.95])
def test_a_copy_continues_with_the_same_choices(variant, threshold, tmp_path):
    learner, model, state = variant.learner(threshold=threshold, seed=0), variant.model(), 0
    for steps in (1, 2, 5, 17, 60, 300, 1):
        learner.save(tmp_path / "it.json")
        twins = [copy.deepcopy(learner), mdp.load(tmp_path / "it.json")]
        futures = [list(walk(twin, copy.deepcopy(model), steps, state)) for twin in twins]
        played = list(walk(learner, model, steps, state))
        assert futures == [played, played]
        assert {pickle.dumps(twin._describe()["memory"]) for twin in twins} == {
            pickle.dumps(learner._describe()["memory"])
        }
        state = played[-1][-1]
        learner.select(state)  # so that the next copy is made between a select and its update


def test_a_copy_of_a_learner_with_a_pooled_draw_continues_alike():
    learner, model = mdp.SatPSRL(70, 2, 0.7, seed=0), mdp.random_mdp(70, 2, seed=0)
    state = list(walk(learner, model, 500))[-1][-1]
    twin = copy.deepcopy((learner, model))
    assert list(walk(*twin, 500, state)) == list(walk(learner, model, 500, state))


@every_rule
def test_format_version_1_still_opens(variant):
    learner = mdp.load(STORED / "v1" / f"{variant.name}.json")
    assert repr(learner) == repr(variant.learner(2, 2))
    assert learner.counts.tolist() == [[0, 2], [1, 0]]
    np.testing.assert_array_equal(learner.means, [[np.nan, 0.75], [0, np.nan]])
    assert learner.select(1) in (0, 1)


@every_rule
@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("memory", {"policy": [0, 0, 0, 2]}, r"policy\[3\] must be at most 1"),
        ("memory", {"limits": [1]}, "limits has 1 entries"),
        ("memory", {"transitions": [8, 0, 1]}, "pair 8 are impossible"),
        ("memory", {"transitions": [0, 4, 1]}, "pair 0 are impossible"),
        ("memory", {"transitions": [0, 1]}, "damaged"),
        ("options", {"n_states": 10**8}, "size that it states"),
    ],
)
def test_nonsense_with_a_right_checksum(variant, part, change, message, tmp_path):
    path = tmp_path / "it.json"
    variant.learner().save(path)
    body = _state.read(path, "learner")
    _state.write(path, "learner", {**body, part: {**body[part], **change}})
    with pytest.raises(sc.StateError, match=message):
        mdp.load(path)


def test_policies_and_learners_are_told_apart():
    with pytest.raises(sc.StateError, match="holds a 'policy', not a 'learner'"):
        mdp.load(STORED / "v1" / "UCB1.json")


@every_rule
def test_bad_calls_change_nothing(variant):
    learner = variant.learner()
    learner.update(0, 1, 0.5, 2)
    last = ((0, 1, 0.5, 3), ValueError, "led to state 2 before, and now to 3")
    if variant.name != "SatCycle":
        last = ((0, 0, 1.5, 0), ValueError, r"reward must lie in \[0, 1\], not 1.5")
    before = pickle.dumps(learner)
    for arguments, error, message in [
        ((4,), ValueError, "state must be from 0 to 3, not 4"),
        ((1.0,), TypeError, "state must be an integer"),
        ((-1, 0, 0, 0), ValueError, "state must be from 0 to 3, not -1"),
        ((0, 2, 0, 0), ValueError, "action must be from 0 to 1, not 2"),
        ((0, 0, 0, 10**30), ValueError, "next_state must be from 0 to 3"),
        ((0, 0, np.nan, 0), ValueError, "reward must be finite"),
        ((0, 0, "1", 0), TypeError, "reward must be a real number"),
        last,
    ]:
        with pytest.raises(error, match=message):
            (learner.select if len(arguments) == 1 else learner.update)(*arguments)
        assert pickle.dumps(learner) == before


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mdp.UCRL2(0, 2), "n_states must be at least 1"),
        (lambda: mdp.UCRL2(2, 2, delta=0), "delta must be above 0"),
        (lambda: mdp.PSRL(10**7, 2), "GiB"),
        (lambda: mdp.SatUCRL(2, 2, np.nan), "threshold must be a finite"),
        (lambda: mdp.SatCycle(2, 2, 0, planner="best"), "planner must be one of"),
        (lambda: mdp.GOSPRL(2, 2, targets=[[1, 2]]), r"shape \(2, 2\), not \(1, 2\)"),
        (lambda: mdp.GOSPRL(2, 2, targets=-1), "targets must be at least 0"),
        (lambda: mdp.PSRL.__new__(mdp.PSRL).select(0), "never initialised"),
        (lambda: mdp.PSRL(2, 2).__init__(3, 3), "already initialised"),
    ],
)
def test_bad_options(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@every_rule
def test_threads_keep_exact_counts(variant):
    learner, model = variant.learner(), variant.model()
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda start: len(list(walk(learner, model, 3000, start))), range(4)))
    assert learner.counts.sum() == 12_000


LONG_PLAN = """
learner = sc.mdp.SatCycle(60_000, 4, 0.5, planner="karp")
model = sc.mdp.random_deterministic_mdp(60_000, 4, seed=0)
for pair in np.ndindex(60_000, 4):
    learner.update(*pair, *model.step(*pair))
evaluator = sc.MDPEvaluator(model, 10**9, 1)
"""


@pytest.mark.parametrize("call", ["learner.select(0)", "evaluator.run({'it': learner})"])
def test_a_long_plan_answers_ctrl_c(call):
    assert_answers_ctrl_c(LONG_PLAN, call)


@needs_posix
def test_during_a_plan_another_thread_waits_and_a_signal_handler_is_refused():
    exec(LONG_PLAN, names := {"sc": sc, "np": np})
    learner, waiting = names["learner"], []

    def interrupt(*_):
        waiting.append(pool.submit(lambda: learner.counts.sum()))
        assert not wait(waiting, 0.05).done
        learner.select(0)

    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        with ThreadPoolExecutor(1) as pool:
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            with pytest.raises(RuntimeError, match="while it was planning"):
                learner.select(0)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert waiting[0].result() == 240_000


def test_loading_with_a_seed_starts_a_new_stream(tmp_path):
    learner = mdp.PSRL(6, 2, seed=0)
    list(walk(learner, mdp.river_swim(seed=0), 10))
    learner.save(tmp_path / "it.json")
    loaded = [mdp.load(tmp_path / "it.json", seed=seed) for seed in (1, 1, 2, None)]
    assert all(np.array_equal(each.counts, learner.counts) for each in loaded)
    first, again, *others = (list(walk(each, mdp.river_swim(seed=1), 200)) for each in loaded)
    assert first == again
    assert first not in others
