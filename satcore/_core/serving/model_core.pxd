from satcore._core.contextual.encoding cimport Encoder
from satcore._core.contextual.scores cimport Scores
from satcore._core.serving.worker cimport WorkerCore


cdef class ModelCore(WorkerCore):
    cdef Encoder encoder
    cdef Py_ssize_t pair_width
    cdef dict segments  # by name
    cdef object new_segment  # makes one that has learned nothing, from its name
    cdef Scores scores

    cdef list serve(self, Py_ssize_t size, object segment, object among, object exclude,
                    object user, object context, object pairs)
