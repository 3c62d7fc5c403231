cimport cython

from satcore._core.contextual.encoding cimport Encoder
from satcore._core.contextual.model cimport Model
from satcore._core.contextual.rule cimport Rule
from satcore._core.contextual.scores cimport Scores
from satcore._core.selection.catalogue cimport Catalogue
from satcore._core.stream cimport Stream
from satcore._core.structures cimport Arm


cdef class ContextualCore:
    # All are set once, by _start. The model and the catalogue always hold the same arms.
    cdef Model model
    cdef Catalogue catalogue
    cdef Encoder encoder
    cdef Scores scores
    cdef Stream stream
    cdef Rule rule
    cdef bint satisfices
    cdef Arm recent  # the last arm selected, whose update needs no look-up; always in range

    @cython.final
    cdef int require_started(self) except -1

    @cython.final
    cdef int make_ready(self) except -1

    cdef Rule rule_for(self, object threshold) except *
