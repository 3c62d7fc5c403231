"""Bandit policies and environments. Routers and verdicts are imported when they are first used."""

from satcore.bandits._custom import IndexPolicy
from satcore.bandits._environments import (
    Bandit,
    BernoulliBandit,
    CategoricalBandit,
    DriftingBandit,
    GaussianBandit,
)
from satcore.bandits._gittins import SatGittins
from satcore.bandits._greedy import EpsilonGreedy, PotentialSat, SimpleSat
from satcore.bandits._limits import AtLeast, AtMost
from satcore.bandits._margins import CandidateSat, RiskSensitiveSat
from satcore.bandits._policy import Policy, load
from satcore.bandits._status import Change, LimitStatus, Status
from satcore.bandits._thompson import SatThompson, Thompson
from satcore.bandits._thresholds import AboveControl, WithinBest
from satcore.bandits._ucb import KLUCB, UCB1, SatUCB, SatUCBPlus, SatUCL, UncertainUCB

__all__ = [
    "KLUCB",
    "UCB1",
    "AboveControl",
    "AtLeast",
    "AtMost",
    "Bandit",
    "BernoulliBandit",
    "CandidateSat",
    "CategoricalBandit",
    "Change",
    "DriftingBandit",
    "EpsilonGreedy",
    "GaussianBandit",
    "IndexPolicy",
    "LimitStatus",
    "Policy",
    "PotentialSat",
    "RiskSensitiveSat",
    "SatGittins",
    "SatThompson",
    "SatUCB",
    "SatUCBPlus",
    "SatUCL",
    "SimpleSat",
    "Status",
    "Thompson",
    "UncertainUCB",
    "WithinBest",
    "load",
]
