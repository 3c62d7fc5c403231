"""The two compiled routers against their reference: every arm's chance, at every request."""

import random

import numpy as np
import pytest

import satcore as sc
from reference.routing import COST, Router
from twins import random_limits

COSTS = [0.1, 0.4, 1.0, 3.0, 9.0]
MEANS = [0.55, 0.5, 0.8, 0.86, 0.9]
SLOW = [0.3, 0.05, 0.2, 0.02, 0.1]
CASES = {
    "steady": {},
    "out of reach": {"threshold": 0.97},
    "free": {"threshold": 0.2},
    "few grades": {"graded": 0.2},
    "only grades are updated": {"graded": 0.3, "skips": True},
    "other arms serve": {"graded": 0.5, "skips": True, "diverts": True},
    "bills and prices": {"bills": True},
    "a budget": {"budget": 0.6, "bills": True},
    "within the best": {"slack": 0.1},
    "a fall": {"falls_at": 1200, "requests": 1800},
    "a task that spoils an arm": {"spoils": 0.65},
    "a limit out of reach": {"limit": 0.001, "requests": 60},
    "a limit": {"limit": 0.1, "requests": 120},
}


def play(features, threshold=0.75, graded=1, requests=900, falls_at=None, **options):
    """Tell a policy and its reference the same, and give the reference."""
    slack, limit, budget = options.get("slack", 0), options.get("limit"), options.get("budget")
    costs, level = dict(enumerate(COSTS)), sc.WithinBest(slack) if slack else threshold
    own = {"budget": budget, "limits": limit and {"slow": sc.AtMost(limit)}, "seed": 0}
    policy = sc.Cheapest(costs, level, **own)
    if features:
        policy = sc.ContextualCheapest(costs, level, features=features, **own)
    levels, signs = ([threshold, limit], [1, -1]) if limit else ([threshold], [1])
    reference, rng = Router(COSTS, levels, signs, 1 + features, slack, budget), random.Random(3)
    for request in range(requests):
        numbers = [float(rng.random() < 0.4), *(rng.gauss(5, 2) for _ in range(features))]
        given, context = [numbers[:features]] * bool(features), np.array([1, *numbers[:features]])
        limits = random_limits(rng, list(costs)) if request % 5 == 0 else {}
        chances = policy.probabilities(*given, **limits)
        expected = reference.chances(context, list(chances))
        assert list(chances.values()) == pytest.approx(expected, rel=1e-4, abs=1e-9), request
        arm = policy.select(*given, **limits)
        assert arm in chances
        reference.select(context, arm)
        if options.get("diverts") and request % 3 == 0:
            arm = (arm + 1) % len(COSTS)

        mean = MEANS[arm] + (arm == 0) * (0.1 - options.get("spoils", 0.3) * numbers[0])
        mean *= 0.3 if falls_at and request >= falls_at and arm in (2, 3) else 1
        reward = float(rng.random() < mean) if rng.random() < graded else None
        if reward is not None or not options.get("skips"):
            policy.update(*given, arm, reward)
            reference.update(context, arm, reward)
        if limit:
            policy.record(*given, arm, {"slow": (slow := float(rng.random() < SLOW[arm]))})
            reference.record(context, arm, 1, slow)
        if options.get("bills") and request % 2:
            bill = policy.costs[arm] * (1.2 + 0.2 * numbers[0]) * rng.uniform(0.5, 1.5)
            policy.record(*given, arm, {"cost": bill})
            reference.record(context, arm, COST, bill)
        if options.get("bills") and request == 600:
            policy.set_costs({2: 4.0})
            reference.set_cost(2, 4.0)
    return reference


@pytest.mark.parametrize("features", [0, 8])
@pytest.mark.parametrize("case", CASES)
def test_each_chance_is_the_references(case, features):
    reference = play(features, **CASES[case])
    assert reference.plans > 20
    assert reference.changes > 0 or case != "a fall"
