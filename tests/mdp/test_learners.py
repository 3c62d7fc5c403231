"""Every learner against its reference, choice by choice."""

import itertools

import numpy as np
import pytest
from scipy import stats

from reference.planning import policy_gain
from satcore import mdp
from support import assert_drawn_from
from support_mdp import Variant, awkward_model, dense, every_rule, every_variant, walk


def compare(variant, model, threshold, steps, warm_start=()):
    variant = Variant(variant.name, {**variant.options, "allowed": model.allowed})
    size = model.n_states, model.n_actions
    learner, reference = variant.learner(*size, threshold), variant.reference(*size, threshold)
    for step in warm_start:
        learner.update(*step)
        reference.update(*step)
    for step in walk(learner, model, steps):
        reference.check(*step[:2], learner.policy)
        reference.update(*step)
    np.testing.assert_array_equal(learner.counts, reference.visits)
    np.testing.assert_array_equal(
        learner.means, reference.sums / np.where(reference.visits, reference.visits, np.nan)
    )
    return learner


@every_variant
@pytest.mark.parametrize("margin", [-0.05, 0.1])
@pytest.mark.parametrize("seed", [0, 1])
def test_choice_by_choice(variant, margin, seed):
    model = variant.model(seed)
    steps = {"UCRL2": 12_000, "SatUCRL": 12_000, "SatCycle": 400}.get(variant.name, 2000)
    compare(variant, model, mdp.solve(model).gain[0] + margin, steps)


@every_variant
@pytest.mark.parametrize("seed", range(3))
def test_choice_by_choice_where_states_do_not_communicate(variant, seed):
    rng = np.random.default_rng(seed)
    transitions, rewards = awkward_model(rng, 7, 2, "multichain")
    model = mdp.TabularMDP(transitions, abs(rewards), seed=seed)
    if variant.name == "SatCycle":
        successors = transitions.argmax(axis=2)
        model = mdp.DeterministicMDP(successors, rewards, noise="gaussian", seed=seed)
    compare(variant, model, 0.4, 300)


@every_variant
@pytest.mark.parametrize("threshold", [0.4, 0.95])
def test_choice_by_choice_where_states_lack_actions(variant, threshold):
    rng = np.random.default_rng(0)
    allowed = (rng.random((5, 4)) < 0.4) | np.eye(4, dtype=bool)[rng.integers(4, size=5)]
    whole = mdp.random_mdp(5, 4, successors=1 if variant.name == "SatCycle" else 3, seed=0)
    model = mdp.TabularMDP(whole.transitions, whole.rewards, allowed=allowed, seed=0)
    compare(variant, model, threshold, 1200)


@pytest.mark.parametrize("margin", [-0.05, 0.1])
def test_sat_rl_beside_a_state_that_it_cannot_reach(margin):
    whole = mdp.random_mdp(4, 2, successors=2, seed=0)
    transitions = np.pad(dense(whole), [(0, 1), (0, 0), (0, 1)])
    transitions[4, :, 4] = 1
    model = mdp.TabularMDP(transitions, np.pad(whole.rewards, [(0, 1), (0, 0)]), seed=0)
    learner = compare(Variant("SatRL", {}), model, mdp.solve(whole).gain[0] + margin, 1500)
    assert (learner.policy is not None) == (margin < 0)


@pytest.mark.parametrize("name", ["UCRL2", "GOSPRL"])
@pytest.mark.parametrize("seed", range(6))
def test_plans_where_confidence_sets_are_narrow(name, seed):
    """From a cold start, optimism hides the transitions for a long time."""
    model, rng = mdp.random_mdp(5, 3, successors=2, seed=seed), np.random.default_rng(seed)
    counts = rng.integers(300, 4000, (5, 3))
    pairs = [pair for pair in np.ndindex(5, 3) for _ in range(counts[pair])]
    targets = counts + 30 * (np.arange(5) == 4)[:, None]
    variant = Variant(name, {"targets": targets} if name == "GOSPRL" else {})
    compare(variant, model, None, 200, [(*pair, *model.step(*pair)) for pair in pairs])


@pytest.mark.parametrize("name", ["PSRL", "SatPSRL"])
def test_a_drawn_policy_follows_the_posterior(name):
    variant, rng = Variant(name, {}), np.random.default_rng(0)
    steps = [(0, 0, 0.5, 0)] * 6 + [(0, 1, 0, 1)] * 3 + [(1, 0, 1, 1), (1, 1, 1, 0), (1, 1, 0, 0)]
    policies, counts = list(itertools.product(range(2), repeat=2)), np.zeros((2, 4))
    reference = variant.reference(2, 2, 2.0)
    for step in steps:
        reference.update(*step)
    for seed in range(800):
        learner = variant.learner(2, 2, 2.0, seed)
        for step in steps:
            learner.update(*step)
        learner.select(0)
        model = reference.draw_model(rng)
        counts[0, policies.index(tuple(learner.policy))] += 1
        counts[1, np.argmax([policy_gain(*model, list(each))[0] for each in policies])] += 1
    assert stats.chi2_contingency(counts).pvalue > 1e-3


def generator_of(learner):
    """Give a NumPy generator that goes on as the learner's stream does."""
    bits = np.random.SFC64()
    words = np.array([int(word, 16) for word in learner._saved()[1]["sfc64"]], np.uint64)
    bits.state = {**bits.state, "state": {"state": words}}
    return np.random.Generator(bits)


@pytest.mark.parametrize("name", ["PSRL", "SatPSRL"])
@pytest.mark.parametrize("samples", [0, 30, 10**6])
def test_on_a_large_model_each_policy_is_the_best_of_the_pooled_draw(name, samples):
    """With the most samples the draw mixes slowly, and is planned in full."""
    grid, rng = mdp.grid_world(2, 35), np.random.default_rng(0)
    allowed = (rng.random((70, 4)) < 0.8) | [False, True, False, False]
    model = mdp.TabularMDP(grid.transitions, grid.rewards, allowed=allowed, seed=0)
    variant = Variant(name, {"allowed": allowed})
    learner, reference = variant.learner(70, 4, 2.0), variant.reference(70, 4, 2.0)
    moves = (samples * dense(grid)).round().reshape(280, 70)
    reference.moves, reference.sums = moves.reshape(70, 4, 70), samples * grid.rewards
    body, state = learner._describe(), 0
    body["memory"]["sums"] = reference.sums.ravel().tolist()
    body["memory"]["transitions"] = np.c_[np.argwhere(moves), moves[moves > 0]].ravel().tolist()
    learner = type(learner).__new__(type(learner))
    learner._resume(body)
    for _ in range(40):
        rng, plans = generator_of(learner), not reference.continues(state)
        action = learner.select(state)
        if plans:
            transitions, rewards = reference.draw_pooled_model(rng)
            chain, earned = (each[range(70), learner.policy] for each in (transitions, rewards))
            bias = np.linalg.solve(np.eye(70) - chain + 1 / 70, earned)
            scores = rewards + transitions @ bias
            assert (scores.max(axis=1) - scores[range(70), learner.policy]).max() < 1e-6
            reference.plan(learner.policy)
        reference.follow(state, action)
        step = state, action, *model.step(state, action)
        learner.update(*step)
        reference.update(*step)
        state = step[-1]


def test_a_pooled_row_has_its_posterior():
    reference, rng = Variant("PSRL", {}).reference(70, 1, None), np.random.default_rng(0)
    reference.moves[0, 0, :2] = 40, 3
    rows = np.array([reference.draw_pooled_model(rng)[0][0, 0] for _ in range(400)])
    for state, count in enumerate([40, 3, 0]):
        assert stats.kstest(rows[:, state], stats.beta(1 + count, 112 - count).cdf).pvalue > 1e-3


@every_variant
@pytest.mark.parametrize("tried", [0, 5])
def test_ties_favour_no_action(variant, tried):
    def first_action(seed):
        learner = variant.learner(1, 3, seed=seed)
        for action in list(range(3)) * tried:
            learner.update(0, action, 1.0, 0)
        return learner.select(0)

    assert_drawn_from([first_action(seed) for seed in range(400)], dict.fromkeys(range(3), 1 / 3))


@pytest.mark.parametrize("planner", ["howard", "karp", "value_iteration"])
def test_sat_cycle_breaks_ties_afresh_in_each_episode(planner):
    model = mdp.DeterministicMDP([[0, 0, 0]], [[1, 0, 1]])
    actions = [step[1] for step in walk(mdp.SatCycle(1, 3, 1, planner=planner, seed=0), model, 999)]
    assert_drawn_from(actions[3:], {0: 0.5, 2: 0.5})


def test_gosprl_meets_every_reachable_target_and_then_plays_uniformly():
    river, targets = mdp.river_swim(seed=0), np.arange(12).reshape(6, 2) * 9
    learner = mdp.GOSPRL(6, 2, targets=targets, seed=0)
    beside_an_island = mdp.GOSPRL(7, 2, targets=30, seed=0)
    for each in (learner, beside_an_island):
        assert len(list(walk(each, river, 60_000))) == each.counts.sum()
    assert (learner.counts >= targets).all()
    assert (beside_an_island.counts[:6] >= 30).all()
    assert_drawn_from([learner.select(3) for _ in range(1000)], {0: 0.5, 1: 0.5})


@every_rule
def test_a_learner_follows_a_user_who_ignores_it(variant):
    learner, rng = variant.learner(), np.random.default_rng(0)
    for state, action, asked in rng.integers([4, 2, 4], size=(500, 3)):
        assert learner.select(asked) in (0, 1)
        learner.update(state, action, rng.random(), (state + action) % 4)
    assert learner.counts.sum() == 500
