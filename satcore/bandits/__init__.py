"""Bandit policies and environments."""

from satcore.bandits._environments import (
    Bandit,
    BernoulliBandit,
    CategoricalBandit,
    GaussianBandit,
)
from satcore.bandits._greedy import EpsilonGreedy, PotentialSat, SimpleSat
from satcore.bandits._margins import CandidateSat, RiskSensitiveSat
from satcore.bandits._policy import Policy, load
from satcore.bandits._status import Status
from satcore.bandits._thompson import SatThompson, Thompson
from satcore.bandits._thresholds import AboveControl, WithinBest
from satcore.bandits._ucb import UCB1, SatUCB, SatUCBPlus, SatUCL, UncertainUCB
from satcore.bandits._verdict.judge import verdict
from satcore.bandits._verdict.record import Verdict

__all__ = [
    "UCB1",
    "AboveControl",
    "Bandit",
    "BernoulliBandit",
    "CandidateSat",
    "CategoricalBandit",
    "EpsilonGreedy",
    "GaussianBandit",
    "Policy",
    "PotentialSat",
    "RiskSensitiveSat",
    "SatThompson",
    "SatUCB",
    "SatUCBPlus",
    "SatUCL",
    "SimpleSat",
    "Status",
    "Thompson",
    "UncertainUCB",
    "Verdict",
    "WithinBest",
    "load",
    "verdict",
]
