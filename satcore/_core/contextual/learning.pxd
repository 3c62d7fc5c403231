from libc.stdint cimport int64_t

from satcore._core.contextual.likelihood cimport Site
from satcore._core.contextual.model cimport Model
from satcore._core.structures cimport NO_ARM, Arm


cdef enum:
    # Work, in multiplications, after which a long computation looks for Ctrl-C.
    WORK_BUDGET = 1 << 26


# These two need a model that is solved.
cdef Site learn(Model model, Arm arm, const double* input, double reward,
                double exposure) noexcept nogil
cdef void retire(Model model, Arm arm) noexcept nogil
cdef int64_t solve_some(Model model) noexcept nogil


cdef inline bint is_solved(Model model) noexcept nogil:
    return model.unsolved_from == NO_ARM


cdef inline int64_t work_of_round(Model model) noexcept nogil:
    """About the most multiplications that one choice and one update take."""
    cdef int64_t own = model.shape.own_stride, shared = model.shape.shared_stride
    cdef int64_t link = model.shape.link + model.shape.item
    return 500 + 3 * shared * shared + (model.size + 2) * (200 + (own + link) * (own + link))
