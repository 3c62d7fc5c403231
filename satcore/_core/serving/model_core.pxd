from satcore._core.contextual.encoding cimport Encoder
from satcore._core.contextual.newcomers cimport Newcomers
from satcore._core.contextual.scores cimport Scores
from satcore._core.serving.core cimport CatalogueCore


cdef class ModelCore(CatalogueCore):
    # A sync may replace these two, and the queued inputs then follow. `features` made the encoder.
    cdef Encoder encoder
    cdef readonly object features
    cdef readonly Newcomers newcomers
    cdef Py_ssize_t pair_width
    cdef Scores scores
