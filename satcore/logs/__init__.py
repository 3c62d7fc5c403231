"""Readers for logged rewards. They need `satcore[data]`."""

from satcore.bandits._totals import Totals
from satcore.logs._totals import read_totals

__all__ = ["Totals", "read_totals"]
