"""Policies that choose by who is asking and by what they could show."""

from satcore.contextual._batches import Choices
from satcore.contextual._cheapest import ContextualCheapest
from satcore.contextual._environment import ContextualBandit
from satcore.contextual._features import Features
from satcore.contextual._policy import ContextualPolicy, Prediction, load
from satcore.contextual._rules import ContextualSatThompson, ContextualThompson, LinUCB

__all__ = [
    "Choices",
    "ContextualBandit",
    "ContextualCheapest",
    "ContextualPolicy",
    "ContextualSatThompson",
    "ContextualThompson",
    "Features",
    "LinUCB",
    "Prediction",
    "load",
]
