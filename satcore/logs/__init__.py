"""Readers for logged rewards. They need `satcore[data]`."""

from satcore.logs._totals import Totals, read_totals

__all__ = ["Totals", "read_totals"]
