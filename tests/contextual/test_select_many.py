"""A whole table is chosen for at once, with true propensities."""

import copy
import threading

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import satcore as sc
from reference.contextual_rules import propensities
from satcore.contextual import _batches
from support import assert_answers_ctrl_c, assert_drawn_from
from support_contextual import ARMS, ITEMS, WIDTH, chance

PRICES = dict(zip(ARMS, [3.0, 4.0, 3.5, 3.0, 4.0], strict=True))
POLICIES = {
    "own": lambda **o: sc.ContextualSatThompson(ARMS, 0.7, **o),
    "items": lambda **o: sc.ContextualSatThompson(ARMS, 0.7, items=ITEMS, **o),
    "values": lambda **o: sc.ContextualSatThompson(ARMS, 3.0, values=PRICES, **o),
    "revenue": lambda **o: sc.ContextualSatThompson(ARMS, 0.7, family="revenue", **o),
    "items and revenue": lambda **o: sc.ContextualThompson(
        ARMS, family="revenue", items=ITEMS, **o
    ),
    "WithinBest": lambda **o: sc.ContextualSatThompson(ARMS, sc.WithinBest(0.1), **o),
    "AboveControl": lambda **o: sc.ContextualSatThompson(ARMS, sc.AboveControl(0.1), **o),
    "Thompson": lambda **o: sc.ContextualThompson(ARMS, family="gaussian", **o),
    "LinUCB": lambda **o: sc.LinUCB(ARMS, **o),
    "Cheapest": lambda **o: sc.ContextualCheapest(PRICES, 0.5, **o),
}
every_policy = pytest.mark.parametrize("kind", POLICIES)
UNITS = np.array([1, 1, 300])  # The last number makes the model scale its inputs.


def table(rows, seed=1):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, WIDTH)) * (rng.random((rows, WIDTH)) < 0.7) * UNITS


def taught(kind):
    """The last arm stays untried."""
    policy, contexts, arms = POLICIES[kind](features=WIDTH, seed=0), table(200, 0), ARMS[:4] * 50
    luck = np.random.default_rng(0).random(200)
    policy.update_many(contexts, arms, luck < [*map(chance, contexts, arms)])
    return policy


def outcome(choices):
    return choices.arms, choices.propensities.tolist()


@every_policy
def test_the_propensities_are_true(kind):
    policy, contexts, rows = taught(kind), table(8), 3000
    choices = policy.select_many(np.tile(contexts, (rows, 1)), explore=0.1, trial=0.2)
    for i, context in enumerate(contexts):
        arms = choices.arms[i::8]
        stated = set(zip(arms, choices.propensities[i::8], strict=True))
        assert len(stated) == len(ARMS)
        assert sum(dict(stated).values()) == pytest.approx(1)
        assert_drawn_from(arms, dict(stated))
        chances = np.array([*policy.probabilities(context).values()])
        expected = propensities(chances, policy.counts == 0, 0.1, 0.2)
        assert [dict(stated)[arm] for arm in ARMS] == pytest.approx(expected, abs=0.02)


@every_policy
def test_every_form_of_a_table_and_any_threads_give_the_same(kind, monkeypatch):
    policy, contexts = taught(kind), table(300)
    frame = pd.DataFrame(contexts, columns=policy.features.names, index=np.arange(300) * 7 + 1)
    expected = outcome(copy.copy(policy).select_many(contexts))
    monkeypatch.setattr(_batches, "_MOST_ENTRIES", 150)
    forms = frame, frame.to_dict("records"), frame.to_dict("list"), np.asfortranarray(contexts)
    for cores, form in enumerate([*forms, sparse.csr_array(contexts), sparse.coo_matrix(contexts)]):
        monkeypatch.setattr(_batches, "usable_cores", lambda cores=cores: 1 + cores)
        assert outcome(copy.copy(policy).select_many(form)) == expected
    found = policy.select_many(frame).to_frame()
    assert found.index.equals(frame.index)
    assert (found["arm"].tolist(), found["propensity"].tolist()) == expected


@pytest.mark.parametrize("kind", ["own", "Cheapest"])
def test_copies_of_a_seeded_policy_explore_at_other_rows_of_other_tables_and_nights(kind):
    def arms(policy, contexts):
        return np.array(copy.copy(policy).select_many(contexts, explore=1, trial=0).arms)

    policy = taught(kind)
    first = arms(policy, table(500))
    assert (first == arms(policy, table(500))).all()
    assert (first == arms(policy, table(500, 2))).mean() < 0.3
    policy.update(table(1)[0], "a", 1)
    assert (first == arms(policy, table(500))).mean() < 0.3


@pytest.mark.parametrize("kind", ["own", "Cheapest"])
@pytest.mark.parametrize("form", [np.zeros((0, 3)), [], pd.DataFrame(columns=["x0", "x1", "x2"])])
def test_an_empty_table_gives_a_frame_of_the_usual_types(kind, form):
    policy = taught(kind)
    found = policy.select_many(form).to_frame()
    assert not len(found)
    assert found.dtypes.equals(policy.select_many(table(1)).to_frame().dtypes)


@pytest.mark.parametrize("kind", ["own", "items", "Cheapest"])
@pytest.mark.parametrize("row", [3, 250])
@pytest.mark.parametrize("bad", [np.inf, 98765e20, "secret"])
def test_a_bad_row_is_named_and_changes_nothing(kind, row, bad, monkeypatch):
    monkeypatch.setattr(_batches, "_MOST_ENTRIES", 150)
    policy, contexts = taught(kind), table(300).astype(object if bad == "secret" else float)
    contexts[row, 1] = contexts[299, 1] = bad
    before = policy._describe()
    for call in (policy.select_many, lambda rows: policy.update_many(rows, ["a"] * 300, [0] * 300)):
        with pytest.raises((TypeError, ValueError), match=f"row {row}: the feature 'x1'") as error:
            call(contexts)
        assert not any(text in str(error.value) for text in ("secret", "8765"))
    assert policy._describe() == before


def test_a_new_arm_gets_its_trial_in_a_nightly_loop():
    rng, rates = np.random.default_rng(0), {"old": 0.1, "poor": 0.03, "new": 0.2}
    policy = sc.ContextualSatThompson(["old", "poor"], 0.08, features=WIDTH, seed=0)
    for night in range(6):
        if night == 3:
            policy.add_arm("new")
        arms = policy.select_many(contexts := table(5000, night)).arms
        assert night != 3 or arms.count("new") > 200
        policy.update_many(contexts, arms, rng.random(5000) < [rates[arm] for arm in arms])
    assert arms.count("new") > 4000


def test_ctrl_c_stops_every_thread():
    setup = """
        import threading
        policy, contexts = sc.ContextualThompson(20_000, features=1), np.zeros((2_000_000, 1))
    """
    assert_answers_ctrl_c(
        setup, "policy.select_many(contexts)", "assert threading.active_count() == 1"
    )


def test_a_thread_that_cannot_start_stops_the_others(monkeypatch):
    started, start = [], threading.Thread.start

    def start_one(thread):
        if started:
            raise RuntimeError("can't start new thread")
        started.append(thread)
        start(thread)

    monkeypatch.setattr(_batches, "usable_cores", lambda: 3)
    monkeypatch.setattr(threading.Thread, "start", start_one)
    with pytest.raises(RuntimeError, match="new thread"):
        _batches._on_all_cores(lambda _: None, 10**7)
    assert not started[0].is_alive()
