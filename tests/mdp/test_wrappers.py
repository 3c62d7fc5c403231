"""A model from Gymnasium is the task that its wrappers make, or else it is refused."""

import itertools
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv

import satcore as sc
from satcore import mdp


def lake(**options):
    return gymnasium.make("FrozenLake-v1", **options)


def earned(env, policy, steps):
    """The mean reward of real steps."""
    state, total = env.reset(seed=0)[0], 0
    for _ in range(steps):
        state, reward, terminated, truncated, _ = env.step(int(policy[state]))
        total += reward
        if terminated or truncated:
            state = env.reset()[0]
    return total / steps


def with_a_clock(env):
    """The same task as a model in which the state s after t steps is the state t * S + s."""
    table, limit = env.unwrapped.P, env.spec.max_episode_steps
    size = len(table)
    moves, rewards = np.zeros((limit * size, 4, limit * size)), np.zeros((limit * size, 4))
    for time, state, action in np.ndindex(limit, size, 4):
        for chance, successor, reward, ends in table[state][action]:
            target = 0 if ends or time + 1 == limit else (time + 1) * size + successor
            moves[time * size + state, action, target] += chance
            rewards[time * size + state, action] += chance * reward
    return mdp.TabularMDP(moves, rewards)


def test_action_wrappers_apply_from_the_outside_in():
    env = wrappers.TransformAction(lake(is_slippery=False), lambda a: 3 - a, spaces.Discrete(4))
    env = wrappers.TransformAction(env, lambda a: (2, 1, 0)[a], spaces.Discrete(3))
    model = mdp.from_gymnasium(env)
    solution = mdp.solve(model)
    assert model.n_actions == 3
    assert solution.gain[0] == pytest.approx(earned(env, solution.policy, 60)) == 1 / 6


class Lucky(gymnasium.ActionWrapper):
    rng = np.random.default_rng(0)

    def action(self, action):
        return 0 if self.rng.random() < 0.01 else action


class Shaped(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward + self.unwrapped.s / 100


class Windy(FrozenLakeEnv):
    def step(self, a):
        return super().step(0)


@pytest.mark.parametrize(
    "wrap",
    [
        wrappers.NormalizeReward,
        wrappers.Autoreset,
        wrappers.FlattenObservation,
        lambda env: wrappers.TransformAction(env, lambda a: a + 1, spaces.Discrete(4)),
        lambda env: wrappers.TransformAction(env, lambda a: a - 1, spaces.Discrete(4, start=1)),
        Lucky,
        Shaped,
        lambda _: Windy(),
    ],
)
def test_what_a_table_cannot_show_is_refused_by_name(wrap):
    env = wrap(lake())
    env.reset(seed=0)
    with pytest.raises(ValueError, match=f"{type(env).__name__} .*TabularMDP"):
        mdp.from_gymnasium(wrappers.RecordEpisodeStatistics(env))
    assert env.unwrapped.s == 0


@pytest.mark.parametrize("limit", [3, 4, 9])
def test_under_a_time_limit_gains_are_exact_and_no_policy_is_better(limit):
    env = lake(desc=["SF", "FH", "FG"], max_episode_steps=limit)
    model, exact = pickle.loads(pickle.dumps(mdp.from_gymnasium(env))), with_a_clock(env)
    policies = [[a, b, c, 0, d, 0] for a, b, c, d in itertools.product(range(4), repeat=4)]
    gains = [mdp.gain(exact, np.tile(policy, limit))[0] for policy in policies]
    assert [mdp.gain(model, policy)[0] for policy in policies[::9]] == pytest.approx(gains[::9])
    solution = mdp.solve(model)
    assert solution.gain == pytest.approx([max(gains)] * 6)
    assert mdp.gain(exact, np.tile(solution.policy, limit))[0] == pytest.approx(max(gains))


def test_the_advice_to_a_subclass_can_be_followed():
    with pytest.raises(ValueError, match="the P of a plain FrozenLakeEnv"):
        mdp.from_gymnasium(Windy())
    env = FrozenLakeEnv()
    env.P = {state: dict.fromkeys(moves, moves[0]) for state, moves in env.P.items()}
    assert mdp.solve(mdp.from_gymnasium(env, end_reward=1)).gain[0] > 0


def test_the_shortest_time_limit_counts():
    env = wrappers.TimeLimit(lake(is_slippery=False, max_episode_steps=5), 50)
    assert mdp.solve(mdp.from_gymnasium(env)).gain[0] == 0


@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake8x8-v1"])
def test_the_stock_tasks_can_be_simulated(name):
    model = mdp.from_gymnasium(name)
    endless = mdp.solve(mdp.from_gymnasium(gymnasium.make(name, max_episode_steps=-1)))
    assert mdp.gain(model, endless.policy)[0] <= mdp.solve(model).gain[0] < endless.gain[0]
    result = sc.MDPEvaluator(model, 100, 50, seed=0).run({"": mdp.UCRL2(model.n_states, 4)})[""]
    assert result.regret[:, -1].mean() > 0  # A single lucky run can earn more than the gain.


@pytest.mark.parametrize("simulate", [sc.MDPEvaluator, mdp.to_gymnasium, lambda m: m.step(0, 0)])
def test_a_simulation_refuses_a_time_limit_that_matters(simulate):
    with pytest.raises(ValueError, match=r"TimeLimit.*max_episode_steps=-1"):
        simulate(mdp.from_gymnasium(lake(map_name="8x8")))
    simulate(mdp.from_gymnasium(lake(map_name="8x8", max_episode_steps=-1)))


def test_rescaling_does_not_hide_a_time_limit():
    model = mdp.from_gymnasium(wrappers.TimeLimit(TaxiEnv(), 17), rescale=True)
    with pytest.raises(ValueError, match="TimeLimit"):
        model.step(0, 0)
