from satcore._core.routing.router cimport Router


cdef void plan(Router router) noexcept nogil
