"""Satisficing bandits: settle for any option whose mean reward reaches a threshold."""

from importlib import import_module
from typing import TYPE_CHECKING

from satcore._state import StateError
from satcore.bandits import (
    KLUCB,
    UCB1,
    AboveControl,
    AtLeast,
    AtMost,
    Bandit,
    BernoulliBandit,
    CandidateSat,
    CategoricalBandit,
    Change,
    DriftingBandit,
    EpsilonGreedy,
    GaussianBandit,
    IndexPolicy,
    LimitStatus,
    Policy,
    PotentialSat,
    RiskSensitiveSat,
    SatGittins,
    SatThompson,
    SatUCB,
    SatUCBPlus,
    SatUCL,
    SimpleSat,
    Status,
    Thompson,
    UncertainUCB,
    WithinBest,
    load,
)

if TYPE_CHECKING:
    from satcore.bandits._cheapest import Cheapest, CheapestStatus
    from satcore.bandits._verdict import Comparison, Totals, Verdict, verdict
    from satcore.contextual import (
        ContextualBandit,
        ContextualCheapest,
        ContextualPolicy,
        ContextualSatThompson,
        ContextualThompson,
        Features,
        LinUCB,
    )
    from satcore.evaluation import Evaluator, MDPEvaluator, MDPResult, Result, Results, Traffic
    from satcore.graph import Cycle, max_mean_cycle
else:
    # A server may need only the plain policies, so the rest is imported when it is first used.
    # These are the homes of the names above, with the lightest first.
    _HOMES = ("graph", "bandits._cheapest", "bandits._verdict", "contextual", "evaluation")
    _MODULES = ("bounds", "contextual", "evaluation", "graph", "logs", "mdp", "serving")

    def __getattr__(name: str) -> object:
        if name in __all__:
            modules = (import_module(f"satcore.{home}") for home in _HOMES)
            return next(getattr(each, name) for each in modules if name in each.__all__)
        if name in _MODULES:
            return import_module(f"satcore.{name}")
        raise AttributeError(f"module 'satcore' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, *_MODULES})


__version__ = "0.3.0"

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
    "Cheapest",
    "CheapestStatus",
    "Comparison",
    "ContextualBandit",
    "ContextualCheapest",
    "ContextualPolicy",
    "ContextualSatThompson",
    "ContextualThompson",
    "Cycle",
    "DriftingBandit",
    "EpsilonGreedy",
    "Evaluator",
    "Features",
    "GaussianBandit",
    "IndexPolicy",
    "LimitStatus",
    "LinUCB",
    "MDPEvaluator",
    "MDPResult",
    "Policy",
    "PotentialSat",
    "Result",
    "Results",
    "RiskSensitiveSat",
    "SatGittins",
    "SatThompson",
    "SatUCB",
    "SatUCBPlus",
    "SatUCL",
    "SimpleSat",
    "StateError",
    "Status",
    "Thompson",
    "Totals",
    "Traffic",
    "UncertainUCB",
    "Verdict",
    "WithinBest",
    "load",
    "max_mean_cycle",
    "verdict",
]
