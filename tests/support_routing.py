"""What the tests of the two cheapest policies share."""

import random
from dataclasses import dataclass

import pytest

import satcore as sc

COSTS = {"small": 1.0, "medium": 4.0, "large": 20.0}
MEANS = {"small": 0.6, "medium": 0.85, "large": 0.95}
LEVEL, LEAST_COST = 0.75, 2.8  # two fifths of the traffic can go to the small arm
SLOW = {"slow": sc.AtMost(0.1)}
TASKS = [{"task": task, "size": size} for task in ("chat", "proof") for size in (1.0, 2.0, 4.0)]


@dataclass(frozen=True)
class Kind:
    """One of the two policies. `context` is what its calls take first."""

    name: str
    context: tuple

    def __str__(self):
        return self.name

    def policy(self, costs=COSTS, threshold=LEVEL, seed=0, **options):
        options |= {"features": sc.Features.from_sample(TASKS)} if self.context else {}
        return getattr(sc, self.name)(costs, threshold, seed=seed, **options)

    def load(self, path, **options):
        return (sc.contextual if self.context else sc).load(path, **options)

    def serve(self, policy, steps, means=MEANS, seed=0, graded=1, draw=None, measure=None):
        """The choices on rewards that the context has no effect on. `measure` gives the metrics."""
        rng, choices = random.Random(seed), []
        for _ in range(steps):
            context = [rng.choice(TASKS)] if self.context else []
            choices.append(arm := policy.select(*context))
            reward = draw(rng, means[arm]) if draw else float(rng.random() < means[arm])
            policy.update(*context, arm, reward if rng.random() < graded else None)
            if measure:
                policy.record(*context, arm, measure(rng, arm))
        return choices


PLAIN, CONTEXTUAL = Kind("Cheapest", ()), Kind("ContextualCheapest", (TASKS[1],))
both_kinds = pytest.mark.parametrize("kind", [PLAIN, CONTEXTUAL], ids=str)


def mean_over(choices, table):
    return sum(table[arm] for arm in choices) / len(choices)


def any_metrics(rng, _):
    return {"cost": 5 * rng.random(), "slow": rng.random() < 0.1}
