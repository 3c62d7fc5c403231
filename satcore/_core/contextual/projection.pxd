cdef class Projection:
    cdef readonly str name
    cdef readonly Py_ssize_t size, width
    cdef const double[::1] means
    cdef const double[:, ::1] directions  # by number of the vector, and by entry

    # Both add to `width` entries.
    cdef int add(self, object vector, double* out) except -1
    cdef int add_part(self, Py_ssize_t part, double number, double* out) except -1
