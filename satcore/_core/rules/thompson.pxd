from satcore._core.rules.screening cimport ScreeningKernel


cdef class ThompsonKernel(ScreeningKernel):
    pass
