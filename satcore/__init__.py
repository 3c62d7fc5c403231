"""Satisficing bandits: settle for any option whose mean reward reaches a threshold."""

from importlib import import_module
from typing import TYPE_CHECKING

from satcore._state import StateError
from satcore.bandits import (
    UCB1,
    AboveControl,
    Bandit,
    BernoulliBandit,
    CandidateSat,
    CategoricalBandit,
    Change,
    Comparison,
    DriftingBandit,
    EpsilonGreedy,
    GaussianBandit,
    IndexPolicy,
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
    Verdict,
    WithinBest,
    load,
    verdict,
)
from satcore.bandits._totals import Totals

if TYPE_CHECKING:
    from satcore.contextual import (
        ContextualBandit,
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
    _HOMES = {
        **dict.fromkeys(
            ["Evaluator", "MDPEvaluator", "MDPResult", "Result", "Results", "Traffic"], "evaluation"
        ),
        **dict.fromkeys(
            [
                "ContextualBandit",
                "ContextualPolicy",
                "ContextualSatThompson",
                "ContextualThompson",
                "Features",
                "LinUCB",
            ],
            "contextual",
        ),
        **dict.fromkeys(["Cycle", "max_mean_cycle"], "graph"),
    }
    _MODULES = ("bounds", "contextual", "evaluation", "graph", "logs", "mdp", "serving")

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(import_module(f"satcore.{_HOMES[name]}"), name)
        if name in _MODULES:
            return import_module(f"satcore.{name}")
        raise AttributeError(f"module 'satcore' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES, *_MODULES})


__version__ = "0.2.0"

__all__ = [
    "UCB1",
    "AboveControl",
    "Bandit",
    "BernoulliBandit",
    "CandidateSat",
    "CategoricalBandit",
    "Change",
    "Comparison",
    "ContextualBandit",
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
