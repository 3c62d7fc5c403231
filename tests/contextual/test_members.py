"""The contract that contextual policies share with plain ones."""

import copy
import json
import math
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum

import numpy as np
import pytest

import satcore as sc
from satcore import _state, contextual
from satcore.contextual._logged import learning_order
from support import STORED, needs_posix
from support_contextual import (
    ARMS,
    ITEMS,
    SHAPES,
    WIDTH,
    every_family,
    every_rule,
    every_shape,
    means_of,
    play,
    request,
)

USERS = sc.Features.from_sample([{"age": 20, "country": "de"}, {"age": 40, "country": "fr"}])


@every_rule
@every_shape
@every_family
def test_a_copy_continues_with_the_same_choices(rule, shape, family, tmp_path):
    policy = rule(features=WIDTH, family=family, seed=0, **shape)
    for steps in (0, 10, 150):
        play(policy, shape, steps)
        if steps == 10:
            policy.remove_arm("b")
            policy.add_arm("new", ITEMS["new"] if "items" in shape else None)
        policy.save(tmp_path / "policy.json")
        copies = copy.copy(policy), pickle.loads(pickle.dumps(policy))
        copies += (contextual.load(tmp_path / "policy.json", arm_type=str),)
        choices = play(policy, shape, 60, seed=steps)
        for twin in copies:
            assert (repr(twin), play(twin, shape, 60, seed=steps)) == (repr(policy), choices)
            assert twin._describe() == policy._describe()


@every_shape
@every_family
def test_a_batch_equals_single_updates(shape, family):
    rng, (one, many) = (
        np.random.default_rng(0),
        (sc.LinUCB(ARMS, features=WIDTH, family=family, seed=0, **shape) for _ in "ab"),
    )
    contexts, arms, rewards = rng.normal(size=(80, WIDTH)), rng.choice(ARMS, 80), rng.random(80)
    pairs = request(rng, shape, arms)[1]
    for row in learning_order(80):
        one.update(
            contexts[row], arms[row], rewards[row], pair=None if pairs is None else pairs[row]
        )
    many.update_many(contexts, arms, rewards, pairs=pairs)
    assert one._describe() == many._describe()
    assert many.counts.tolist() == [(arms == arm).sum() for arm in ARMS]


@every_shape
def test_reading_changes_nothing_and_eligibility_changes_no_prediction(shape):
    policy = sc.ContextualSatThompson(ARMS, 0.9, features=WIDTH, **shape)
    play(policy, shape, 50)
    before, (context, pairs) = pickle.dumps(policy), request(np.random.default_rng(0), shape, ARMS)
    some = policy.predict(context, among=["e", "a"], pairs=None if pairs is None else pairs[[4, 0]])
    whole = policy.predict(context, pairs=pairs)
    assert some == {arm: whole[arm] for arm in "ae"}
    assert list(policy.probabilities(context, pairs=pairs, exclude=["b"])) == ["a", "c", "d", "e"]
    assert pickle.dumps(policy) == before
    assert sorted(policy.slate(context, 9, pairs=pairs, exclude=["c"])) == ["a", "b", "d", "e"]
    assert policy.slate(context, 0, pairs=pairs) == []


@pytest.mark.parametrize("items", [False, True])
def test_a_catalogue_that_grows_and_shrinks_keeps_each_arm_apart(items):
    options = {"items": {0: [0.0]}, "item_features": 1} if items else {}
    policy, rng = (
        sc.LinUCB([0], features=2, family="gaussian", prior_variance=1e6, **options),
        np.random.default_rng(0),
    )
    for arm in range(1, 120):
        policy.add_arm(arm, [0.0] if items else None)
        policy.update_many(rng.normal(size=(5, 2)), [arm] * 5, [arm] * 5)
        if arm % 3 == 0:
            policy.remove_arm(policy.arms[rng.integers(len(policy.arms))])
    tried = [arm for arm in policy.arms if arm]
    assert means_of(policy, [0.1, 0.2], among=tried) == pytest.approx(tried, abs=1e-2)


def test_arms_come_back_as_they_were_given():
    Colour = StrEnum("Colour", "red blue")
    policy = sc.LinUCB(Colour, features=0)
    policy.update([], "red", 1)
    assert type(policy.select([])) is Colour
    assert type(sc.LinUCB(np.array([2**62, 7]), features=0).select([])) is int


@every_shape
def test_threads_lose_no_update(shape):
    policy = sc.ContextualSatThompson(ARMS, 0.6, features=WIDTH, **shape)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: play(policy, shape, 300, seed), range(4)))
    assert policy.counts.sum() == 1200


@needs_posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("seed", [None, 0])
def test_a_forked_child_has_its_own_stream_unless_seeded(seed):
    policy, (reading, writing) = sc.ContextualThompson(200, features=0, seed=seed), os.pipe()
    if not (child := os.fork()):
        os.write(writing, bytes(policy.select([]) for _ in range(20)))
        os._exit(0)
    os.waitpid(child, 0)
    assert (os.read(reading, 20) == bytes(policy.select([]) for _ in range(20))) == (seed == 0)
    os.close(reading), os.close(writing)


def test_a_context_that_changes_its_policy():
    class Meddling:
        def __float__(self):
            policy.remove_arm("a")
            return 1.0

    policy = sc.LinUCB(["a", "b"], features=1)
    with pytest.raises(KeyError, match="'a'"):
        policy.update([Meddling()], "a", 1)
    assert policy.select([0]) == "b"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda p: p.select([31]), ValueError, "needs 2 values, but has 1: it lacks 'country'"),
        (lambda p: p.select([31, "de", 1]), ValueError, "needs 2 values, but has 3"),
        (lambda p: p.select(np.zeros((1, 2))), TypeError, "1-D array"),
        (lambda p: p.select("de"), TypeError, "mapping"),
        (lambda p: p.select(None), TypeError, "mapping"),
        (lambda p: p.update({"age": math.inf}, "a", 1), ValueError, "'age' must be finite"),
        (lambda p: p.update({"age": 10**400}, "a", 1), ValueError, "'age' must be finite"),
        (lambda p: p.update({"age": 1e20}, "a", 1), ValueError, "'age' must be within"),
        (lambda p: p.update({"age": "31"}, "a", 1), TypeError, "'age' must be a number"),
        (lambda p: p.update({"country": ["de"]}, "a", 1), TypeError, "'country' must be text"),
        (lambda p: p.update({"agee": 31}, "a", 1), ValueError, "unknown feature 'agee'"),
        (lambda p: p.update({}, "z", 1), KeyError, "'z'"),
        (lambda p: p.update({}, "a", 2), ValueError, r"\[0, 1\]"),
        (lambda p: p.update({}, "a", 1, pair=[1]), ValueError, "no pair_features"),
        (lambda p: p.select({}, among=[]), ValueError, "no arm is eligible"),
        (lambda p: p.predict({}, exclude=["z"]), KeyError, "'z'"),
        (lambda p: p.select({}, threshold=2), ValueError, "threshold"),
        (lambda p: p.add_arm("a"), ValueError, "repeated"),
        (lambda p: p.add_arm("z", [1.0]), ValueError, "without items"),
        (
            lambda p: p.update_many([{}, {"age": "x"}], ["a", "b"], [1, 1]),
            TypeError,
            "row 1.*'age'",
        ),
        (lambda p: p.update_many([{}, {}], ["a", "z"], [1, 1]), KeyError, "row 1"),
        (lambda p: p.update_many([{}, {}], ["a", "b"], [1, 7]), ValueError, "row 1"),
        (lambda p: p.update_many([{}], ["a", "b"], [1, 1]), ValueError, "1 contexts, 2 arms"),
        (lambda p: p.update_many({"id": [1]}, ["a"], [1]), ValueError, "'id'"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(call, error, message):
    policy = sc.ContextualSatThompson(ARMS, 0.5, features=USERS, seed=0)
    before = pickle.dumps(policy)
    with pytest.raises(error, match=message):
        call(policy)
    assert pickle.dumps(policy) == before


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, ValueError, "needs pairs"),
        ({"pairs": np.zeros((4, 2))}, ValueError, "4 rows.*5 arms"),
        ({"pairs": np.zeros((5, 3))}, ValueError, "rows of 2 numbers"),
        ({"pairs": [["a", "b"]] * 5}, TypeError, "numbers"),
        ({"pairs": [[0, math.inf]] * 5}, ValueError, r"pairs\[0, 1\] must be finite"),
        ({"pairs": np.zeros((2, 2)), "among": {"a", "b"}}, TypeError, "not a set"),
        ({"pairs": np.zeros((2, 2)), "among": ["a", "a"]}, ValueError, "repeats 'a'"),
    ],
)
def test_bad_pairs(options, error, message):
    with pytest.raises(error, match=message):
        sc.LinUCB(ARMS, features=0, pair_features=2).select([], **options)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"features": ["age"]}, TypeError, "from_sample"),
        ({"family": "poisson"}, ValueError, "family"),
        ({"family": "revenue", "values": dict.fromkeys(ARMS, 1)}, ValueError, "leave out values"),
        ({"prior_variance": 0}, ValueError, "prior_variance"),
        ({"items": {"a": [1.0]}}, ValueError, "'b' needs its features"),
        (
            {"items": dict.fromkeys(ARMS, (1.0,)), "item_features": 2},
            ValueError,
            "arm 'a'.*2 values",
        ),
        ({"item_features": 2}, ValueError, "items"),
        ({"features": 100, "items": dict.fromkeys(ARMS, [0.5] * 30)}, ValueError, "3,131 shared"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        sc.ContextualThompson(ARMS, **{"features": 1, **options})


def test_an_id_as_a_category_is_refused_with_its_size_and_cause():
    features = sc.Features.from_sample({"user": [f"u{i}" for i in range(50_000)]})
    with pytest.raises(ValueError, match=r"50,002 weights .* \w?iB.*'user' has 50,000 categories"):
        sc.ContextualSatThompson(100, 0.1, features=features)


def test_a_stored_file_still_opens():
    policy = contextual.load(STORED / "v1-additions/ContextualSatThompson.json")
    assert (policy.arms, policy.counts.tolist(), policy.features) == (("007", "é"), [2, 0], USERS)
    found = means_of(policy, {"age": 25, "country": "fr"}, pairs=[[0.5], [1]])
    assert found == pytest.approx([0.507648865, 0.516388278])


@pytest.mark.parametrize(
    "damage",
    [
        lambda body: body["blocks"][0]["gram"].append(1.0),
        lambda body: body["common"].update(own_prior_variance=[0.0]),
        lambda body: body["common"].pop("mean"),
        lambda body: body.update(counts=[1, 1, 1]),
        lambda body: body.update(arms=["a"]),
        lambda body: body.update(items=[[1.0]]),
        lambda body: body["options"].update(pair_features=10**6),
    ],
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    policy = sc.LinUCB(ARMS, features=WIDTH, **SHAPES["items"])
    policy.update([0, 0, 0], "a", 1)
    body = json.loads(json.dumps(policy._describe()))
    damage(body)
    _state.write(tmp_path / "damaged.json", "contextual policy", body)
    with pytest.raises(sc.StateError):
        contextual.load(tmp_path / "damaged.json")


def test_each_load_names_the_kind_that_it_does_not_read(tmp_path):
    sc.LinUCB(2, features=1).save(tmp_path / "policy.json")
    with pytest.raises(sc.StateError, match="holds a 'contextual policy'"):
        sc.load(tmp_path / "policy.json")
