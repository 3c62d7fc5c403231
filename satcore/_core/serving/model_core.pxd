from satcore._core.contextual.encoding cimport Encoder
from satcore._core.contextual.scores cimport Scores
from satcore._core.serving.core cimport CatalogueCore


cdef class ModelCore(CatalogueCore):
    cdef Encoder encoder
    cdef Py_ssize_t pair_width
    cdef Scores scores
