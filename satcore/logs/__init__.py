"""From a click log to a threshold and a policy. Reading one needs `satcore[data]`."""

from satcore.bandits._totals import Totals
from satcore.logs._log import Log, LogWarning
from satcore.logs._read import read
from satcore.logs._totals import read_totals

__all__ = ["Log", "LogWarning", "Totals", "read", "read_totals"]
