from satcore._core.routing.router cimport Router
from satcore._core.selection.kernel cimport Kernel
from satcore._core.structures cimport Arm


cdef class CheapestKernel(Kernel):
    cdef Router router  # Its sums are a copy of `metrics`, as those were when it was last due.
    cdef bint is_due, has_planned
    cdef bint may_await_updates  # If it is false, every selection has been answered.
    cdef double* passed  # without a context: the arms' shares, added up

    cdef void catch_up(self) noexcept nogil
    cdef void make_plan(self) noexcept nogil
    cdef void count_selection(self, Arm arm, bint ends_batch) noexcept nogil
    cdef bint withdraw_selection(self) noexcept nogil
    cdef void learn_only(self, Arm arm, double reward) noexcept nogil
