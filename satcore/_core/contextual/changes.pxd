from satcore._core.contextual.model cimport Model
from satcore._core.structures cimport Arm


# It needs the arm's block to have this reward already. After a change, the model must be solved.
# `score` and its `variance`, in units of the noise, are those from before the reward.
cdef void watch(Model model, Arm arm, double score, double variance, double expected,
                double reward) noexcept nogil
