"""From a click log to a threshold and a policy. Reading one needs `satcore[data]`."""

from satcore.bandits._totals import Totals
from satcore.logs._advice import Advice, Candidate
from satcore.logs._estimate import Estimate, estimate
from satcore.logs._log import Log, LogWarning
from satcore.logs._positions import PositionEffects, position_effects
from satcore.logs._read import read
from satcore.logs._replay import ContextualReplay, Replay, replay
from satcore.logs._simulate import advise_threshold
from satcore.logs._totals import read_totals

__all__ = [
    "Advice",
    "Candidate",
    "ContextualReplay",
    "Estimate",
    "Log",
    "LogWarning",
    "PositionEffects",
    "Replay",
    "Totals",
    "advise_threshold",
    "estimate",
    "position_effects",
    "read",
    "read_totals",
    "replay",
]
