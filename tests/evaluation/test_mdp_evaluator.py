import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import satcore as sc
from reference.planning import optimal_gain, policy_gain
from satcore import bounds, mdp
from satcore._core.stream import Stream
from satcore._seeding import Role, entropy_from, seed_of_run
from support_mdp import dense, every_variant, walk

MEASURES = ("regret", "satisficing_regret", "unsatisfying_steps", "window_shortfall")
RIVER = mdp.river_swim()


def race(learner, model=RIVER, **options):
    options = {"horizon": 300, "runs": 4, "threshold": 0.3, "seed": 0, **options}
    return sc.MDPEvaluator(model, **options).run({"it": learner})["it"]


def measures(result):
    return np.array([getattr(result, measure) for measure in MEASURES])


def with_streams_of_run_0(template, model):
    own, outer = (Stream(seed_of_run(entropy_from(0), role, 0), True) for role in Role)
    learner, model = type(template).__new__(type(template)), copy.copy(model)
    learner._resume({**template._describe(), "stream": own.state()})
    model._stream = outer
    return learner, model


@every_variant
def test_the_measures_are_those_of_a_run_from_python(variant):
    model = variant.model(1)
    transitions, means = dense(model), model.rewards
    best = optimal_gain(transitions, means)[2]
    threshold, rewards, expected = best - 0.03, [], []
    template = variant.learner(threshold=threshold)
    template.update(1, 1, *model.step(1, 1))
    learner, twin = with_streams_of_run_0(template, model)
    for state, action, reward, _ in walk(learner, twin, 200, state=2):
        sweeping, level = learner.policy is None, means[state, action]
        if not sweeping:
            level = policy_gain(transitions, means, learner.policy.clip(0))[state]
        rewards.append(reward)
        window = max(threshold - np.mean(rewards[-7:]), 0) * (len(rewards) % 7 == 0)
        shortfall = max(threshold - level, 0)
        expected.append([best - means[state, action], shortfall, sweeping or shortfall > 0, window])
    before = pickle.dumps(template)
    result = race(template, model, horizon=200, runs=1, threshold=threshold, start=2, window=7)
    np.testing.assert_allclose(measures(result)[:, 0].T, np.cumsum(expected, axis=0), atol=1e-6)
    assert pickle.dumps(template) == before


def test_a_run_depends_only_on_the_seed_and_its_number():
    learner = mdp.SatPSRL(6, 2, 0.3)
    alone = measures(race(learner, workers=1))
    assert len(set(alone[0, :, -1])) == 4
    np.testing.assert_array_equal(alone, measures(race(learner, workers=3, runs=6))[:, :4])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        np.testing.assert_array_equal(alone, measures(race(learner, executor=executor)))


def test_an_optimal_policy_reaches_a_threshold_of_the_optimal_gain():
    result = race(mdp.PSRL(1, 1), mdp.DeterministicMDP([[0]], [[0.1]]), threshold=None)
    assert not measures(result)[:3].any()


@pytest.mark.parametrize("planner", ["howard", "karp", "value_iteration"])
@pytest.mark.parametrize("noise", ["bernoulli", "gaussian"])
def test_sat_cycles_unsatisfying_steps_stop_growing(planner, noise):
    """The cycles' means are 0.2, 0.4, 0.5 and 0.9."""
    model = mdp.DeterministicMDP(
        [[0, 1], [0, 2], [2, 1]], [[0.2, 0.3], [0.7, 1], [0.4, 0.8]], noise=noise
    )
    learner = mdp.SatCycle(3, 2, 0.7, planner=planner)
    steps = race(learner, model, horizon=20_000, runs=30, threshold=0.7).unsatisfying_steps
    bound = bounds.michel_theorem_5(3, 2, optimal_gap=0.2, unsatisfying_gap=0.2)
    assert steps[:, -1].tolist() == steps[:, 99].tolist()
    assert 6 <= steps[:, -1].mean() < bound.value


def test_river_swim_against_an_independent_implementation():
    """Ronan Fruit's UCRL2 has a regret of 32,700 ± 2,500."""
    learners = {"UCRL2": mdp.UCRL2(6, 2), "SatUCRL": mdp.SatUCRL(6, 2, 0.3)}
    results = sc.MDPEvaluator(RIVER, 100_000, 100, 0.3, seed=0).run(learners)
    assert 32_700 - 3 * 2500 < results["UCRL2"].regret[:, -1].mean() < 32_700 + 3 * 2500
    assert np.median(results["UCRL2"].unsatisfying_steps[:, -1]) == pytest.approx(71_202, rel=0.15)
    assert 450 < np.median(results["SatUCRL"].unsatisfying_steps[:, -1]) < 4300
    assert "Unsatisfying steps" in str(results)


class Stubborn(mdp.PSRL):
    def select(self, state):
        return 0


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: race(mdp.PSRL(5, 2)), ValueError, "5 states, 2 actions.*6 states"),
        (lambda: race(sc.UCB1(2)), TypeError, "must be a learner"),
        (lambda: race(Stubborn(6, 2)), TypeError, "its own select"),
        (lambda: race(mdp.SatCycle(6, 2, 0)), ValueError, "needs deterministic transitions"),
        (lambda: race(mdp.PSRL(6, 2), mdp.river_swim(noise="gaussian")), ValueError, "Gaussian"),
        (
            lambda: race(mdp.PSRL(1, 1), mdp.DeterministicMDP([[0]], [[2]], noise="none")),
            ValueError,
            r"'it', the model's rewards\[0, 0\] must lie in \[0, 1\]",
        ),
        (lambda: sc.MDPEvaluator(mdp.DeterministicMDP([[0]], [[2]])), ValueError, "bernoulli"),
        (lambda: sc.MDPEvaluator(RIVER, start=6), ValueError, "start must be at most 5"),
        (lambda: sc.MDPEvaluator(RIVER, window=0), ValueError, "window must be at least 1"),
        (lambda: sc.MDPEvaluator(sc.BernoulliBandit([0])), TypeError, "model must be"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("simulate", [sc.MDPEvaluator, mdp.to_gymnasium])
def test_a_model_with_its_own_step_is_refused(simulate):
    class Stuck(mdp.DeterministicMDP):
        def step(self, state, action):
            return 0.0, state

    with pytest.raises(TypeError, match="Stuck has its own step"):
        simulate(Stuck([[0]], [[1]]))
