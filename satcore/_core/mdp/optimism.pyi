from typing import final

from satcore._core.mdp.learner import LearnerKernel

@final
class UCRL2Kernel(LearnerKernel): ...
