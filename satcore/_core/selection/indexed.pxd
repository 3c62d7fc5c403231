from satcore._core.selection.kernel cimport Kernel
from satcore._core.structures cimport RankSet, Tournament


cdef enum:
    MOST_STRUCTURES = 4  # of each kind, in one rule


cdef class IndexedKernel(Kernel):
    cdef RankSet untried
    cdef bint indexes_untried  # update_index() is called for untried arms too

    cdef Tournament* tournaments[MOST_STRUCTURES]
    cdef RankSet* sets[MOST_STRUCTURES]
    cdef double** columns[MOST_STRUCTURES]
    cdef double** heaps[MOST_STRUCTURES]
    cdef int tournament_count, set_count, column_count, heap_count

    # A rule declares its structures with these, in __cinit__. They are then allocated and cleared
    # for it. An excluded arm is taken out of its tournaments and sets; the rule extends withdraw()
    # for its columns and heaps.
    cdef int keep_tournament(self, Tournament* tree) except -1
    cdef int keep_set(self, RankSet* set) except -1
    cdef int keep_column(self, double** column) except -1
    cdef int keep_heap(self, double** heap) except -1
