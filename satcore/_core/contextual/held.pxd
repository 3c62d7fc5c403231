from satcore._core.contextual.model cimport Model


# The state of a run of rows, during which the shared covariance is held.
ctypedef struct Held:
    double* pull       # features times surprises, of the rows that the mean has yet to follow
    double* step       # the mean's latest move...
    double step_size   # ...and its square, measured by the held precision
    double travel      # about the most by which `pull` will move a score
    double narrowing   # by what share the rows held back would have raised the precision
    Py_ssize_t pulling


cdef void hold_row(Held* held, Model model, const double* features, double variance,
                   double precision, double surprise) noexcept nogil
cdef bint can_hold(const Held* held, double variance, double precision) noexcept nogil
cdef bint is_stale(const Held* held) noexcept nogil
