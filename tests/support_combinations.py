"""Makes and plays what the columns of "What combines" in docs/policies.md name."""

import numpy as np
import pandas as pd

import satcore as sc
from satcore import logs
from satcore.serving import Experiments, Recommender
from support_serving import WINDOW, Clock

ARMS = ["a", "b"]
PLAIN = sc.Features.from_sample({"x": [-1.0, 1.0]})
SIDES = [{"x": -1.0}, {"x": 1.0}]


def make(name, threshold=0.7, features=PLAIN, **options):
    """Make what a column names. The arm "b" is the dearer one."""
    if name == "Experiments":
        return Experiments(threshold, window=WINDOW, secret="key", seed=0, **options)
    if name.startswith("Contextual"):
        options["features"] = features
    arms = {"a": 1.0, "b": 2.0} if name.endswith("Cheapest") else ARMS
    return getattr(sc, name)(arms, threshold, seed=0, **options)


class Bare:
    """Plays a policy of either kind."""

    def __init__(self, policy):
        self.subject = policy

    def step(self, context, pay, metrics=None, pairs=None):
        policy = self.subject
        first = [context] if isinstance(policy, sc.ContextualPolicy) else []
        arm = policy.select(*first, **({} if pairs is None else {"pairs": pairs}))
        pair = {} if pairs is None else {"pair": pairs[policy.arms.index(arm)]}
        policy.update(*first, arm, pay(arm), **pair)
        if metrics:
            policy.record(*first, arm, metrics(arm))
        return arm

    def last_change(self):
        subject = self.subject
        is_contextual = isinstance(subject, sc.ContextualPolicy)
        return (subject if is_contextual else subject.status()).last_change


class Live:
    """Plays a Recommender or a test, and closes the windows at every 50th step."""

    def __init__(self, subject, clock, has_context=False):
        self.subject, self.clock, self.has_context, self.steps = subject, clock, has_context, 0
        self.key = "test" if isinstance(subject, Experiments) else ""

    def step(self, context, pay, metrics=None, pairs=None):
        request = {"context": context, "pairs": pairs} if self.has_context else {}
        request |= {} if pairs is None else {"among": ARMS}
        decision = self.subject.decide(self.key, **request)
        self.subject.reward(decision.ticket, pay(decision.arm))
        if metrics:
            self.subject.record(decision.ticket, metrics(decision.arm))
        self.steps += 1
        if self.steps % 50 == 0:
            self.clock.time += 2 * WINDOW
            self.subject.sync()
        return decision.arm

    def last_change(self):
        return self.subject.status(self.key).last_change


def recommender(policy, **options):
    usual = {"window": 1, "sync_every": 2, "missing": "zero", "secret": "key", "seed": 0}
    return Recommender(policy, **usual | options)


def served(policy):
    clock = Clock()
    return Live(
        recommender(policy, clock=clock, window=WINDOW, sync_every=None),
        clock,
        isinstance(policy, sc.ContextualPolicy),
    )


def embedding(side, rng):
    return np.linspace(1, 2, 40) * (2 * side - 1) + 0.1 * rng.normal(size=40)


def reloaded(policy, folder):
    policy.save(folder / "policy.json")
    load = sc.contextual.load if isinstance(policy, sc.ContextualPolicy) else sc.load
    return load(folder / "policy.json")


def race(entrant, env):
    evaluator = sc.Evaluator(env, 1000, 1, seed=0, workers=1, traffic=sc.Traffic(20))
    return evaluator.run({"it": entrant})["it"]


def races(entrant):
    return race(entrant, sc.ContextualBandit(SIDES, [[0.1, 0.9]] * 2)).pulls[0, 1] > 650


def uniform_log(columns, arms, rewards):
    frame = pd.DataFrame({**columns, "arm": arms, "reward": rewards, "propensity": 0.5})
    return logs.read(frame, features=list(columns))
