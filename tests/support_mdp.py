"""What the MDP tests share: every variant of every learner, and random models."""

import inspect
from dataclasses import dataclass

import numpy as np
import pytest

from reference import learners
from satcore import mdp
from satcore._resumable import own_rules


@dataclass(frozen=True)
class Variant:
    name: str
    options: dict

    def __str__(self):
        return "-".join([self.name, *map(str, self.options.values())])

    def arguments(self, threshold):
        satisfices = "threshold" in inspect.signature(getattr(mdp, self.name)).parameters
        return {**self.options, "threshold": threshold} if satisfices else self.options

    def learner(self, states=4, actions=2, threshold=0.5, seed=0):
        return getattr(mdp, self.name)(states, actions, **self.arguments(threshold), seed=seed)

    def reference(self, states, actions, threshold):
        return getattr(learners, self.name)(states, actions, **self.arguments(threshold))

    def model(self, seed=0):
        """A communicating one of 4 states and 2 actions, of the kind that it can learn."""
        if self.name == "SatCycle":
            return mdp.random_deterministic_mdp(4, 2, seed=seed)
        return mdp.random_mdp(4, 2, successors=2, seed=seed)


RULES = own_rules(mdp.Learner)
VARIANTS = [Variant(name, each) for name in RULES for each in getattr(learners, name).VARIANTS]
every_variant = pytest.mark.parametrize("variant", VARIANTS, ids=str)
every_rule = pytest.mark.parametrize("variant", [Variant(name, {}) for name in RULES], ids=str)


def dense(model):
    return model.transitions.toarray().reshape(model.n_states, model.n_actions, -1)


def walk(learner, model, steps, state=0):
    """Gives each step after its select and before its update."""
    for _ in range(steps):
        action = learner.select(state)
        reward, next_state = model.step(state, action)
        yield state, action, reward, next_state
        learner.update(state, action, reward, next_state)
        state = next_state


def awkward_model(rng, states, actions, kind):
    """Dense arrays. Successors are few, so several classes and transient states are common."""
    transitions, period = np.zeros((states, actions, states)), rng.integers(2, 4)
    for state, action in np.ndindex(states, actions):
        choices = {
            "any": np.arange(states),
            "periodic": np.arange((state + 1) % period, states, period),
            "multichain": np.arange(state // 3 * 3, min(states, state + rng.choice([2, 2, 7]))),
        }[kind]
        size = rng.choice([1, 1, 2, 3])
        np.add.at(transitions[state, action], rng.choice(choices, size), rng.dirichlet([3] * size))
    return transitions, rng.integers(-4, 5, (states, actions)) / 4
