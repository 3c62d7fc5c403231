"""In an episodic task, doing nothing scores badly and finishing scores well."""

import pickle
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

import satcore as sc
from satcore import mdp
from support_mdp import Variant, walk

CLIFF = mdp.from_gymnasium(CliffWalkingEnv(), rescale=True)
BEST = mdp.solve(CLIFF)


class Fixed:
    def __init__(self, policy, _rng):
        self.policy = policy

    def select(self, state):
        return self.policy[state]

    def update(self, *_):
        pass


def returns(env, policy=None):
    """Give an episode's mean reward under a policy, or the best, from the environment's table."""
    chances, successors, rewards, ends = np.zeros((4, len(env.P), len(env.P[0]), 3))
    for pair in np.ndindex(chances.shape[:2]):
        for i, outcome in enumerate(env.P[pair[0]][pair[1]]):
            for table, value in zip((chances, successors, rewards, ends), outcome, strict=True):
                table[*pair, i] = value
    values = np.zeros(len(env.P))
    for _ in range(2000):
        scores = (chances * (rewards + (1 - ends) * values[successors.astype(int)])).sum(axis=2)
        values = scores.max(axis=1) if policy is None else scores[range(len(values)), policy]
    return env.initial_state_distrib @ values


def lake_with(reward_of_cell, **options):
    env = FrozenLakeEnv(**options)
    for moves in env.P.values():
        for action, outcomes in moves.items():
            moves[action] = [(p, s, reward_of_cell[env.desc.flat[s]], e) for p, s, _, e in outcomes]
    return env


COSTS = {b"S": -1, b"F": -1, b"G": -1, b"H": -100}


@pytest.mark.parametrize(
    "env",
    [
        CliffWalkingEnv(),
        CliffWalkingEnv(is_slippery=True),
        lake_with(COSTS),
        lake_with(COSTS, is_slippery=False),
        lake_with(COSTS, map_name="8x8"),
    ],
)
def test_where_every_step_costs_the_best_gain_has_the_best_return(env):
    """On the lakes, too large a reward for ending would make a hole the best way out."""
    model = mdp.from_gymnasium(env)
    solution = mdp.solve(model)
    assert returns(env, solution.policy) == pytest.approx(returns(env))
    assert model.end_reward >= -returns(env) - 1e-6
    assert solution.gain[0] > -1e-9


@pytest.mark.parametrize("env", [FrozenLakeEnv(), TaxiEnv(), TaxiEnv(is_rainy=True)])
def test_a_task_that_pays_for_finishing_keeps_its_rewards(env):
    model = mdp.from_gymnasium(env)
    assert model.end_reward == 0
    assert (model.rewards == mdp.from_gymnasium(env, end_reward=0).rewards).all()


@pytest.mark.parametrize(
    ("env", "idle"),
    [
        (CliffWalkingEnv(), 3),
        (CliffWalkingEnv(is_slippery=True), 3),
        (FrozenLakeEnv(), 3),
        (TaxiEnv(), 1),
    ],
)
def test_standing_still_is_bad_by_every_measure(env, idle):
    model, start = mdp.from_gymnasium(env), env.reset(seed=0)[0]
    best = mdp.solve(model)
    policies = {"idle": [idle] * model.n_states, "best": best.policy}
    results = sc.MDPEvaluator(model, 2000, 2, seed=0, start=start, window=1000).run(
        {name: partial(Fixed, policy) for name, policy in policies.items()}
    )
    lost = 2000 * (best.gain[start] - model.rewards[start, idle])
    assert lost > 30
    assert results["idle"].regret[:, -1] == pytest.approx(lost)
    assert results["idle"].satisficing_regret[:, -1] == pytest.approx(lost)
    assert results["idle"].window_shortfall[:, -1] == pytest.approx(lost / 1000)
    assert (results["idle"].unsatisfying_steps[:, -1] == 2000).all()
    assert not results["idle"].episodes.any()
    assert not results["best"].unsatisfying_steps.any()
    assert (results["best"].episodes[:, -1] > 20).all()


def test_episodes_are_counted_only_where_there_are_any():
    results = sc.MDPEvaluator(CLIFF, 130, 1, start=36).run({"it": partial(Fixed, BEST.policy)})
    assert results["it"].episodes[0, -1] == 10
    assert "Episodes" in str(pickle.loads(pickle.dumps(results)))
    results = sc.MDPEvaluator(mdp.river_swim(), 10, 1).run({"it": mdp.PSRL(6, 2)})
    assert results["it"].episodes is None
    assert "Episodes" not in str(results)


@pytest.mark.parametrize(
    ("name", "steps"),
    [("SatPSRL", 50_000), ("SatCycle", 1000), ("SatRL", 100_000), ("SatUCRL", 200_000)],
)
@pytest.mark.parametrize("seed", range(2))
def test_learners_reach_the_goal_of_cliff_walking(name, steps, seed):
    learner = Variant(name, {}).learner(48, 4, BEST.gain[36], seed)
    list(walk(learner, CLIFF, steps, 36))
    learner.select(36)
    assert learner.policy is not None
    assert returns(CliffWalkingEnv(), learner.policy) == -13


@pytest.mark.parametrize("reward", [lambda r: (r + 100) / 100, lambda r: r + 1])
def test_a_task_that_does_not_say_whether_to_finish_is_refused(reward):
    env = gymnasium.wrappers.TransformReward(CliffWalkingEnv(), reward)
    with pytest.raises(ValueError, match=r"never ends an episode.*end_reward"):
        sc.MDPEvaluator(mdp.from_gymnasium(env))
    for end_reward in (0, 1):
        evaluator = sc.MDPEvaluator(mdp.from_gymnasium(env, end_reward=end_reward), 130, 1)
        regret = evaluator.run({"it": partial(Fixed, [3] * 48)})["it"].regret[0, -1]
        assert regret == pytest.approx(10 * end_reward, abs=1e-9)


def test_a_task_that_cannot_end_gets_no_end_reward():
    env = lake_with(COSTS, desc=["SF"])
    assert mdp.from_gymnasium(env).end_reward == 0


def test_bad_options_and_rewards():
    with pytest.raises(ValueError, match="end_reward must be a finite"):
        mdp.from_gymnasium(CliffWalkingEnv(), end_reward=np.nan)
    with pytest.raises(ValueError, match="rescale=True"):
        sc.MDPEvaluator(mdp.from_gymnasium(CliffWalkingEnv())).run({"it": mdp.PSRL(48, 4)})
