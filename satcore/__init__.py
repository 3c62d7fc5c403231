"""Satisficing bandits: settle for any option whose mean reward reaches a threshold."""

from satcore._state import StateError
from satcore.bandits import (
    UCB1,
    Bandit,
    BernoulliBandit,
    CandidateSat,
    CategoricalBandit,
    EpsilonGreedy,
    GaussianBandit,
    Policy,
    PotentialSat,
    RiskSensitiveSat,
    SatThompson,
    SatUCB,
    SatUCBPlus,
    SatUCL,
    SimpleSat,
    Status,
    Thompson,
    UncertainUCB,
    load,
)
from satcore.evaluation import Evaluator, MDPEvaluator, MDPResult, Result, Results
from satcore.graph import Cycle, max_mean_cycle

__version__ = "0.1.0"

__all__ = [
    "UCB1",
    "Bandit",
    "BernoulliBandit",
    "CandidateSat",
    "CategoricalBandit",
    "Cycle",
    "EpsilonGreedy",
    "Evaluator",
    "GaussianBandit",
    "MDPEvaluator",
    "MDPResult",
    "Policy",
    "PotentialSat",
    "Result",
    "Results",
    "RiskSensitiveSat",
    "SatThompson",
    "SatUCB",
    "SatUCBPlus",
    "SatUCL",
    "SimpleSat",
    "StateError",
    "Status",
    "Thompson",
    "UncertainUCB",
    "load",
    "max_mean_cycle",
]
