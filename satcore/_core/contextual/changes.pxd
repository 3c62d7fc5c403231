from satcore._core.contextual.model cimport Model
from satcore._core.structures cimport Arm


# It needs the arm's block to have this reward already. After a change, the model must be solved.
cdef void watch(Model model, Arm arm, double score, double expected, double reward) noexcept nogil
