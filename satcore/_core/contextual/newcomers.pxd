cdef class Newcomers:
    cdef readonly dict counts  # by a short hash of the feature and the category
    cdef dict frequent  # the count of each feature and category that is due

    cpdef bint note(self, unknown) except -1
    cpdef Py_ssize_t add(self, str name, str category, Py_ssize_t count) except -1
