"""Bandit policies and environments."""

from satcore.bandits._environments import (
    Bandit,
    BernoulliBandit,
    CategoricalBandit,
    GaussianBandit,
)
from satcore.bandits._greedy import EpsilonGreedy, PotentialSat, SimpleSat
from satcore.bandits._policy import Policy, load
from satcore.bandits._status import Status
from satcore.bandits._thompson import SatThompson, Thompson
from satcore.bandits._ucb import UCB1, SatUCB, SatUCBPlus, UncertainUCB

__all__ = [
    "UCB1",
    "Bandit",
    "BernoulliBandit",
    "CategoricalBandit",
    "EpsilonGreedy",
    "GaussianBandit",
    "Policy",
    "PotentialSat",
    "SatThompson",
    "SatUCB",
    "SatUCBPlus",
    "SimpleSat",
    "Status",
    "Thompson",
    "UncertainUCB",
    "load",
]
