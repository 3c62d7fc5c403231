from satcore._core.contextual.model cimport Model


cdef void start_prior(Model model) noexcept nogil
cdef void fit_prior(Model model) noexcept nogil
cdef void restart_prior(Model model) noexcept nogil
