"""Average-reward Markov decision processes: models, planning and learners."""

from satcore.mdp._examples import grid_world, random_deterministic_mdp, random_mdp, river_swim
from satcore.mdp._gymnasium import from_gymnasium, to_gymnasium
from satcore.mdp._learner import Learner, load
from satcore.mdp._learners import GOSPRL, PSRL, UCRL2, SatCycle, SatPSRL, SatRL, SatUCRL
from satcore.mdp._models import DeterministicMDP, TabularMDP
from satcore.mdp._planning import Solution, gain, solve

__all__ = [
    "GOSPRL",
    "PSRL",
    "UCRL2",
    "DeterministicMDP",
    "Learner",
    "SatCycle",
    "SatPSRL",
    "SatRL",
    "SatUCRL",
    "Solution",
    "TabularMDP",
    "from_gymnasium",
    "gain",
    "grid_world",
    "load",
    "random_deterministic_mdp",
    "random_mdp",
    "river_swim",
    "solve",
    "to_gymnasium",
]
