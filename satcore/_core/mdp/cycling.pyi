from typing import final

from satcore._core.mdp.learner import LearnerKernel

@final
class SatCycleKernel(LearnerKernel): ...
