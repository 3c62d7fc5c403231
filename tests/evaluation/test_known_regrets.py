"""Satisficing regret on the papers' instance, against an independent O(K) implementation."""

import numpy as np
import pytest

import satcore as sc
from support import Variant

MEANS = np.arange(20) / 20
GAUSSIAN, BERNOULLI = sc.GaussianBandit(MEANS), sc.BernoulliBandit(MEANS)


@pytest.mark.parametrize(
    ("env", "variant", "mean", "error"),
    [
        (GAUSSIAN, Variant("SimpleSat", {}), 60.6, 2.9),
        (GAUSSIAN, Variant("PotentialSat", {}), 28.2, 1.0),
        (GAUSSIAN, Variant("SatUCBPlus", {}), 25.2, 0.9),
        (GAUSSIAN, Variant("SatUCBPlus", {"exploit": "ucb"}), 44.9, 1.4),
        (GAUSSIAN, Variant("SatUCBPlus", {"exploit": "mean"}), 47.0, 1.5),
        (GAUSSIAN, Variant("SatUCB", {}), 57.1, 2.4),
        (GAUSSIAN, Variant("RiskSensitiveSat", {}), 29.9, 0.9),
        (GAUSSIAN, Variant("UncertainUCB", {}), 674, 3),
        (GAUSSIAN, Variant("UCB1", {}), 298, 2),
        (GAUSSIAN, Variant("UCB1", {"confidence": "asymptotic"}), 414, 3),
        (BERNOULLI, Variant("SimpleSat", {}), 11.4, 0.3),
        (BERNOULLI, Variant("PotentialSat", {}), 10.2, 0.1),
        (BERNOULLI, Variant("SatUCBPlus", {}), 8.8, 0.1),
        (BERNOULLI, Variant("SatUCB", {}), 9.6, 0.3),
        (BERNOULLI, Variant("RiskSensitiveSat", {}), 8.7, 0.1),
        (BERNOULLI, Variant("UncertainUCB", {}), 675, 1),
        (BERNOULLI, Variant("UCB1", {}), 301, 1),
        (BERNOULLI, Variant("UCB1", {"scale": 0.5}), 87.4, 0.6),
        (BERNOULLI, Variant("Thompson", {}), 33.4, 0.3),
    ],
    ids=str,
)
def test_regret_is_within_three_standard_errors(env, variant, mean, error):
    runs = 200 if variant.name == "Thompson" else 1000
    evaluator = sc.Evaluator(env, 10_000, runs, 0.8, seed=0, checkpoints=1)
    regrets = evaluator.run({"it": variant.policy(20, 0.8)})["it"].satisficing_regret
    assert abs(regrets.mean() - mean) < 3 * np.hypot(error, regrets.std() / np.sqrt(runs))
