from libc.stdint cimport int64_t

from satcore._core.contextual.likelihood cimport Site
from satcore._core.contextual.model cimport Model
from satcore._core.structures cimport Arm


# This needs a model that is solved.
cdef Site learn(Model model, Arm arm, const double* input, double reward,
                double exposure) noexcept nogil


cdef inline int64_t work_of_round(Model model) noexcept nogil:
    """About the most multiplications that one choice and one update take."""
    cdef int64_t own = model.shape.own_stride, shared = model.shape.shared_stride
    cdef int64_t link = model.shape.link + model.shape.item
    return 500 + 3 * shared * shared + (model.size + 2) * (200 + (own + link) * (own + link))
