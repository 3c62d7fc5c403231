"""A test's verdict: advice on whether to stop, and proof of a lift over the control."""

from satcore.bandits._totals import Totals
from satcore.bandits._verdict.findings import Comparison
from satcore.bandits._verdict.from_totals import verdict
from satcore.bandits._verdict.record import Verdict

__all__ = ["Comparison", "Totals", "Verdict", "verdict"]
