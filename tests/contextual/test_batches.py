"""Long batches are learned in runs, and leave what updates by rank one would."""

import numpy as np
import pytest
from scipy.special import expit, logit

from reference.contextual import Reference
from reference.model_scores import blank, scores_of, with_constant
from satcore._core.contextual import learning, solving, vectors
from satcore._core.contextual.blocks import put_blocks, read_blocks
from satcore.contextual._packing import BLOCK_SUMS, packings
from support import assert_answers_ctrl_c

ARMS = 80
# The numbers of a context, an item and a pair. The last two have too few products to sum in bulk.
SIZES = [(7, 7, 0), (10, 5, 3), (4, 12, 0), (24, 1, 0), (2, 0, 50)]


def traffic(rows, rate, sizes=SIZES[0]):
    """Give items, arms, inputs and scores. The last arm is never shown."""
    rng, (context, item, pair) = np.random.default_rng(0), sizes
    items, arms = rng.normal(size=(ARMS, item)), rng.integers(ARMS - 1, size=rows, dtype=np.int32)
    inputs = with_constant(rng.normal(size=(rows, context + pair)))
    tastes = with_constant(items) @ rng.normal(size=(1 + item, 1 + context + pair)) * 0.08
    return items, arms, inputs, logit(rate) + (tastes[arms] * inputs).sum(axis=1)


def clicks_for(scores):
    return (np.random.default_rng(1).random(len(scores)) < expit(scores)).astype(float)


def learn_by_rank_one(model, *columns):
    """Learn in batches that are too short for a run."""
    starts = range(0, len(columns[0]), 10)
    return np.vstack(
        [learning.learn_rows(model, *(each[i : i + 10] for each in columns)) for i in starts]
    )


@pytest.mark.parametrize("sizes", SIZES, ids=str)
@pytest.mark.parametrize("family", ["bernoulli", "gaussian"])
def test_a_batch_leaves_the_joint_posterior_of_its_sites(sizes, family):
    (context, item, pair), rows = sizes, 3000
    items, arms, inputs, scores = traffic(rows, 0.2, sizes)
    model = blank(items, context, pair, logistic=family == "bernoulli", variance=0.1)
    sites = learning.learn_rows(model, arms, inputs, clicks_for(scores), np.ones(rows))
    described = dict(enumerate(items)) if item else None
    reference = Reference(range(ARMS), context, 0.1, family, described, pair)
    parts = inputs[:, 1 : 1 + context], arms, inputs[:, 1 + context :]
    design = np.array([reference.design(*row) for row in zip(*parts, strict=True)])
    covariance = np.linalg.inv(reference.precision + design.T * sites[:, 0] @ design)
    means, deviations = scores_of(model, arms[:99], inputs[:99])
    assert means == pytest.approx(design[:99] @ covariance @ design.T @ sites[:, 1], abs=1e-8)
    assert deviations**2 == pytest.approx((design[:99] @ covariance * design[:99]).sum(axis=1))


def test_a_logistic_batch_is_close_to_the_plain_reference():
    items, arms, inputs, scores = traffic(2500, 0.1)
    model, clicks = blank(items, 7, variance=0.1), clicks_for(scores)
    learning.learn_rows(model, arms, inputs, clicks, np.ones(len(arms)))
    reference = Reference(range(ARMS), 7, 0.1, "bernoulli", dict(enumerate(items)))
    for row in zip(inputs[:, 1:], arms, clicks, strict=True):
        reference.update(*row)
    expected = [reference.scores(inputs[i, 1:], [arms[i]])[0][0] for i in range(50)]
    assert scores_of(model, arms[:50], inputs[:50])[0] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("rows", "rate", "event", "tolerance"),
    [
        (1500, 0.3, None, 0.05),
        (30_000, 0.002, None, 0.05),
        (30_000, 0.5, None, 0.05),
        (30_000, 0.02, "slots", 0.05),
        (30_000, 0.02, "units", 0.05),
        (30_000, 0.02, "sorted", 0.1),
        (30_000, 0.01, "new arm", 0.1),
        (30_000, 0.01, "jump", 0.2),
        (30_000, 0.3, "drop", 0.1),
        (30_000, 0.01, "new feature", 0.5),
    ],
)
def test_runs_agree_with_rank_one_within_a_part_of_a_deviation(rows, rate, event, tolerance):
    items, arms, inputs, scores = traffic(rows, rate)
    exposures, last = np.ones(rows), slice(rows * 7 // 8, None)
    if event == "slots":
        exposures[::2] = 0.3
    elif event == "units":
        inputs[:, 1] = 2020 + 30 * inputs[:, 1]
    elif event == "sorted":
        arms, inputs, scores = (each[arms.argsort()] for each in (arms, inputs, scores))
    elif event == "new arm":
        arms[last], scores[last] = ARMS - 1, -2
    elif event in ("jump", "drop"):
        scores[last] += 4 if event == "jump" else -4
    elif event == "new feature":
        inputs[:, 1] = 0
        inputs[last][::10, 1] = 1
        scores += 3 * inputs[:, 1]
    columns = arms, inputs, clicks_for(scores), exposures
    batched, stepped = blank(items, 7), blank(items, 7)
    sites = learning.learn_rows(batched, *columns)
    assert (sites != learn_by_rank_one(stepped, *columns)).any()
    found, expected = (scores_of(each, arms[-500:], inputs[-500:]) for each in (batched, stepped))
    assert abs((found[0] - expected[0]) / expected[1]).max() < tolerance
    assert found[1] == pytest.approx(expected[1], rel=0.03)


def test_a_linear_model_is_the_same_but_for_rounding():
    items, arms, inputs, scores = traffic(5000, 0.5)
    columns = arms, inputs, scores + clicks_for(scores), np.linspace(0.2, 1, len(arms))
    batched, stepped = (blank(items, 7, logistic=False) for _ in range(2))
    assert (learning.learn_rows(batched, *columns) == learn_by_rank_one(stepped, *columns)).all()
    found, expected = (packings(m)[0].parts(m.common_numbers()) for m in (batched, stepped))
    for name in ("tallies", "prior_variance", "mean", "covariance"):
        assert found[name] == pytest.approx(expected[name], rel=1e-6, abs=1e-9)


def test_every_vector_path_gives_the_same_bits():
    items, arms, inputs, scores = traffic(5000, 0.1, SIZES[1])
    outcomes = set()
    try:
        for path in vectors.paths():
            vectors.use_path(path)
            model = blank(items, 10, 3)
            sites = learning.learn_rows(model, arms, inputs, clicks_for(scores), np.ones(5000))
            outcomes.add(sites.tobytes() + model.common_numbers().tobytes())
    finally:
        vectors.use_path(vectors.paths()[0])
    assert len(outcomes) == 1


def test_a_batch_can_be_taken_back_by_its_sites():
    items, arms, inputs, scores = traffic(5000, 0.1, SIZES[1])
    model, clicks = blank(items, 10, 3, variance=0.1), clicks_for(scores)
    sites = learning.learn_rows(model, arms, inputs, clicks, np.ones(5000))
    learning.add_sites(model, arms, inputs, -np.column_stack([sites, np.ones(5000), clicks]))
    solving.solve(model)
    assert scores_of(model, arms[:99], inputs[:99])[0] == pytest.approx(0, abs=1e-8)


def test_a_run_heeds_ctrl_c():
    setup = """
        from satcore._core.contextual import learning, model
        inputs = np.random.default_rng(0).normal(size=(400_000, 30))
        model = learning.new_model(model.Model(30, 30, 0, True, 1e-6, False), inputs[:99])
        arms, ones = np.zeros(len(inputs), np.int32), np.ones(len(inputs))
    """
    assert_answers_ctrl_c(setup, "learning.learn_rows(model, arms, inputs, ones, ones)")


@pytest.mark.parametrize("sizes", SIZES[1::3], ids=str)
def test_the_sums_of_many_arms_move_to_another_model(sizes):
    items, arms, inputs, scores = traffic(500, 0.2, sizes)
    model, copy = (blank(items, sizes[0], sizes[2]) for _ in range(2))
    learning.learn_rows(model, arms, inputs, clicks_for(scores), np.ones(500))
    learning.learn_rows(copy, arms + 1, inputs, np.ones(500), np.ones(500))
    block, every = packings(model)[1], np.arange(ARMS, dtype=np.int32)
    rows = read_blocks(model, every, block.places(BLOCK_SUMS))
    assert rows[:, 0].tolist() == model.arm_counts().tolist()
    assert rows[3, 1:].tolist() == model.block_numbers(3)[block.places(BLOCK_SUMS)].tolist()
    copy.put_common(model.common_numbers())
    put_blocks(copy, every, block.places(BLOCK_SUMS), rows)
    solving.solve(copy)
    assert not copy.block_numbers(ARMS - 1).any()
    assert scores_of(copy, arms, inputs)[0] == pytest.approx(scores_of(model, arms, inputs)[0])


@pytest.mark.parametrize(
    ("arm", "place", "row"),
    [
        *((arm, 0, [1, 1]) for arm in (-1, 2)),
        *((0, place, [1, 1]) for place in (-1, 10**6)),
        *((0, 0, row) for row in ([1], [-1, 1], [np.nan, 1], [1, np.inf])),
    ],
)
def test_rows_that_do_not_fit_are_refused(arm, place, row):
    model, arms, places = blank(np.zeros((2, 0)), 1), np.int32([arm]), np.intp([place])
    with pytest.raises(ValueError, match=r"place|fit"):
        put_blocks(model, arms, places, np.array([row], float))
    assert not model.arm_counts().any()
    if arm or place:
        with pytest.raises(ValueError, match="place"):
            read_blocks(model, arms, places)
