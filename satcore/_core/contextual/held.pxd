from satcore._core.contextual.likelihood cimport Site
from satcore._core.contextual.model cimport Model
from satcore._core.structures cimport Arm


# The vectors that follow a model's Held.
cdef enum:
    PULL      # features times surprises, of the rows that the mean has yet to follow
    STEP      # the mean's latest move
    DIAGONAL  # that of the covariance
    CENTRE    # the mean context, as of the last solving


# These need a model whose shape has room for a Held.
cdef void start_holding(Model model) noexcept nogil
cdef double held_variance(Model model, const double* features, double* room) noexcept nogil
cdef bint can_hold(Model model, double variance, double precision) noexcept nogil
cdef bint is_stale(Model model) noexcept nogil
cdef void hold_row(Model model, const double* features, double variance, double precision,
                   double surprise) noexcept nogil
cdef void note_diagonal(Model model) noexcept nogil

cdef void add_shared_site(Model model, Arm arm, const double* link, Site site) noexcept nogil
cdef void catch_up(Model model) noexcept nogil
cdef void mean_context(Model model, double* context) noexcept nogil
