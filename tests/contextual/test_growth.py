"""Categories gain columns, and a model's sums follow them."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import satcore as sc
from reference.model_scores import blank, with_constant
from satcore._core.contextual import forgetting, growing, learning, solving
from satcore.contextual._growth import MOST_ARRIVALS
from satcore.contextual._packing import packings
from support_contextual import ARMS, ITEMS, every_shape, means_of

FEATURES = sc.Features.from_sample([{"land": "de", "age": 20}, {"land": "fr", "age": 40}])


def sums_of(model):
    common, block = packings(model)
    arms = [
        block.join(model.block_numbers(a), ["moments", "gram", "cross"]) for a in range(model.size)
    ]
    return np.concatenate([common.join(model.common_numbers(), ["moments", "gram"]), *arms])


def linear(items, arms, inputs, rewards, pair=0):
    model = blank(items, inputs.shape[1] - 1 - pair, pair, logistic=False, variance=1)
    learning.learn_rows(model, arms, np.ascontiguousarray(inputs), rewards, np.ones(len(arms)))
    return model


@pytest.mark.parametrize("item", [0, 2, 12])
@pytest.mark.parametrize("pair", [0, 2])
@pytest.mark.parametrize("merges", [False, True])
def test_wider_features_give_the_sums_of_the_same_rows(item, pair, merges):
    rng = np.random.default_rng(0)
    items, arms = rng.normal(size=(5, item)), rng.integers(5, size=200, dtype=np.int32)
    contexts, pairs = with_constant(rng.normal(size=(200, 4))), rng.normal(size=(200, pair))
    rewards, places = rng.normal(size=200), np.array([0, 1, 2, 1 if merges else 3, 4])
    item_places, item_width = np.arange(item + bool(item)), item and item + 2
    item_places[2:3] -= merges
    model = linear(items, arms, np.hstack([contexts, pairs]), rewards, pair)
    solving.solve(wider := growing.regrown(model, places, 7, item_places, item_width))
    if item:
        items = (with_constant(items) @ np.eye(item_width)[item_places])[:, 1:]
    expected = linear(items, arms, np.hstack([contexts @ np.eye(7)[places], pairs]), rewards, pair)
    assert sums_of(wider) == pytest.approx(sums_of(expected), abs=1e-9)
    assert wider.items() == pytest.approx(expected.items())


def test_a_replaced_item_gives_the_sums_of_the_same_rows_if_its_contexts_were_alike():
    rng = np.random.default_rng(0)
    items, arms = rng.normal(size=(5, 12)), rng.integers(5, size=200, dtype=np.int32)
    inputs, rewards = with_constant(rng.normal(size=(200, 4))), rng.normal(size=200)
    inputs[arms == 2] = inputs[0]
    model = linear(items, arms, inputs, rewards)
    items[2] = rng.normal(size=12)
    forgetting.replace_item(model, 2, with_constant(items)[2])
    assert sums_of(model) == pytest.approx(sums_of(linear(items, arms, inputs, rewards)), abs=1e-9)


@every_shape
@pytest.mark.parametrize("family", ["bernoulli", "revenue"])
def test_a_category_gets_its_weight_at_the_tenth_sighting(shape, family):
    policy = sc.ContextualThompson(ARMS, features=FEATURES, family=family, seed=0, **shape)
    pair = [0, 0] if "pair_features" in shape else None
    for step in range(1, 200):
        policy.update({"land": "IT" if step % 2 else "it"}, "a", 1, pair=pair)
        policy.update({"land": None}, "a", 0, pair=pair)
        assert len(policy.features.categories["land"]) == 2 + (step >= 10)
    new, other = (means_of(policy, {"land": c}, pairs=pair and [pair] * 5)[0] for c in ("it", "es"))
    assert new > 0.8 > 0.2 > other
    assert FEATURES.categories["land"] == ("de", "fr")


def teach(policy, lands, reward=0):
    policy.update_many({"land": lands}, ["a"] * len(lands), [reward] * len(lands))


@pytest.mark.parametrize("shape", [{}, {"items": ITEMS}], ids=["own", "items"])
def test_the_rarest_newcomer_makes_way_and_its_rows_count_as_other(shape):
    options = {"family": "gaussian", "prior_variance": 1, "detect_changes": False, **shape}
    policy = sc.LinUCB(ARMS, features=FEATURES, **options)
    lands = [f"n{i}" for i in range(MOST_ARRIVALS) for _ in range(10 if i == 7 else 15)]
    teach(policy, lands, 1)
    teach(policy, ["late"] * 80, 3)
    known = policy.features.categories["land"]
    assert (len(known), "late" in known, "n7" in known) == (2 + MOST_ARRIVALS, True, False)
    fresh = sc.LinUCB(ARMS, features=policy.features, **options)
    teach(fresh, lands, 1)
    teach(fresh, ["late"] * 80, 3)
    assert sums_of(policy._snapshot()[1]) == pytest.approx(sums_of(fresh._snapshot()[1]))


@pytest.mark.parametrize("ids", [300, 10**9])
def test_ids_neither_grow_a_model_without_bound_nor_keep_exchanging_columns(ids):
    policy, rng = sc.LinUCB(ARMS, features=FEATURES), np.random.default_rng(0)
    for _ in range(30):
        teach(policy, [f"user{each}" for each in rng.integers(ids, size=1000)])
    assert policy.features.width <= FEATURES.width + MOST_ARRIVALS * (ids == 300)
    assert policy._rule.stamps[0].turn <= 5
    assert len(policy._newcomers.counts) <= 500
    assert "user" not in str(policy._describe()["newcomers"])


def test_a_new_item_brings_its_category():
    items = {arm: {"kind": "hat" if arm < "c" else "coat"} for arm in ARMS}
    policy = sc.ContextualThompson(ARMS, features=1, items=items, seed=0)
    policy.update_many([[0]] * 50, ARMS * 10, [1, 1, 0, 0, 0] * 10)
    policy.add_arm("kite", {"kind": "toy"})
    policy.add_arm("ball", {"kind": "toy"})
    assert policy._rule.item_features.categories["kind"] == ("coat", "hat", "toy")
    before = policy.predict([0])["ball"].mean
    policy.update_many([[0]] * 30, ["kite"] * 30, [1] * 30)
    assert policy.predict([0])["ball"].mean > before
    assert copy.copy(policy).predict([0]) == policy.predict([0])


def test_a_refused_batch_admits_no_category():
    policy = sc.LinUCB(ARMS, features=FEATURES)
    before = policy._describe()
    with pytest.raises(ValueError, match="row 19"):
        policy.update_many({"land": ["it"] * 20}, ["a"] * 20, [0] * 19 + [2])
    assert policy._describe() == before


@pytest.mark.parametrize("shape", [{}, {"items": ITEMS}], ids=["own", "items"])
def test_threads_lose_no_row_while_categories_grow(shape):
    policy = sc.ContextualThompson(ARMS, features=FEATURES, seed=0, **shape)

    def work(thread):
        for step in range(300):
            context = {"land": f"n{(step // 12) * 4 + thread}"}
            if step % 3:
                policy.update(context, policy.select(context), step % 2)
            else:
                policy.update_many([context], policy.select_many([context]).arms, [step % 2])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert policy.counts.sum() == 1200
    assert len(set(policy.features.categories["land"])) == 2 + MOST_ARRIVALS
    assert np.isfinite(means_of(policy, {})).all()
