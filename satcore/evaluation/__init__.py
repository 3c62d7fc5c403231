"""Simulated races between policies."""

from satcore.evaluation._bandits import Evaluator, Result
from satcore.evaluation._mdps import MDPEvaluator, MDPResult
from satcore.evaluation._results import Results
from satcore.evaluation._traffic import Traffic

__all__ = ["Evaluator", "MDPEvaluator", "MDPResult", "Result", "Results", "Traffic"]
