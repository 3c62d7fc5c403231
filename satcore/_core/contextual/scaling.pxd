from satcore._core.contextual.model cimport Model


cdef bint rescale(Model model) noexcept nogil
