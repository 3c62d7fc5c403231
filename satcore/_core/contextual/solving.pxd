from libc.stdint cimport int64_t

from satcore._core.contextual.model cimport Model
from satcore._core.contextual.products cimport Products
from satcore._core.structures cimport NO_ARM, Arm


cdef enum:
    # Work, in multiplications, after which a long computation looks for Ctrl-C.
    WORK_BUDGET = 1 << 26


# These two need a model that is solved, or for the latter at least that arm's block.
cdef void refit(Model model) noexcept nogil
cdef double integrate_out(Model model, Arm arm, Products* products, double share) noexcept nogil

cdef int64_t solve_some(Model model) noexcept nogil


cdef inline bint is_solved(Model model) noexcept nogil:
    return model.unsolved_from == NO_ARM and (
        model.amounts is None or model.amounts.unsolved_from == NO_ARM
    )
