"""Long vectors as features, and the large models that they make."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import satcore as sc
from reference.model_scores import blank, scores_of, with_constant
from satcore._core.contextual import learning, vectors
from support_contextual import means_of

RNG = np.random.default_rng(0)
HIDDEN = RNG.normal(size=(1500, 4))
EMBEDDINGS = HIDDEN @ RNG.normal(size=(4, 100)) + 0.1 * RNG.normal(size=(1500, 100)) + 5
FEATURES = sc.Features.from_sample({"text": EMBEDDINGS[:300]})


def test_a_vector_becomes_its_place_along_the_leading_directions():
    entries = np.array([FEATURES.encode({"text": row}) for row in EMBEDDINGS[:300]])
    assert entries.shape == (300, 32)
    left, spreads, _ = np.linalg.svd(EMBEDDINGS[:300] - EMBEDDINGS[:300].mean(0), False)
    expected = np.abs(left * spreads)[:, :4] / np.sqrt(np.mean(spreads[:32] ** 2) / 300)
    assert np.abs(entries[:, :4]) == pytest.approx(expected, rel=0.01, abs=0.01)
    assert not FEATURES.encode({}).any()


def test_a_taste_is_learned_from_a_vector_in_any_form():
    policy, arms = sc.ContextualSatThompson(2, 0.6, features=FEATURES, seed=0), np.arange(1500) % 2
    clicks = np.random.default_rng(1).random(1500) < expit(3 * HIDDEN[:, 0] * (2 * arms - 1))
    policy.update_many({"text": EMBEDDINGS}, arms, clicks)
    rows = EMBEDDINGS[:200]
    forms = rows, pd.DataFrame({"text": list(rows)}), [{"text": list(row)} for row in rows]
    found = [copy.copy(policy).select_many(form).arms for form in (*forms, sparse.csr_array(rows))]
    assert all(each == found[0] for each in found)
    assert np.mean(found[0] == (HIDDEN[:200, 0] > 0)) > 0.9
    assert (means_of(policy, rows[0]) == means_of(policy, {"text": rows[0]})).all()


def test_numbered_columns_become_a_vector_if_the_model_would_be_too_large():
    frame = pd.DataFrame(EMBEDDINGS[:300]).add_prefix("e")
    items = dict(enumerate(np.random.default_rng(0).normal(size=(4, 21))))
    policy = sc.LinUCB(4, features=sc.Features.from_sample(frame), items=items)
    assert (policy.features.width, policy.features.names) == (32, tuple(frame))
    expected = FEATURES.encode(EMBEDDINGS[0])
    for context in (frame.iloc[0].to_dict(), frame.iloc[0], EMBEDDINGS[0]):
        assert policy.features.encode(context) == pytest.approx(expected)
    assert copy.copy(policy.features) == policy.features


@pytest.mark.parametrize(
    "bad",
    [
        *([98765.0] * size for size in (0, 99, 5000)),
        *([each] * 100 for each in (98765e100, "98765")),
        *("98765", 98765.0, [[98765.0] * 100], [[98765.0], 2.0], {98765.0}),
    ],
    ids=range(10),
)
def test_a_bad_vector_is_named_and_changes_nothing(bad):
    policy = sc.ContextualThompson(2, features=FEATURES, seed=0)
    before, rows = policy._describe(), [{"text": EMBEDDINGS[0]}, {"text": bad}]
    for call, start in (
        (lambda: policy.select(rows[1]), ""),
        (lambda: policy.update(rows[1], 0, 1), ""),
        (lambda: policy.select_many(rows), "row 1: "),
        (lambda: policy.update_many(rows, [0, 0], [1, 1]), "row 1: "),
        (lambda: sc.Features.from_sample(rows), ""),
    ):
        with pytest.raises((TypeError, ValueError), match=f"^{start}.*feature 'text'") as error:
            call()
        assert "8765" not in str(error.value)
    assert policy._describe() == before


@pytest.mark.parametrize("item", [0, 6], ids=["own", "231 shared weights"])
@pytest.mark.parametrize("family", ["bernoulli", "revenue"])
def test_every_vector_path_gives_the_same_bits(item, family):
    rng, outcomes = np.random.default_rng(0), []
    items = dict(enumerate(rng.normal(size=(21, item)))) if item else None
    rewards = (rng.random(600) < 0.3) * (rng.gamma(2, 9, 600) if family == "revenue" else 1)
    try:
        for path in vectors.paths():
            vectors.use_path(path)
            policy = sc.ContextualSatThompson(
                21, 0.9, features=FEATURES, items=items, family=family, seed=0
            )
            policy.update_many(EMBEDDINGS[:500], np.arange(500) % 20, rewards[:500])
            for row, reward in zip(EMBEDDINGS[500:600], rewards[500:], strict=True):
                policy.update(row, policy.select(row), reward)
            choices = policy.select_many(EMBEDDINGS[:99])
            outcomes.append((policy._describe(), choices.arms, choices.propensities.tolist()))
    finally:
        vectors.use_path(vectors.paths()[0])
    assert all(each == outcomes[0] for each in outcomes)


def test_a_large_held_model_stays_near_rank_one():
    rng, rows = np.random.default_rng(0), 4000
    items, arms = rng.normal(size=(40, 14)), rng.integers(40, size=rows, dtype=np.int32)
    inputs = with_constant(rng.normal(size=(rows, 14)))
    tastes = with_constant(items) @ rng.normal(size=(15, 15)) * 0.06
    clicks = (rng.random(rows) < expit((tastes[arms] * inputs).sum(axis=1) - 2)).astype(float)
    held, stepped = (blank(items, 14, variance=0.01) for _ in range(2))
    sites = learning.learn_rows(held, arms, inputs, clicks, np.ones(rows))
    parts = (np.split(each, rows // 20) for each in (arms, inputs, clicks, np.ones(rows)))
    exact = np.vstack([learning.learn_rows(stepped, *each) for each in zip(*parts, strict=True)])
    assert (sites != exact).any()
    found, expected = (scores_of(each, arms[:200], inputs[:200]) for each in (held, stepped))
    assert abs((found[0] - expected[0]) / expected[1]).max() < 0.25
    assert found[1] == pytest.approx(expected[1], rel=0.03)
