cimport cython

from satcore._core.contextual.encoding cimport Encoder
from satcore._core.contextual.model cimport INPUT_ROOM, Model
from satcore._core.contextual.newcomers cimport Newcomers
from satcore._core.contextual.rule cimport Rule
from satcore._core.contextual.scores cimport Scores
from satcore._core.selection.catalogue cimport Catalogue
from satcore._core.stream cimport Stream
from satcore._core.structures cimport Arm


# An encoded context, with its constant and room for a pair.
ctypedef struct Input:
    Py_ssize_t width
    double entries[INPUT_ROOM]


cdef class ContextualCore:
    # These three are replaced together when the features grow, so they are read only in a critical
    # section. The model and the catalogue always hold the same arms.
    cdef Model model
    cdef Encoder encoder
    cdef object spec

    # The others are set once, by _start.
    cdef Catalogue catalogue
    cdef readonly Newcomers _newcomers
    cdef Py_ssize_t pair_width
    cdef bint is_rate, is_revenue
    cdef Scores scores
    cdef Stream stream
    cdef Rule rule
    cdef bint satisfices
    cdef Arm recent  # the last arm selected, whose update needs no look-up; always in range

    @cython.final
    cdef int require_started(self) except -1

    @cython.final
    cdef int make_ready(self) except -1

    @cython.final
    cdef list read_context(self, object context, Input* input)

    @cython.final
    cdef const double* fitted(self, Input* input) noexcept

    @cython.final
    cdef double read_threshold(self, object threshold) except? -1

    @cython.final
    cdef Rule rule_for(self, double threshold) noexcept
