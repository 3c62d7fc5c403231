from typing import final

from typing_extensions import disjoint_base

from satcore._core.mdp.learner import LearnerKernel

@disjoint_base
class SamplingKernel(LearnerKernel): ...

@final
class GOSPRLKernel(SamplingKernel): ...

@final
class SatRLKernel(SamplingKernel): ...
