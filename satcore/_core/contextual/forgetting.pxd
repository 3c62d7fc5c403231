from satcore._core.contextual.model cimport Model
from satcore._core.structures cimport Arm


# After each of these, the model must be solved again.
cdef void fade(Model model, double factor) noexcept nogil
cdef void fade_arm(Model model, Arm arm, double factor, double shift) noexcept nogil
cdef void shift_all(Model model, double shift) noexcept nogil

# This needs a model that is solved.
cdef void retire(Model model, Arm arm) noexcept nogil
